#!/bin/sh
# Run a command with Dask set to demand TLS, and to use one folder from make-certificates.sh.
#
#   with-tls.sh FOLDER COMMAND...
set -eu

folder=$(cd -- "${1:?usage: with-tls.sh FOLDER COMMAND...}" >/dev/null && pwd)
shift

export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__DEFAULT_SCHEME=tls
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE="$folder/ca.pem"
for role in SCHEDULER WORKER CLIENT; do
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$folder/cert.pem"
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$folder/key.pem"
done
exec "$@"
