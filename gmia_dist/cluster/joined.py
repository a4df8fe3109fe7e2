"""Joining a cluster that we did not start, and checking that it can do our work."""

from __future__ import annotations

import logging
import os
import platform
import re
import ssl
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from gmia_dist import __version__
from gmia_dist.errors import ClusterError, GmiaError

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger("gmia_dist")

CONNECT_TIMEOUT_S = 3
GREETING_TIMEOUT_S = 8
WORKERS_TIMEOUT_S = 20  # unless the client's cluster manager has asked for some
NAMED_MEMBERS = 3  # of those that share a fault; the rest are counted

_SCHEDULER = "the scheduler"


def join(scheduler: str | None, scheduler_file: str | os.PathLike[str] | None) -> Client:
    """A client of a running scheduler. TLS comes from Dask's own configuration."""
    import msgspec
    from distributed import Client
    from distributed.versions import VersionMismatchWarning

    class Impatient(Client):
        def start(self, **options: Any) -> None:
            # Client's own timeout ends once a port accepts, as the dashboard's does.
            super().start(callback_timeout=GREETING_TIMEOUT_S, **options)

    if scheduler_file is not None:  # Client would wait for ever on a missing or broken file
        try:
            scheduler = msgspec.json.decode(Path(scheduler_file).read_bytes())["address"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ClusterError(
                f"{scheduler_file}: not a scheduler file ({error}). "
                "Start `dask scheduler --scheduler-file` first."
            ) from error
    if not scheduler:  # Client would start a cluster, with a dashboard on every interface
        raise ClusterError("the scheduler's address is empty. Give one such as tcp://HOST:8786.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", VersionMismatchWarning)  # check_versions says more
            # A client keeps its timeout for later requests, when a busy scheduler deserves more.
            Impatient(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False).close()
            return Client(scheduler, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError, ssl.SSLError) as error:
        raise ClusterError(
            f"cannot reach a Dask scheduler at {scheduler}: {_cause(error)}\n"
            "Check the address (its port is not the dashboard's), that `dask scheduler` is "
            "running, and for tls:// the distributed.comm.tls settings. Without --scheduler, work "
            "runs on this machine."
        ) from error


def _cause(error: Exception) -> str:
    """Dask reports its last attempt, which at a closed port is either refused or out of time."""
    text = re.sub(r"^in <.*>: ", "", str(error.__cause__ or error))  # less a socket's repr
    silent = isinstance(error, TimeoutError) or re.match("$|Timed out|ConnectionRefused", text)
    return "no answer" if silent else text


@contextmanager
def explaining_loss(client: Client) -> Iterator[None]:
    """Raise our own error for any of the many that Dask gives without its scheduler."""
    from distributed.comm import CommClosedError

    try:
        yield
    except GmiaError:
        raise
    except Exception as error:
        if client.status == "running" and not isinstance(error, CommClosedError):
            raise
        raise ClusterError(
            "the connection to the scheduler was lost. Once it is back, the same command resumes."
        ) from error


def _wait_for_worker(client: Client) -> object:
    """Returns the task that makes an adaptive cluster start one, and keep it while it is held."""
    if client.nthreads():
        return None
    pending, address = client.submit(int, pure=False), client.scheduler.address
    logger.info("waiting for a worker to join %s", address)
    while True:
        with suppress(TimeoutError):
            client.wait_for_workers(1, timeout=WORKERS_TIMEOUT_S)
            return pending
        if not getattr(client.cluster, "plan", None):
            raise ClusterError(
                f"the scheduler at {address} has no workers. Start some with "
                f"`dask worker {address}`, or wait for queued ones to join."
            )


def check_versions(client: Client) -> None:
    """Fail unless there are workers, and they and the scheduler run our Python and gmia-dist."""
    _pending = _wait_for_worker(client)
    python = _minor(platform.python_version())
    fix = f"Install gmia-dist {__version__} on Python {python} there, and restart it."
    asked = set(client.nthreads())
    versions: Any = client.get_versions()  # plain data, which crosses between any two Pythons
    _refuse_silent(client, asked - versions["workers"].keys())
    members = {_SCHEDULER: versions["scheduler"], **_named(versions["workers"])}
    packages = {name: found["packages"] for name, found in members.items()}
    pythons = {name: _minor(found["python"]) for name, found in packages.items()}
    _refuse({name: f"runs Python {its}" for name, its in pythons.items() if its != python}, fix)

    # The code that a member has loaded may be older than the code that is installed there.
    question = (resolve_name, "gmia_dist:__version__")
    try:
        answers = {_SCHEDULER: client.run_on_scheduler(*question)}
    except ImportError as error:
        answers = {_SCHEDULER: error}
    answers |= _ask_workers(client, *question)
    faults = {
        name: "does not have gmia-dist" if isinstance(its, Exception) else f"has gmia-dist {its}"
        for name, its in answers.items()
        if its != __version__
    }
    _refuse(faults, fix)

    ours = versions["client"]["packages"]["distributed"]
    dasks = {name: found["distributed"] for name, found in packages.items()}
    for line in _lines({name: f"has Dask {its}" for name, its in dasks.items() if its != ours}):
        logger.warning("%s, and this client %s. If tasks fail, install the same.", line, ours)


def check_access(client: Client, action: str, attempt: Callable[..., None], *args: object) -> None:
    """Fail, naming the workers, unless `attempt` succeeds on all of them."""
    outcomes = _ask_workers(client, _fault_of, attempt, *args)
    _refuse(
        {name: f"cannot {action}: {why}" for name, why in outcomes.items() if why},
        "Mount it at the same path on every worker, or use a URL such as s3://... "
        "and give the workers its credentials in their environment.",
    )


def _fault_of(attempt: Callable[..., None], *args: object) -> str:
    try:
        attempt(*args)
    except Exception as error:  # whatever it is, the user should hear of it
        cause = error.__cause__ or error  # the caller names the place, and gives the advice
        return str(cause) or type(cause).__name__
    return ""


def _ask_workers(client: Client, function: Callable[..., Any], *args: object) -> dict[str, Any]:
    """What each worker returns or raises. One that leaves meanwhile is no fault."""
    answers = client.run(function, *args, on_error="return")
    silent = {address for address, answer in answers.items() if isinstance(answer, OSError)}
    _refuse_silent(client, silent)
    return _named({address: answers[address] for address in answers.keys() - silent})


def _refuse_silent(client: Client, addresses: set[str]) -> None:
    """Fail if any of these workers, which gave no answer, is still in the cluster."""
    if addresses:
        _refuse(
            _named(dict.fromkeys(addresses & client.nthreads().keys(), "does not answer")),
            "Let the scheduler and the other workers connect to that address, or stop the worker. "
            "`dask worker` chooses it with --interface and --worker-port.",
        )


def _named(by_address: Mapping[str, Any]) -> dict[str, Any]:
    return {f"worker {address}": by_address[address] for address in sorted(by_address)}


def _refuse(faults: Mapping[str, str], fix: str) -> None:
    if faults:
        raise ClusterError("\n".join([*_lines(faults), fix]))


def _lines(faults: Mapping[str, str]) -> list[str]:
    """A line for each member and its fault, but only a few for a fault that many share."""
    sharing = defaultdict(list)
    for name, fault in faults.items():
        sharing[fault].append(name)
    lines = []
    for fault, names in sharing.items():
        named, others = names[:NAMED_MEMBERS], len(names) - NAMED_MEMBERS
        if others > 0:
            named[-1] += f", like {others} more,"
        lines += [f"{name} {fault}" for name in named]
    return lines


def _minor(version: str) -> str:
    return ".".join(version.split(".")[:2])
