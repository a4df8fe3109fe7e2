"""What the C library does with freed memory, in our own processes. Only glibc needs telling."""

import ctypes
import platform
from typing import Any

BLOCK_BYTES = 32 << 20  # the largest freed block that a worker keeps for its next array
KEPT_BYTES = 128 << 20  # of such blocks, at the end of its heap
CROWDED = 0.55  # of its memory limit, above which it gives them all back
CHECK_MS = 50

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release_freed() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def keep_freed() -> None:
    """Left alone, glibc faults NumPy's temporaries in afresh, which takes half as long again."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, BLOCK_BYTES)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, KEPT_BYTES)
        _GLIBC.mallopt(_M_ARENA_MAX, 1)  # Zarr's threads reuse what the task's has freed


def reuse_freed(worker: Any) -> None:
    """Have a worker keep freed memory, unless it nears its limit."""
    from tornado.ioloop import PeriodicCallback

    limit = worker.memory_manager.memory_limit

    def relieve() -> None:
        if limit and worker.monitor.get_process_memory() > CROWDED * limit:
            release_freed()

    keep_freed()
    worker.periodic_callbacks["relieve"] = PeriodicCallback(relieve, CHECK_MS)
