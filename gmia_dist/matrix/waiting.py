"""Waiting for a result, without waiting for ever on workers that have run out of memory."""

import ctypes
import platform
import threading
import time
from typing import Any

from distributed import Client

from gmia_dist.errors import ClusterError

POLL_S = 0.5
PAUSED_LIMIT_S = 30


def result(client: Client, future: Any) -> Any:
    """The future's result.

    Dask pauses a worker whose process nears its limit. That counts what the C library has freed
    and kept, which nothing in a paused worker would ever give back.
    """
    done = threading.Event()
    future.add_done_callback(lambda _: done.set())
    last_running = time.monotonic()
    while not done.wait(POLL_S):
        workers = client.scheduler_info(n_workers=-1)["workers"]
        paused = [address for address, worker in workers.items() if worker["status"] == "paused"]
        if paused:
            client.run(_release_freed_memory, workers=paused, on_error="ignore")
        if not paused or len(paused) < len(workers):
            last_running = time.monotonic()
        elif time.monotonic() - last_running > PAUSED_LIMIT_S:
            raise ClusterError(
                f"every worker has been out of memory for {PAUSED_LIMIT_S} s. Give each "
                "more (--memory-limit), or store the matrix in smaller chunks."
            )
    return future.result()


def _release_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
