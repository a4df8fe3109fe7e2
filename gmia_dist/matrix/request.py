"""One call of `gmia`: its settings, and the way from a matrix to a solver."""

import logging
import math
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from gmia_dist.errors import ConvergenceError, InputError
from gmia_dist.matrix import plan
from gmia_dist.matrix.in_process import InProcess
from gmia_dist.matrix.priors import Priors
from gmia_dist.matrix.sources import Matrix, Stored, as_dask, load
from gmia_dist.matrix.tracking import Tracker, read_checkpoint
from gmia_dist.progress import progress
from gmia_dist.solvers.blocks import Blocks
from gmia_dist.solvers.lambdas import Lambda
from gmia_dist.solvers.methods import METHODS, solve_blocks
from gmia_dist.solvers.solution import Array, Solution

logger = logging.getLogger("gmia_dist")

IN_PROCESS_BYTES = 512 * 2**20  # up to which a cluster would cost more than its passes save


class Place(Protocol):
    """This process, or a cluster."""

    @property
    def resources(self) -> plan.Resources: ...

    def solve_small(self, stack: Matrix, rule: Lambda) -> Solution | None:
        """Solve each problem whole, if there is room for that."""

    def choose_method(self, matrix: Matrix, rule: Lambda) -> str:
        """What `auto` means for this matrix here."""

    def blocks(
        self, matrix: Matrix, method: str, subset_size: int, advance: Callable[[float], None]
    ) -> AbstractContextManager[Blocks]:
        """The matrix's blocks, cut to suit the method."""


@dataclass(frozen=True)
class SolveRequest:
    """The arguments of `gmia`, apart from the matrix and the cluster."""

    rule: Lambda
    method: str
    priors: Priors | None
    tol: float
    max_passes: int
    subset_size: int
    seed: int
    checkpoint: str | os.PathLike[str] | None
    start: Array | None

    def __post_init__(self) -> None:
        if self.method not in ("auto", *METHODS):
            raise InputError(f"no method {self.method!r}. Choose auto, {', '.join(METHODS)}.")
        if not 0 < self.tol < 1:
            raise InputError(f"the tolerance must be between 0 and 1, and is {self.tol}.")
        if min(self.max_passes, self.subset_size) < 1 or self.seed < 0:
            raise InputError("max_passes and subset_size must be at least 1, and seed at least 0.")
        if self.priors and self.rule.rule == "positive":
            raise InputError("the rule 'positive' is for plain GMIA. With priors, give a number.")

    def run(self, matrix: Matrix, **cluster: Any) -> Solution:
        """Solve a matrix or a stack, on the cluster that these arguments of `connect` name."""
        if self.checkpoint is None:
            return self._place(matrix, cluster)
        read_checkpoint(Path(self.checkpoint))
        solution = self._place(matrix, cluster)
        Path(self.checkpoint).unlink(missing_ok=True)
        return solution

    def _place(self, matrix: Matrix, cluster: dict[str, Any]) -> Solution:
        if isinstance(matrix, np.ndarray):
            return self._solve_all(matrix, InProcess())
        if all(value is None for value in cluster.values()):
            cluster["client"] = _current_client()
            if cluster["client"] is None and matrix.nbytes <= IN_PROCESS_BYTES:
                return self._solve_all(load(matrix), InProcess())
        from gmia_dist.matrix.on_workers import on_cluster

        with on_cluster(matrix, cluster) as place:
            return self._solve_all(matrix, place)

    def _solve_all(self, stack: Matrix, place: Place) -> Solution:
        if self.method in ("auto", "direct") and not self.priors and plan.is_small(stack.shape):
            solution = place.solve_small(stack, self.rule)
            if solution is not None:
                return solution
        lead = stack.shape[:-2]
        priors = self.priors or Priors()
        if isinstance(stack, Stored) and (lead or priors.changes_rows):
            stack = as_dask(stack)
        solved = [
            priors.solve(stack[at] if at else stack, at, self.start, partial(self._solve, place))
            for at in np.ndindex(lead)
        ]
        if not lead:
            return solved[0]
        slowest = max(solved, key=lambda solution: solution.passes)
        return Solution(
            np.reshape([solution.vector for solution in solved], (*lead, -1)),
            np.reshape([solution.lam for solution in solved], lead),
            slowest.method,
            slowest.passes,
            slowest.residuals,
            slowest.converged,
        )

    def _solve(self, place: Place, matrix: Matrix, *given: Any) -> Solution:
        if self.method != "auto":
            return self._solve_by(self.method, place, matrix, *given)
        method = place.choose_method(matrix, self.rule)
        if not plan.is_small(matrix.shape):
            logger.info(
                "Solving %s x %s by the method '%s'", *map("{:,}".format, matrix.shape), method
            )
        fits = plan.gram_bytes(matrix.shape) <= place.resources.room
        last = "direct" if fits else "cg"
        try:
            return self._solve_by(method, place, matrix, *given)
        except ConvergenceError:
            if method == last:
                raise
        logger.info("'%s' converges too slowly here. Solving by the method '%s'", method, last)
        return self._solve_by(last, place, matrix, *given)

    def _solve_by(self, method: str, place: Place, matrix: Matrix, *given: Any) -> Solution:
        if method == "direct" and self.rule.value < math.inf:
            place.resources.require(
                plan.gram_bytes(matrix.shape),
                f"'direct', with a Gram matrix of side {min(matrix.shape):,},",
                "Use the method 'cg'",
            )
        with progress(f"Solving ({method})", 1) as advance:
            tracker = Tracker(
                self.tol,
                self.max_passes,
                shape=matrix.shape,
                advance=advance,
                checkpoint=None if self.checkpoint is None else Path(self.checkpoint),
            )
            with place.blocks(matrix, method, self.subset_size, advance) as blocks:
                subsets = self.subset_size, self.seed
                return solve_blocks(blocks, self.rule, method, tracker, subsets, *given)


def _current_client() -> Any:
    try:
        return sys.modules["distributed"].get_client() if "distributed" in sys.modules else None
    except ValueError:
        return None
