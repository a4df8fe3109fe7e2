"""A LocalCluster that starts quickly, stays on loopback and leaves nothing behind.

Workers are processes, so that a crashing decoder cannot take the client with it. They are forked
from one server process, which imports our libraries once for all of them.
"""

from __future__ import annotations

import atexit
import logging
import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import TYPE_CHECKING

from gmia_dist.errors import ClusterError

if TYPE_CHECKING:
    from distributed import Client

_METHOD = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"
_PRELOAD = [
    "gmia_dist.cluster.worker",
    "distributed",
    "gmia_dist.stages.tasks",
    "gmia_dist.stages.decoding",
    "gmia_dist.frontends.speech",
    "gmia_dist.frontends.faces",
    "miniaudio",
]
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
}


def warm_up() -> None:
    """Begin the workers' imports in the background, so that they overlap with the client's."""
    if _METHOD != "forkserver":
        return
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload(_PRELOAD)
    before = {name: os.environ.get(name) for name in _ENVIRONMENT}
    os.environ.update(_ENVIRONMENT)
    try:
        forkserver.ensure_running()
    finally:
        for name, value in before.items():
            del os.environ[name]
            if value is not None:
                os.environ[name] = value
    atexit.unregister(_stop_server)
    atexit.register(_stop_server)


def _stop_server() -> None:
    """Left alone, the server would finish its imports before it saw that we are gone."""
    from multiprocessing import forkserver

    if pid := forkserver._forkserver._forkserver_pid:  # type: ignore[attr-defined]
        os.kill(pid, signal.SIGKILL)


@contextmanager
def local_client(
    workers: int | None, memory_limit: str | int | None, dashboard: bool
) -> Iterator[Client]:
    """A client of `workers` single-threaded processes, by default one for each core."""
    warm_up()
    import dask
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster, utils

    if dask.config.get("distributed.comm.require-encryption"):
        raise ClusterError(
            "Dask's configuration requires encryption, which a local cluster does not use. "
            "Give --scheduler, or unset distributed.comm.require-encryption for this command."
        )
    utils._forkserver_preload_set = True  # or Dask imports pandas, to put it in place of _PRELOAD
    configuration = {
        "distributed.worker.multiprocessing-method": _METHOD,
        "distributed.nanny.pre-spawn-environ": {},  # would leak into this process
        # Dask's watching of itself takes several percent of the cores that the workers need.
        "distributed.worker.profile.enabled": False,
        "distributed.admin.tick.interval": "500ms",
        "distributed.admin.system-monitor.disk": False,
    }
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(configuration))
        stack.enter_context(_main_hidden())
        chatter = logging.getLogger("distributed")  # which would reach the user's own handlers
        stack.callback(chatter.setLevel, chatter.level)
        chatter.setLevel(logging.CRITICAL)
        cluster = LocalCluster(
            n_workers=workers or CPU_COUNT,
            threads_per_worker=1,
            memory_limit=memory_limit or "auto",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": dashboard},  # where Bokeh is installed, it loads slowly
            silence_logs=logging.CRITICAL,
            preload=["gmia_dist.cluster.worker"],
            env={**os.environ, **_ENVIRONMENT},  # the fork server's own may be out of date
        )
        stack.enter_context(cluster)
        yield stack.enter_context(Client(cluster, set_as_default=False))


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
