"""Dask runs this in each worker of our own LocalCluster."""

import signal

from threadpoolctl import threadpool_limits


def dask_setup(worker: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the client, which closes us
    threadpool_limits(1)
