"""The first import of our LocalCluster's fork server, and the setup of each worker."""

import gc
import signal

from threadpoolctl import threadpool_limits

gc.disable()  # imports make no garbage, and a fifth of their time would go on looking for it


def dask_setup(worker: object) -> None:
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the client, which closes us
    threadpool_limits(1)
