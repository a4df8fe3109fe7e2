"""Start a LocalCluster, or join somebody else's."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, TypedDict

from gmia_dist.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

MIN_MEMORY_BYTES = 200_000_000  # what a worker needs before it holds any data
_WAYS_TO_JOIN = ("client", "scheduler", "scheduler_file")


class ClusterOptions(TypedDict, total=False):
    """Where work runs. With none of the first three, on a LocalCluster sized to this machine."""

    client: Client | None
    scheduler: str | None
    scheduler_file: str | os.PathLike[str] | None
    workers: int | None
    memory_limit: str | int | None


def is_local(options: ClusterOptions) -> bool:
    """Whether these options ask for a cluster of our own."""
    return all(options.get(way) is None for way in _WAYS_TO_JOIN)


def check_options(options: ClusterOptions) -> None:
    """Refuse what no cluster could be made of, before one is needed."""
    workers, memory = options.get("workers"), options.get("memory_limit")
    named = sum(options.get(way) is not None for way in _WAYS_TO_JOIN)
    if named + (workers is not None or memory is not None) > 1:
        raise InputError(
            "name one place to run: a client, a scheduler, a scheduler file, "
            "or the workers and memory limit of a local cluster"
        )
    if workers is not None and workers < 1:
        raise InputError(f"a cluster needs at least one worker, not {workers}")
    if memory is not None:
        from dask.utils import parse_bytes

        with suppress(ValueError):
            if parse_bytes(memory) >= MIN_MEMORY_BYTES:
                return
        raise InputError(f"memory limit {memory!r}: give a size of 200MB or more, such as 4GB")


@contextmanager
def connect(
    client: Client | None = None,
    scheduler: str | None = None,
    scheduler_file: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    dashboard: bool = False,
) -> Iterator[Client]:
    """Yield a client whose workers can run this package. Only what is started here is closed.

    With `dashboard`, a cluster that is started here serves one, on loopback.
    """
    from gmia_dist.cluster.joined import check_versions, explaining_loss, join
    from gmia_dist.cluster.local import local_client

    options = ClusterOptions(
        client=client,
        scheduler=scheduler,
        scheduler_file=scheduler_file,
        workers=workers,
        memory_limit=memory_limit,
    )
    check_options(options)
    with ExitStack() as stack:
        if is_local(options):
            client = stack.enter_context(local_client(workers, memory_limit, dashboard))
        elif client is None:
            client = stack.enter_context(join(scheduler, scheduler_file))
        with explaining_loss(client):
            if not is_local(options):
                check_versions(client)
            yield client
