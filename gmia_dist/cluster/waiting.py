"""Waiting for tasks, without waiting for ever on workers that have run out of memory."""

import time
from collections.abc import Iterator, Sequence
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client

from gmia_dist.cluster.memory import release_freed
from gmia_dist.errors import ClusterError

POLL_S = 0.5
PAUSED_LIMIT_S = 30


class WorkerLeftError(Exception):
    """The worker that tasks were meant for is gone, and Dask may never run them elsewhere."""


def result(client: Client, future: Any, worker: str | None = None) -> Any:
    return next(completed(client, [future], worker)).result()


def completed(client: Client, futures: Sequence[Any], worker: str | None = None) -> Iterator[Any]:
    """Yield each future as it ends, well or badly, unless the `worker` that they wait for leaves.

    Dask pauses a worker whose process nears its limit. That counts what the C library has freed
    and kept, which nothing in a paused worker would ever give back.
    """
    ended: SimpleQueue[Any] = SimpleQueue()
    for future in futures:
        future.add_done_callback(ended.put)
    left, last_running = len(futures), time.monotonic()
    while left:
        try:
            future = ended.get(timeout=POLL_S)
        except Empty:
            if worker is not None and worker not in client.nthreads():
                raise WorkerLeftError(worker) from None
            if not _wake_paused(client):
                last_running = time.monotonic()
            elif time.monotonic() - last_running > PAUSED_LIMIT_S:
                raise ClusterError(
                    f"every worker has been out of memory for {PAUSED_LIMIT_S} s. Give each more "
                    "(--memory-limit). For a stored matrix, smaller chunks help too."
                ) from None
        else:
            left, last_running = left - 1, time.monotonic()
            yield future


def _wake_paused(client: Client) -> bool:
    """Have paused workers give freed memory back, and say whether all of them are paused."""
    workers = client.scheduler_info(n_workers=-1)["workers"]
    paused = [address for address, worker in workers.items() if worker["status"] == "paused"]
    if paused:
        client.run(release_freed, workers=paused, on_error="ignore")
    return 0 < len(paused) == len(workers)
