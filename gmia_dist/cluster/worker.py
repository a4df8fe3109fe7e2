"""The first import of our LocalCluster's fork server, and the setup of each worker."""

import ctypes
import gc
import platform
import signal
from typing import Any

from threadpoolctl import threadpool_limits

KEPT_BYTES = 32 << 20  # the largest freed block that a worker keeps for its next array
CROWDED = 0.55  # of its memory limit, above which it gives all such blocks back
CHECK_MS = 50
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

gc.disable()  # imports make no garbage, and much of their time would go on looking for it


def dask_setup(worker: Any) -> None:
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the client, which closes us
    threadpool_limits(1)
    if platform.libc_ver()[0] == "glibc":
        _reuse_freed_memory(worker)


def _reuse_freed_memory(worker: Any) -> None:
    """Left alone, glibc faults NumPy's temporaries in afresh, which takes half as long again."""
    from tornado.ioloop import PeriodicCallback

    libc, limit = ctypes.CDLL(None), worker.memory_manager.memory_limit

    def relieve() -> None:
        if limit and worker.monitor.get_process_memory() > CROWDED * limit:
            libc.malloc_trim(0)

    libc.mallopt(_M_MMAP_THRESHOLD, KEPT_BYTES)
    libc.mallopt(_M_TRIM_THRESHOLD, KEPT_BYTES)
    worker.periodic_callbacks["relieve"] = PeriodicCallback(relieve, CHECK_MS)
