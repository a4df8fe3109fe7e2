"""An iterative solve's progress bar and checkpoint."""

import logging
import math
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gmia_dist.errors import InputError
from gmia_dist.locations import replacing
from gmia_dist.solvers.monitor import Monitor
from gmia_dist.solvers.problem import Survey
from gmia_dist.solvers.solution import Array

logger = logging.getLogger("gmia_dist")

SAME_PROBLEM = 1e-4  # relative difference in the sums that identify a problem, from rounding


@dataclass(kw_only=True)
class Tracker(Monitor):
    """Reports the share of the way to the tolerance, in digits, and keeps the solver's state.

    The state is only a starting point, from which the solver measures its error anew. So a stale
    checkpoint can cost time, and cannot change the answer.
    """

    shape: tuple[int, int]
    advance: Callable[[float], None]
    checkpoint: Path | None
    shown: float = 0.0

    def resume(self, method: str, lam: float, size: Survey) -> Array | None:
        self.kind = f"{method} {self.shape}"
        self.sums = np.array([lam, size.trace, np.linalg.norm(size.total)])
        saved = read_checkpoint(self.checkpoint)
        if saved is None:
            return None
        kind, sums, state = saved
        if kind != self.kind or not np.allclose(sums, self.sums, rtol=SAME_PROBLEM, atol=0):
            logger.info("%s is of another problem. Starting afresh.", self.checkpoint)
            return None
        logger.info("Resuming from %s", self.checkpoint)
        return state

    def reached(self, state: Array) -> None:
        first, last = self.errors[0], self.errors[-1]
        if not math.isfinite(last):
            return
        if first > last > self.tol:
            share = math.log(first / last) / math.log(first / self.tol)
            self.advance(max(share - self.shown, 0))
            self.shown = max(share, self.shown)
        if self.checkpoint:
            with replacing(self.checkpoint) as file:
                np.savez(file, gmia_checkpoint=self.kind, sums=self.sums, state=state)


def read_checkpoint(path: Path | None) -> tuple[str, Array, Array] | None:
    """What a checkpoint holds, if it exists. Any other file there is refused, and so kept."""
    if path is None or not path.exists():
        return None
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as saved:
            return str(saved["gmia_checkpoint"]), saved["sums"], saved["state"]
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is not a checkpoint of gmia-dist, or is damaged. Remove it, or name another."
        ) from error
