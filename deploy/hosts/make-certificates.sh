#!/bin/sh
# Make a private certificate authority, and a key for each member of a Dask cluster.
#
#   make-certificates.sh FOLDER [DAYS]
#
# FOLDER/scheduler, FOLDER/worker and FOLDER/client each get what that member needs.
set -eu

folder=${1:?usage: make-certificates.sh FOLDER [DAYS]}
days=${2:-365}

umask 077
mkdir -- "$folder" # fails if it exists, so that keys in use are never replaced
cd -- "$folder"

certify() {
    openssl req -config /dev/null -x509 -days "$days" \
        -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
        -addext subjectKeyIdentifier=hash "$@"
}

certify -subj "/CN=gmia-dist cluster" -keyout ca.key -out ca.pem \
    -addext basicConstraints=critical,CA:true,pathlen:0 \
    -addext keyUsage=critical,keyCertSign

for member in scheduler worker client; do
    mkdir "$member"
    # Dask checks who signed a certificate, not its host name, so these work on any host.
    certify -subj "/CN=$member" -CA ca.pem -CAkey ca.key \
        -keyout "$member/key.pem" -out "$member/cert.pem" \
        -addext authorityKeyIdentifier=keyid \
        -addext basicConstraints=critical,CA:false \
        -addext keyUsage=critical,digitalSignature \
        -addext extendedKeyUsage=serverAuth,clientAuth
    cp ca.pem "$member/"
done

# Without the authority's key, nobody can admit another member.
rm ca.key ca.pem
