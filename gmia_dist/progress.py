"""Progress on stderr: a bar on a terminal, a log line now and then elsewhere."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

logger = logging.getLogger("gmia_dist")

LOG_INTERVAL_S = 10.0


class Advance(Protocol):
    def __call__(self, n: float = 1) -> None: ...


@contextmanager
def progress(description: str, total: float | None) -> Iterator[Advance]:
    """Yield a function to call as steps finish. Nothing shows unless INFO is logged."""
    if sys.stderr.isatty() and logger.isEnabledFor(logging.INFO):
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
            bar = bars.add_task(description, total=total)
            yield lambda n=1: bars.advance(bar, n)
        return

    done, logged = 0.0, time.monotonic()

    def advance(n: float = 1) -> None:
        nonlocal done, logged
        done += n
        if time.monotonic() - logged >= LOG_INTERVAL_S:
            logged = time.monotonic()
            logger.info("%s: %s", description, f"{done / total:.0%}" if total else f"{done:.0f}")

    yield advance
