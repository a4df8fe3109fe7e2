"""A matrix's strongest directions, found in one pass: X = QS + R, with Q'Q = I and Q'R = 0.

Q spans the targets and some sums of neighbouring columns, which stand in for the random
combinations of Frangella, Tropp and Udell, "Randomized Nystrom preconditioning" (2021).

If Q also spans X g for a guess g, then R g = 0. So the sketch alone gives the answer if g is a
multiple of it, and otherwise errs only on their difference. That is all that a warm start is.
"""

from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from gmia_dist.solvers.blocks import Pass, PerRow, Terms
from gmia_dist.solvers.problem import NEGLIGIBLE, Problem, Survey, finite, projections
from gmia_dist.solvers.solution import Array

RANK = 256
SKETCH_BYTES = 2**30  # the most that the sketch may take, with its working copies
SKETCH_COPIES = 4
TILE_ROWS = 1024


def sketch_rank(shape: tuple[int, int], room: float) -> int:
    """The number of directions, for tasks that may use `room` bytes."""
    affordable = min(room, SKETCH_BYTES) // (SKETCH_COPIES * 8 * shape[1])
    return int(max(1, min(RANK, shape[0] // 2, shape[1], affordable)))


class Sketch:
    """Z'Z and Z'X for Z = [sums of columns, X guesses, targets], from every `stride`-th row."""

    def __init__(
        self, problem: Problem, dtype: DTypeLike, stride: int = 1, most: int = RANK
    ) -> None:
        blocks = problem.blocks
        rank, columns = min(sketch_rank(blocks.shape, blocks.room), most), blocks.shape[1]
        self.edges = np.arange(rank) * columns // rank  # the first column of each sum
        self.guesses = np.reshape(problem.guesses, (-1, columns)).astype(dtype)
        kernel = partial(_sketch, self.edges, self.guesses, stride)
        work = Pass(kernel, blocks.dtype, TILE_ROWS * stride)
        trace, self.core, self.products = blocks.run(work, problem.targets)
        self.size = Survey(finite(trace), self.products[-1].astype(np.float64))

    def directions(self) -> tuple[Array, Array, Array, Array]:
        """S, whose rows are orthogonal; their squared lengths; Q' targets; and M: Q = Z M'."""
        core, dtype = self.core, self.products.dtype
        scale = 1 / np.sqrt(np.where(np.diag(core) > 0, np.diag(core), 1))
        values, vectors = np.linalg.eigh(core * scale * scale[:, None])
        kept = values > values[-1] * max(np.finfo(dtype).eps, NEGLIGIBLE)  # the rest is rounding
        mixing = (vectors[:, kept] / np.sqrt(values[kept])).T * scale
        rows = mixing @ self.products
        values, vectors = np.linalg.eigh(rows @ rows.T)
        real = values > NEGLIGIBLE * self.size.trace
        turn = vectors[:, real].T
        return turn @ rows, values[real], turn @ mixing @ core[:, -1], turn @ mixing


@np.errstate(over="ignore", invalid="ignore")
def _sketch(edges: Array, guesses: Array, stride: int, rows: Array, targets: PerRow) -> Terms:
    targets = np.full(len(rows), targets, guesses.dtype)[::stride]
    rows = rows[::stride].astype(guesses.dtype, copy=False)
    if rows.strides[1] != rows.itemsize:  # BLAS cannot step over both rows and columns
        rows = np.ascontiguousarray(rows)
    fits = [projections(rows, guess) for guess in guesses]
    sums = np.column_stack([np.add.reduceat(rows, edges, axis=1), *fits, targets])
    wide = sums.astype(np.float64)
    trace = np.vecdot(rows, rows).sum(dtype=np.float64)
    return stride * trace, stride * (wide.T @ wide), (stride * sums).T @ rows
