"""When an iterative solver stops, and when it gives up."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gmia_dist.errors import ConvergenceError
from gmia_dist.solvers.blocks import Blocks
from gmia_dist.solvers.problem import NEGLIGIBLE, Survey
from gmia_dist.solvers.solution import Array

TOLERANCE = 1e-4  # of the error in w, relative to its length
MAX_PASSES = 1000
PATIENCE_STEPS = 30  # before the rate of convergence is judged
HOPELESS = 3  # times the limit on passes: a solve that would take longer ends at once
FLOAT32_CONDITION = 1e6  # trace over lambda, up to which float32 products are tried
FLOAT32_TRACES = (1e-15, 1e15)  # between which sums of products stay well within its range
EIGENVALUE_SAFETY = 100  # how far below the least eigenvalue seen the true one is taken to be


@dataclass
class Monitor:
    """Follows one solve. A subclass may show its progress, and keep its state to resume from."""

    tol: float = TOLERANCE
    max_passes: int = MAX_PASSES
    errors: list[float] = field(default_factory=list)

    def resume(self, method: str, lam: float, size: Survey) -> Array | None:
        """The state that an interrupted solve of this problem reached, if there is one."""
        return None

    def reached(self, state: Array) -> None:
        """Take note of the state after a step."""

    def step(self, method: str, passes: int, error: float, state: Array) -> None:
        """Record a step that fell short of the tolerance, and raise if more steps will not do."""
        self.errors.append(error)
        self.reached(state)
        hopeless = self._steps_left() > HOPELESS * self.max_passes
        if passes >= self.max_passes or hopeless or math.isnan(error):
            others = "'cg' or 'direct'" if method == "subset" else "'direct'"
            raise ConvergenceError(
                f"'{method}' is not converging: after {passes} passes its error may be as large "
                f"as {error:.1e}, and it would not reach {self.tol:g} within {self.max_passes}. "
                f"Use a larger lambda or the method {others}, or raise the tolerance or the limit "
                "on passes."
            )

    def _steps_left(self) -> float:
        """How many more steps it takes at the rate of the second half of those so far."""
        if len(self.errors) < PATIENCE_STEPS:
            return 0
        half = len(self.errors) // 2
        earlier, later = np.median(self.errors[:half]), np.median(self.errors[half:])
        if later <= self.tol:
            return 0
        if later >= earlier:
            return math.inf
        return half * math.log(later / self.tol) / math.log(earlier / later)


def fits_float32(lam: float, size: Survey) -> bool:
    """Whether float32 has the digits and the range for products with X."""
    return FLOAT32_TRACES[0] < size.trace <= min(FLOAT32_CONDITION * lam, FLOAT32_TRACES[1])


def precision(blocks: Blocks, lam: float, size: Survey, doubtful: bool = False) -> np.dtype[Any]:
    """The type for products with X: the data's own, unless rounding may be what holds us back."""
    return blocks.dtype if fits_float32(lam, size) and not doubtful else np.dtype(np.float64)


def least_eigenvalue(lam: float, size: Survey, least_seen: float) -> float:
    """A floor under the spectrum of the system, which turns a residual into a bound on the error.

    Lambda is one for certain. Where it is negligible, the floor can only be estimated.
    """
    estimate = max(lam, least_seen / EIGENVALUE_SAFETY, np.finfo(float).eps * size.trace)
    return lam if lam > NEGLIGIBLE * size.trace else float(estimate)
