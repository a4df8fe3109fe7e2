"""Conjugate gradients on (X'X + lambda I) w = X'r, with a Nystrom preconditioner.

The preconditioner is of the kind in Frangella, Tropp and Udell, "Randomized Nystrom
preconditioning" (2021), with sums of neighbouring columns in place of random combinations.
"""

from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from gmia_dist.solvers.blocks import Pass, PerRow, Terms
from gmia_dist.solvers.monitor import FLOAT32_CONDITION, Monitor, least_eigenvalue, precision
from gmia_dist.solvers.problem import NEGLIGIBLE, Problem, Survey, projections, weighted_sum
from gmia_dist.solvers.solution import Array

RANK = 256
SKETCH_BYTES = 2**30  # the most that the sketch may take, with its working copies
SKETCH_COPIES = 4
SKETCH_ROWS_PER_RANK = 16  # where passes are cheap, sketching more rows costs more than it saves
MAX_STRIDE = 4
SKETCH_TILE_ROWS = 1024
FLOAT32_TRACES = (1e-15, 1e15)  # between which sums of products stay well within its range


def sketch_rank(shape: tuple[int, int], room: float) -> int:
    """The preconditioner's rank, for tasks that may use `room` bytes."""
    affordable = min(room, SKETCH_BYTES) // (SKETCH_COPIES * 8 * shape[1])
    return int(max(1, min(RANK, min(shape) // 2, affordable)))


class Preconditioner:
    """P = S'S + mu I, where the few rows of S = Q'X stand for all of X.

    Q is an orthonormal basis of the targets and of some sums of columns. So S'S <= X'X, which
    is what makes the bound in `error` hold.
    """

    def __init__(self, problem: Problem, lam: float, size: Survey) -> None:
        blocks = problem.blocks
        rank = sketch_rank(blocks.shape, blocks.room)
        spare = blocks.shape[0] // (SKETCH_ROWS_PER_RANK * rank) if blocks.resident else 1
        self.stride = min(max(spare, 1), MAX_STRIDE)
        # Whatever the data's type, float32 halves the cost and only has to speed the steps up.
        narrow = FLOAT32_TRACES[0] < size.trace <= min(FLOAT32_CONDITION * lam, FLOAT32_TRACES[1])
        dtype: np.dtype[np.floating] = np.dtype("f4" if narrow else "f8")
        kernel = partial(_sketch, rank, self.stride, dtype)
        work = Pass(kernel, blocks.dtype, SKETCH_TILE_ROWS * self.stride)
        core, products = blocks.run(work, problem.targets)

        # Q = Z core^(-1/2), without the directions that rounding has lost.
        scale = 1 / np.sqrt(np.where(np.diag(core) > 0, np.diag(core), 1))
        values, vectors = np.linalg.eigh(core * scale * scale[:, None])
        kept = values > values[-1] * max(np.finfo(dtype).eps, NEGLIGIBLE)
        mixing = (vectors[:, kept] * np.sqrt(self.stride / values[kept])).T * scale
        self.sketch = mixing.astype(dtype) @ products
        del products
        self.sketch = self.sketch.astype(np.float64, copy=False)

        self.values, self.vectors = np.linalg.eigh(self.sketch @ self.sketch.T)
        real = self.values[self.values > NEGLIGIBLE * size.trace]
        self.shift = lam + (real[0] if len(real) else size.trace)
        self.start = self._ridge(mixing @ core[:, -1])

    def _ridge(self, targets: Array) -> Array:
        weights = self.vectors @ (targets @ self.vectors / (self.values + self.shift))
        return weights @ self.sketch

    def __call__(self, residual: Array) -> Array:
        """mu P^-1 residual, by the Woodbury identity."""
        return residual - self._ridge(self.sketch @ residual)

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
        rounded = vector.astype(precision(blocks, lam, size, failed_checks))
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


def _sketch(rank: int, stride: int, dtype: DTypeLike, rows: Array, targets: PerRow) -> Terms:
    """Z'Z and Z'X over every `stride`-th row, for Z = [sums of columns, targets]."""
    targets = np.full(len(rows), targets, dtype)[::stride]
    rows = rows[::stride].astype(dtype, copy=False)
    if rows.strides[1] != rows.itemsize:  # BLAS cannot step over both rows and columns
        rows = np.ascontiguousarray(rows)
    starts = np.arange(rank) * rows.shape[1] // rank
    sums = np.column_stack([np.add.reduceat(rows, starts, axis=1), targets])
    wide = sums.astype(np.float64, copy=False)
    return wide.T @ wide, sums.T @ rows
