"""One GMIA problem over blocks, and what every solver checks about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gmia_dist.errors import InputError
from gmia_dist.solvers.blocks import Blocks, Pass, PerRow, Terms
from gmia_dist.solvers.solution import Array

# trace(XX') / lambda bounds the condition number, and so the digits that a solver loses.
NEGLIGIBLE = 1e-9  # of the trace: a smaller lambda leaves float64 too few digits to rely on it


@dataclass(frozen=True)
class Problem:
    """Find the w that minimises |targets - X w|^2 + lambda |w|^2."""

    blocks: Blocks
    targets: PerRow = 1.0
    offset: Array | float = 0.0  # the prior mean, which the caller adds to w
    guesses: Sequence[Array] = ()  # vectors of which some combination is near w

    def relative(self, error: float, vector: Array) -> float:
        """An error in w, as a share of the answer's length."""
        length = float(np.linalg.norm(vector + self.offset))
        return float(error) / length if length else np.inf


class Survey(NamedTuple):
    """The size of a problem's data."""

    trace: float  # of XX': the sum of all squares
    total: Array  # X' targets: for targets of 1, the sum of the rows

    def is_degenerate(self, problem: Problem) -> bool:
        """Whether the rows cancel to within rounding, so that w = 0 (corollary 2.4)."""
        targets, blocks = problem.targets, problem.blocks
        length = np.sqrt(np.mean(np.square(targets)) * blocks.shape[0])
        rounding = float(np.finfo(blocks.dtype).eps) ** 0.75
        return bool(np.linalg.norm(self.total) <= rounding * np.sqrt(self.trace) * length)


def survey(problem: Problem) -> Survey:
    """Measure the data in one pass."""
    trace, total = problem.blocks.run(Pass(_survey, problem.blocks.dtype), problem.targets)
    return Survey(finite(trace), total)


def finite(trace: float) -> float:
    """The sum of all squares, unless it shows that the matrix is not finite."""
    if not np.isfinite(trace):
        raise InputError(
            "the matrix holds NaN, infinity, or numbers too large to square. "
            "Remove or repair those rows."
        )
    return float(trace)


def projections(rows: Array, vector: Array) -> Array:
    """X w. For so few results `@` keeps the interpreter's lock, while `dot` copies strided rows."""
    return np.dot(rows, vector) if rows.flags.forc else rows @ vector


def weighted_sum(rows: Array, weights: Any) -> Array:
    """X' weights in float64, with the product in the rows' own precision."""
    weights = np.full(len(rows), weights, rows.dtype)
    return (weights @ rows).astype(np.float64, copy=False)


@np.errstate(over="ignore", invalid="ignore")
def _survey(rows: Array, targets: PerRow) -> Terms:
    total = weighted_sum(rows, targets)  # first, as it lets other threads run while it fetches
    return np.vecdot(rows, rows).sum(dtype=np.float64), total
