import pytest

import gmia_dist
from gmia_dist.cluster import joined
from gmia_dist.synthetic.voices import write_voices
from tests.cluster.harness import Cluster


@pytest.fixture(scope="session")
def voices(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus") / "voices"
    write_voices(folder, speakers=5, recordings=4, seconds=1.5)
    return folder


@pytest.fixture(scope="session")
def local_store(voices, client):
    """What a LocalCluster of two workers makes of the voices."""
    store = voices.parent / "local.zarr"
    gmia_dist.run(voices, store, client=client)
    return store


@pytest.fixture(scope="module")
def _cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.first = cluster.add_worker()
        yield cluster


@pytest.fixture
def cluster(_cluster, monkeypatch):
    """A scheduler with one worker, `first`. Those that a test adds go when it ends."""
    for limit in "CONNECT_TIMEOUT_S", "GREETING_TIMEOUT_S":  # a busy machine is no failure
        monkeypatch.setattr(joined, limit, 60)
    yield _cluster
    for address in _cluster.workers.keys() - {_cluster.first}:
        _cluster.kill_worker(address)
