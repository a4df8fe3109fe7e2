"""Conjugate gradients on (X'X + lambda I) w = X'r, with a Nystrom preconditioner."""

from functools import partial

import numpy as np

from gmia_dist.solvers.blocks import Pass, PerRow, Terms
from gmia_dist.solvers.monitor import Monitor, fits_float32, least_eigenvalue, precision
from gmia_dist.solvers.problem import Problem, Survey, projections, weighted_sum
from gmia_dist.solvers.sketch import Sketch, sketch_rank
from gmia_dist.solvers.solution import Array

SKETCH_ROWS_PER_RANK = 16  # where passes are cheap, sketching more rows costs more than it saves
MAX_STRIDE = 4


class Preconditioner:
    """P = S'S + mu I for the sketch S. The bound in `error` rests on S'S <= X'X."""

    def __init__(self, problem: Problem, lam: float, size: Survey) -> None:
        blocks = problem.blocks
        rank = min(sketch_rank(blocks.shape, blocks.room), max(blocks.shape[1] // 2, 1))
        spare = blocks.shape[0] // (SKETCH_ROWS_PER_RANK * rank) if blocks.resident else 1
        self.stride = 1 if problem.guesses else min(max(spare, 1), MAX_STRIDE)
        # Whatever the data's type, float32 halves the cost and only has to speed the steps up.
        sketch = Sketch(problem, "f4" if fits_float32(lam, size) else "f8", self.stride, rank)
        self.rows, values, loads, _ = sketch.directions()
        self.shift = lam + values.min(initial=size.trace)
        self.shrink = 1 / (values + self.shift)
        self.start = loads / (values + (lam if problem.guesses else self.shift)) @ self.rows

    def __call__(self, residual: Array) -> Array:
        """mu P^-1 residual, by the Woodbury identity."""
        return residual - self.shrink * (self.rows @ residual) @ self.rows

    def error(self, residual: Array, preconditioned: Array, floor: float) -> float:
        """A bound on |w - w*|, given that A = X'X + lambda I has no eigenvalue under `floor`."""
        # |w - w*|^2 <= r'A^-1 r / floor, and P <= max(stride, mu / floor) A.
        slack = max(self.stride * floor / self.shift, 1)
        return float(np.sqrt(abs(residual @ preconditioned) * slack) / floor)


def cg(problem: Problem, lam: float, size: Survey, monitor: Monitor) -> Array:
    """w, at one pass a step. It is returned only on the word of a freshly computed residual."""
    blocks = problem.blocks
    precondition = Preconditioner(problem, lam, size)
    resumed = monitor.resume("cg", lam, size)
    vector = precondition.start if resumed is None else resumed
    least_seen = precondition.shift
    failed_checks = 0

    def residual_of(vector: Array, targets: PerRow) -> tuple[Array, Array]:
        """The vector as the products saw it, and X'(targets - X vector) - lambda vector."""
        rounded = vector.astype(precision(blocks, lam, size, doubtful=failed_checks >= 2))
        (pull,) = blocks.run(Pass(partial(_pull, rounded), rounded.dtype), targets)
        vector = rounded.astype(np.float64)
        return vector, pull - lam * vector

    vector, residual = residual_of(vector, problem.targets)
    fresh = True
    direction, image, curvature = np.zeros_like(vector), np.zeros_like(vector), 1.0
    while True:
        preconditioned = precondition(residual)
        floor = least_eigenvalue(lam, size, least_seen)
        error = problem.relative(precondition.error(residual, preconditioned, floor), vector)
        if error <= monitor.tol:
            if fresh:
                monitor.errors.append(error)
                return vector
            vector, residual = residual_of(vector, problem.targets)
            fresh, failed_checks = True, failed_checks + 1
            continue
        monitor.step("cg", blocks.passes, error, vector)

        # These forms of the two coefficients stay right when the residual has been replaced.
        direction = preconditioned - (preconditioned @ image) / curvature * direction
        direction, pull = residual_of(direction, 0.0)
        image = -pull
        curvature = float(direction @ image)
        least_seen = min(least_seen, curvature / (direction @ direction))
        length = (residual @ direction) / curvature
        vector, residual, fresh = vector + length * direction, residual - length * image, False


def _pull(vector: Array, rows: Array, targets: PerRow) -> Terms:
    return (weighted_sum(rows, targets - projections(rows, vector)),)
