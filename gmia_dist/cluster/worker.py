"""The first import of our LocalCluster's fork server, and the setup of each worker."""

import ctypes
import gc
import platform
import signal
from typing import Any

from threadpoolctl import threadpool_limits

TIGHT_BYTES = 1 << 30  # a worker with less cannot afford to keep what it has freed
KEPT_BYTES = (4 << 20, 32 << 20)  # the largest freed block that is kept: if tight, and if not
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

gc.disable()  # imports make no garbage, and a fifth of their time would go on looking for it


def dask_setup(worker: Any) -> None:
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the client, which closes us
    threadpool_limits(1)
    if platform.libc_ver()[0] == "glibc":  # which would fault NumPy's temporaries in afresh
        kept = KEPT_BYTES[(worker.memory_manager.memory_limit or TIGHT_BYTES) >= TIGHT_BYTES]
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, kept)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2 * kept)
