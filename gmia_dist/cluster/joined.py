"""Joining a cluster that we did not start, and checking that it can do our work."""

from __future__ import annotations

import os
import ssl
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gmia_dist import __version__
from gmia_dist.errors import ClusterError

if TYPE_CHECKING:
    from distributed import Client

CONNECT_TIMEOUT_S = 3
WORKERS_TIMEOUT_S = 8


def join(scheduler: str | None, scheduler_file: str | os.PathLike[str] | None) -> Client:
    """A client of a running scheduler. TLS comes from Dask's own configuration."""
    import dask
    import msgspec
    from distributed import Client
    from distributed.versions import VersionMismatchWarning

    if scheduler_file is not None:  # Client would wait for ever on a missing or broken file
        try:
            scheduler = msgspec.json.decode(Path(scheduler_file).read_bytes())["address"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ClusterError(
                f"{scheduler_file}: not a scheduler file ({error}). "
                "Start `dask scheduler --scheduler-file` first."
            ) from error
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", VersionMismatchWarning)  # check_versions says more
            client = Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError, ssl.SSLError) as error:
        raise ClusterError(
            f"cannot reach a Dask scheduler at {scheduler}: {error.__cause__ or error}\n"
            "Check the address, that `dask scheduler` is running, and for tls:// the "
            "distributed.comm.tls settings. Without --scheduler, work runs on this machine."
        ) from error
    # Client keeps its timeout for later requests, when a busy scheduler deserves Dask's usual one.
    client._timeout = dask.utils.parse_timedelta(
        dask.config.get("distributed.comm.timeouts.connect")
    )
    return client


def check_versions(client: Client) -> None:
    """Fail unless there are workers, and they and the scheduler run our Python and gmia-dist."""
    try:
        client.wait_for_workers(1, timeout=WORKERS_TIMEOUT_S)
    except TimeoutError as error:
        raise ClusterError(
            f"the scheduler at {client.scheduler.address} has no workers. Start some with "
            f"`dask worker {client.scheduler.address}`, or wait for queued ones to join."
        ) from error
    versions: Any = client.get_versions(packages=["gmia_dist"])
    python = _minor(versions["client"]["packages"]["python"])
    members = {f"worker {address}": found for address, found in versions["workers"].items()}
    faults = []
    for name, found in {"the scheduler": versions["scheduler"], **members}.items():
        packages = found["packages"]
        if _minor(packages["python"]) != python:
            faults.append(f"{name} runs Python {_minor(packages['python'])}")
        elif packages.get("gmia_dist") is None:
            faults.append(f"{name} does not have gmia-dist")
        elif packages["gmia_dist"] != __version__:
            faults.append(f"{name} has gmia-dist {packages['gmia_dist']}")
    if faults:
        fix = f"Install gmia-dist {__version__} on Python {python} there, and restart it."
        raise ClusterError("\n".join([*faults, fix]))


def _minor(version: str) -> str:
    return ".".join(version.split(".")[:2])
