"""Start a LocalCluster, or join somebody else's."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypedDict

from gmia_dist.errors import InputError

if TYPE_CHECKING:
    from distributed import Client


class ClusterOptions(TypedDict, total=False):
    """Where work runs. With none of the first three, on a LocalCluster sized to this machine."""

    client: Client | None
    scheduler: str | None
    scheduler_file: str | os.PathLike[str] | None
    workers: int | None
    memory_limit: str | int | None


def is_local(options: ClusterOptions) -> bool:
    """Whether these options ask for a cluster of our own."""
    return all(options.get(way) is None for way in ("client", "scheduler", "scheduler_file"))


@contextmanager
def connect(
    client: Client | None = None,
    scheduler: str | None = None,
    scheduler_file: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    memory_limit: str | int | None = None,
) -> Iterator[Client]:
    """Yield a client whose workers can run this package. Only what is started here is closed."""
    from gmia_dist.cluster.joined import check_versions, join
    from gmia_dist.cluster.local import local_client

    named = sum(way is not None for way in (client, scheduler, scheduler_file))
    if named + (workers is not None or memory_limit is not None) > 1:
        raise InputError(
            "name one place to run: a client, a scheduler, a scheduler file, "
            "or the workers and memory limit of a local cluster"
        )
    if client is not None:
        check_versions(client)
        yield client
    elif named:
        with join(scheduler, scheduler_file) as joined:
            check_versions(joined)
            yield joined
    else:
        with local_client(workers, memory_limit) as local:
            yield local
