"""A LocalCluster that stays on loopback, and leaves the caller's process as it found it.

Workers are processes, so that a crashing decoder cannot take the client with it.
"""

import gc
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Worker
from threadpoolctl import threadpool_limits

from gmia_dist.cluster.memory import reuse_freed
from gmia_dist.errors import ClusterError

_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
_CONFIGURATION = {
    "distributed.nanny.pre-spawn-environ": {},  # would leak into this process
    # Dask's watching of itself takes several percent of the cores that the workers need.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.disk": False,
}


@contextmanager
def local_client(
    workers: int | None, memory_limit: str | int | None, dashboard: bool
) -> Iterator[Client]:
    """A client of `workers` single-threaded processes, by default one for each core."""
    if dask.config.get("distributed.comm.require-encryption"):
        raise ClusterError(
            "Dask's configuration requires encryption, which a local cluster does not use. "
            "Give --scheduler, or unset distributed.comm.require-encryption for this command."
        )
    workers = workers or CPU_COUNT
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_CONFIGURATION))
        stack.enter_context(_main_hidden())
        environment = dict(os.environ)
        chatter = logging.getLogger("distributed")  # which would reach the user's own handlers
        stack.callback(chatter.setLevel, chatter.level)
        chatter.setLevel(logging.CRITICAL)
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory_limit or 1 / workers,  # a share of the machine's
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": dashboard},  # where Bokeh is installed, it loads slowly
            silence_logs=logging.CRITICAL,
            preload=[__name__],
            env=_ONE_THREAD,
        )
        for name, _ in os.environ.items() - environment.items():  # which Dask set, for its workers
            if name in environment:
                stack.callback(os.environ.update, {name: environment[name]})
            else:
                stack.callback(os.environ.pop, name, None)
        stack.enter_context(cluster)
        yield stack.enter_context(Client(cluster, set_as_default=False))


def dask_setup(worker: Worker) -> None:
    """Dask calls this in each of our workers."""
    gc.freeze()  # the collector need never visit what the imports made
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the client, which closes us
    threadpool_limits(1)
    reuse_freed(worker)


@contextmanager
def _main_hidden() -> Iterator[None]:
    """Keep new workers from running the user's script again, as multiprocessing would."""
    main = sys.modules["__main__"]
    anonymous = ModuleType("__main__")
    vars(anonymous).update(vars(main), __spec__=None, __file__=None)
    sys.modules["__main__"] = anonymous
    try:
        yield
    finally:
        sys.modules["__main__"] = main
