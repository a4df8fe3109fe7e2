"""A cluster that somebody else started, in another folder."""

import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import dask
import pytest
from distributed import Client, Event, LocalCluster
from distributed.system import MEMORY_LIMIT

import gmia_dist
from gmia_dist.cluster import connect, joined, waiting
from gmia_dist.errors import ClusterError
from gmia_dist.stages import extract
from tests.cluster.harness import Cluster, assert_same_results, command, until


@contextmanager
def occupied(cluster, worker):
    """Keep a worker's one thread busy with somebody else's task, so that ours queue behind it."""
    started, release = (Event(client=cluster.client) for _ in range(2))

    def occupy(started, release):
        started.set()
        return release.wait(120)

    task = cluster.client.submit(occupy, started, release, key="theirs", workers=[worker])
    assert started.wait(60)
    try:
        yield
    finally:
        release.set()
    assert task.result(60)
    task.release()
    until(lambda: "theirs" not in cluster.tasks())


def ours(cluster):
    return [key for key in cluster.tasks() if key != "theirs"]


def test_one_worker_by_address_with_relative_paths(cluster, voices, local_store, monkeypatch):
    monkeypatch.chdir(voices.parent)
    command("run", voices.name, "one.zarr", "--scheduler", cluster.address)
    assert_same_results("one.zarr", local_store)
    assert list(cluster.client.nthreads()) == [cluster.first]  # it is still up
    until(lambda: not cluster.tasks())


def test_workers_join_and_leave_during_a_run(cluster, voices, local_store, tmp_path):
    """Both workers are killed with results in hand, and the run ends on one that came later."""
    store = tmp_path / "elastic.zarr"

    def hold_at_signatures(dask_worker):
        from gmia_dist.stages import signatures

        signatures._enroll = lambda *_: __import__("time").sleep(600)

    def is_signatures(dask_worker):
        return any(task.key.startswith("sign-") for task in dask_worker.state.executing)

    leaver = cluster.add_worker()
    cluster.client.run(hold_at_signatures)
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(gmia_dist.run, voices, store, scheduler_file=cluster.file)
        try:
            until(lambda: run.done() or any(cluster.client.run(is_signatures).values()))
            first, cluster.first = cluster.first, cluster.add_worker()
            cluster.kill_worker(first)
            assert not run.done()
        finally:
            cluster.kill_worker(leaver)
        run.result()
    assert_same_results(store, local_store)
    assert gmia_dist.check(store).ok


def test_an_interrupted_client_cancels_its_tasks_and_no_others(cluster, voices, tmp_path):
    store = tmp_path / "interrupted.zarr"
    run = [
        sys.executable,
        "-m",
        "gmia_dist",
        "run",
        voices,
        store,
        "--scheduler-file",
        cluster.file,
    ]
    with occupied(cluster, cluster.first):
        process = subprocess.Popen(
            run,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as in a terminal
        )
        try:
            assert all(key.startswith("extract-") for key in until(lambda: ours(cluster)))
            process.send_signal(signal.SIGINT)
            messages = process.communicate(timeout=60)[1]
        finally:
            process.kill()
        until(lambda: not ours(cluster))
    assert process.returncode == 1
    assert "interrupted" in messages and "Traceback" not in messages
    assert not (store / "parts").exists() and not (store / "locks").exists()


def test_an_interruption_leaves_the_callers_client_open(cluster, voices, tmp_path, monkeypatch):
    def interrupt(client, futures):
        until(lambda: len(ours(cluster)) == len(futures))
        raise KeyboardInterrupt

    monkeypatch.setattr(waiting, "completed", interrupt)
    with occupied(cluster, cluster.first):
        # The traceback is kept, as a notebook keeps it, and with it every future.
        with pytest.raises(KeyboardInterrupt) as _kept:
            gmia_dist.run(voices, tmp_path / "interrupted.zarr", client=cluster.client)
        until(lambda: not ours(cluster))
    assert cluster.client.submit(abs, -1).result() == 1


def test_workers_with_another_version_or_none_are_named(cluster, voices, tmp_path):
    (tmp_path / "gmia_dist.py").write_text("__version__ = '0.0.1'")
    older = cluster.add_worker(PYTHONPATH=str(tmp_path))
    without = cluster.add_worker("--preload", "import sys; sys.modules['gmia_dist'] = None")
    store = tmp_path / "refused.zarr"
    output = command("run", voices, store, "--scheduler", cluster.address, status=1).output
    assert f"worker {older} has gmia-dist 0.0.1" in output
    assert f"worker {without} does not have gmia-dist" in output
    assert f"Install gmia-dist {gmia_dist.__version__} on Python 3." in output
    assert cluster.first not in output
    assert not store.exists()


def test_a_worker_that_takes_no_connections_is_named(cluster):
    def wait_for_connections(seconds):
        dask.config.set({"distributed.comm.timeouts.connect": seconds})

    def stop_listening(dask_worker):
        for listener in dask_worker.listeners:
            listener.stop()

    walled = cluster.add_worker()
    cluster.client.run(stop_listening, workers=[walled])
    cluster.client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.rpc.remove(walled))
    cluster.client.run_on_scheduler(wait_for_connections, 1)
    try:
        with pytest.raises(ClusterError, match=f"worker {walled} does not answer"):
            joined.check_versions(cluster.client)
    finally:
        cluster.client.run_on_scheduler(wait_for_connections, 30)


