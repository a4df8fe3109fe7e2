"""Who can reach a cluster: ours stays on loopback, and the TLS recipe admits only its members."""

import os
import socket
import ssl
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Security

from gmia_dist.cluster import joined
from tests.cluster.harness import Cluster, assert_same_results, command

RECIPE = Path(__file__).parents[2] / "deploy" / "hosts"


def test_a_local_cluster_listens_only_on_loopback(client):
    pids = {os.getpid(), *client.run(os.getpid).values()}
    assert len(pids) == 3
    for pid in pids:
        sockets = psutil.Process(pid).net_connections()
        assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def make_certificates(folder):
    subprocess.run([RECIPE / "make-certificates.sh", folder], check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("tls") / "cluster keys")


@pytest.fixture(scope="module")
def secured(keys):
    security = Security(
        tls_ca_file=str(keys / "client/ca.pem"),
        tls_client_cert=str(keys / "client/cert.pem"),
        tls_client_key=str(keys / "client/key.pem"),
    )
    with Cluster(keys.parent, [RECIPE / "with-tls.sh", keys / "scheduler"], security) as cluster:
        cluster.add_worker(wrapper=[RECIPE / "with-tls.sh", keys / "worker"])
        yield cluster


def test_a_member_runs_over_tls(secured, keys, voices, local_store, tmp_path):
    assert all(address.startswith("tls://") for address in (secured.address, *secured.workers))
    member = [RECIPE / "with-tls.sh", keys / "client", sys.executable, "-m", "gmia_dist"]
    store = tmp_path / "tls.zarr"
    subprocess.run([*member, "run", voices, store, "--scheduler", secured.address], check=True)
    assert_same_results(store, local_store)


@pytest.mark.parametrize("has", ["no TLS", "no certificate", "a foreign one"])
def test_others_are_refused(secured, keys, voices, tmp_path, monkeypatch, has):
    monkeypatch.setattr(joined, "CONNECT_TIMEOUT_S", 2)
    address = secured.address.replace("tls:", "tcp:") if has == "no TLS" else secured.address
    tls = {"ca-file": str(keys / "client/ca.pem")}
    if has == "a foreign one":
        foreign = make_certificates(tmp_path / "foreign") / "client"
        tls |= {"client.cert": str(foreign / "cert.pem"), "client.key": str(foreign / "key.pem")}
    with dask.config.set({f"distributed.comm.tls.{key}": value for key, value in tls.items()}):
        output = command("run", voices, tmp_path / "s", "--scheduler", address, status=1).output
    assert f"cannot reach a Dask scheduler at {address}" in output
    assert not (tmp_path / "s").exists()
    secured.client.run_on_scheduler(int)  # it was up all along


def test_scheduler_and_worker_demand_a_certificate(secured, keys):
    """Dask's client would not even try without one, so this asks the servers directly."""

    def greeting(address, context):
        host, port = address.removeprefix("tls://").split(":")
        with context.wrap_socket(socket.create_connection((host, int(port)), 30)) as connection:
            return connection.recv(1)

    for address in (secured.address, *secured.workers):
        context = ssl.create_default_context(cafile=keys / "client/ca.pem")
        context.check_hostname = False
        with suppress(ssl.SSLError, ConnectionError):  # an alert, a reset or just the end
            assert greeting(address, context) == b""
        context.load_cert_chain(keys / "client/cert.pem", keys / "client/key.pem")
        assert greeting(address, context)


def test_keys_are_private_and_never_replaced(keys):
    assert {path.stat().st_mode & 0o077 for path in (keys, *keys.rglob("*"))} == {0}
    before = (keys / "client/key.pem").read_bytes()
    with pytest.raises(subprocess.CalledProcessError):
        make_certificates(keys)
    assert (keys / "client/key.pem").read_bytes() == before
