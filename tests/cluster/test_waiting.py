import pytest

from gmia_dist.cluster import connect, waiting
from gmia_dist.errors import ClusterError


def pause(dask_worker):
    dask_worker.memory_manager.memory_pause_fraction = 1e-6


def test_a_cluster_that_stays_out_of_memory_is_an_error_and_no_hang(monkeypatch):
    monkeypatch.setattr(waiting, "PAUSED_LIMIT_S", 1)
    with connect(workers=1) as client:
        assert waiting.result(client, client.submit(abs, -1)) == 1
        client.run(pause)
        while not waiting._wake_paused(client):
            pass
        with pytest.raises(ClusterError, match="out of memory"):
            waiting.result(client, client.submit(abs, -2))