def test_another_python_is_named(cluster, monkeypatch):
    monkeypatch.setattr(joined.platform, "python_version", lambda: "3.99.0")
    with pytest.raises(ClusterError, match=r"on Python 3\.99 there") as refusal:
        joined.check_versions(cluster.client)
    theirs = f"runs Python 3.{sys.version_info.minor}"
    assert f"the scheduler {theirs}\nworker {cluster.first} {theirs}" in str(refusal.value)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("unshared", ["corpus", "store"])
def test_a_worker_that_lacks_the_disk_is_named(cluster, voices, tmp_path, monkeypatch, unshared):
    """/proc/self/cwd is one path to a different folder in each process, like an unshared disk."""
    monkeypatch.chdir(voices.parent if unshared == "corpus" else tmp_path)
    source, store = voices, tmp_path / "refused.zarr"
    if unshared == "corpus":
        source = tmp_path / "list.csv"
        source.write_text("path,label\n/proc/self/cwd/voices/speaker00/0.wav,a\n")
    else:
        monkeypatch.setattr("gmia_dist.store.files.locate", str)  # which would follow the link
        store = "/proc/self/cwd/refused.zarr"
    output = command("run", source, store, "--scheduler", cluster.address, status=1).output
    action = "read the corpus" if unshared == "corpus" else "write the store"
    assert f"worker {cluster.first} cannot {action}" in output
    assert "Mount it at the same path on every worker" in output


def test_a_fault_that_many_workers_share_takes_few_lines():
    faults = {f"worker {n}": "is old" for n in range(100)} | {"worker x": "is new"}
    assert joined._lines(faults) == [
        "worker 0 is old",
        "worker 1 is old",
        "worker 2, like 97 more, is old",
        "worker x is new",
    ]


def test_a_scheduler_without_workers_then_none_at_all(voices, tmp_path, monkeypatch):
    monkeypatch.setattr(joined, "WORKERS_TIMEOUT_S", 0.2)
    store = tmp_path / "refused.zarr"
    with Cluster(tmp_path) as empty:
        output = command("run", voices, store, "--scheduler", empty.address, status=1).output
    assert f"has no workers. Start some with `dask worker {empty.address}`" in output
    monkeypatch.setattr(joined, "CONNECT_TIMEOUT_S", 0.3)
    output = command("run", voices, store, "--scheduler-file", empty.file, status=1).output
    assert f"cannot reach a Dask scheduler at {empty.address}" in output
    assert not store.exists()


def test_an_adaptive_cluster_that_starts_empty_is_woken(voices, local_store, tmp_path):
    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, threads_per_worker=1, host="127.0.0.1", **loopback) as empty:
        empty.adapt(maximum=1, interval="100ms", wait_count=100)
        with Client(empty, set_as_default=False) as client:
            gmia_dist.run(voices, tmp_path / "s.zarr", client=client)
    assert_same_results(tmp_path / "s.zarr", local_store)


def test_local_workers_share_the_memory():
    with connect(workers=3) as client:
        limits = [each["memory_limit"] for each in client.scheduler_info(-1)["workers"].values()]
    assert sum(limits) == pytest.approx(MEMORY_LIMIT, rel=0.01)


def test_a_scheduler_that_dies_during_a_run(voices, tmp_path, monkeypatch):
    def decode_without_scheduler(*arguments):
        doomed.scheduler.kill()
        doomed.scheduler.wait()
        return decode(*arguments)

    decode = extract._decode
    monkeypatch.setattr(extract, "_decode", decode_without_scheduler)
    monkeypatch.setattr(joined, "check_versions", lambda client: None)  # so it needs no worker
    store = tmp_path / "orphan.zarr"
    with Cluster(tmp_path) as doomed, dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        output = command("run", voices, store, "--scheduler", doomed.address, status=1).output
    assert "the connection to the scheduler was lost" in output
    assert not (store / "locks").exists()


@pytest.mark.parametrize(("listening", "seconds"), [(False, 0.5), (False, 1e-6), (True, 0.5)])
def test_a_closed_or_silent_port(voices, tmp_path, monkeypatch, listening, seconds):
    limit = "GREETING_TIMEOUT_S" if listening else "CONNECT_TIMEOUT_S"
    monkeypatch.setattr(joined, limit, seconds)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listening:
            ours.listen()
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        output = command("run", voices, tmp_path / "s", "--scheduler", address, status=1).output
    assert f"cannot reach a Dask scheduler at {address}: no answer\n" in output


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--scheduler", "", "address is empty"),
        ("--scheduler", "ftp://127.0.0.1:1", "cannot reach"),
        ("--scheduler", "127.0.0.1:port", "cannot reach"),
        ("--scheduler-file", "absent.json", "not a scheduler file"),
        ("--scheduler-file", __file__, "not a scheduler file"),
    ],
    ids=["empty", "scheme", "port", "absent", "foreign"],
)
def test_a_bad_address(voices, tmp_path, option, value, message):
    assert message in command("run", voices, tmp_path / "s", option, value, status=1).output
