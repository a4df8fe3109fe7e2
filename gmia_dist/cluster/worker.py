"""The first import of our LocalCluster's fork server, and the setup of each worker."""

import gc
import signal
from typing import Any

from threadpoolctl import threadpool_limits

from gmia_dist.cluster.memory import reuse_freed

gc.disable()  # imports make no garbage, and much of their time would go on looking for it


def dask_setup(worker: Any) -> None:
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the client, which closes us
    threadpool_limits(1)
    reuse_freed(worker)
