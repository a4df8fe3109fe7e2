"""The general form of GMIA (equations 16 and 17), reduced to the plain one.

With prior covariance LL' and noise covariance (W'W)^-1, the answer is w = mu + L v, where v
solves the plain problem of the rows W X L and the targets W (r - X mu).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gmia_dist.errors import InputError
from gmia_dist.matrix.sources import Matrix
from gmia_dist.solvers.blocks import PerRow, float_type
from gmia_dist.solvers.solution import Array, Solution

ROUNDING = 1e-6  # asymmetry or negative eigenvalue of a covariance, relative, that is forgiven


@dataclass(frozen=True)
class Priors:
    """What is known beside the rows. `root` and `whitener` are matrices, or their diagonals."""

    mean: Array | None = None  # (..., D)
    root: Array | None = None  # L
    whitener: Array | None = None  # W
    targets: Array | None = None  # (..., N)

    @classmethod
    def checked(
        cls, shape: tuple[int, ...], mean: Any, prior_cov: Any, noise_cov: Any, targets: Any
    ) -> "Priors | None":
        """The priors of a matrix or stack of this shape, or None if none is given."""
        if mean is None and prior_cov is None and noise_cov is None and targets is None:
            return None
        *lead, rows, columns = shape
        return cls(
            None if mean is None else _numbers("prior_mean", mean, (*lead, columns)),
            None if prior_cov is None else _power("prior_cov", prior_cov, columns, 0.5),
            None if noise_cov is None else _power("noise_cov", noise_cov, rows, -0.5),
            None if targets is None else _numbers("targets", targets, (*lead, rows)),
        )

    @property
    def changes_rows(self) -> bool:
        """Whether the plain problem has other rows than the matrix."""
        return self.root is not None or self.whitener is not None

    def solve(
        self,
        matrix: Matrix,
        at: tuple[int, ...],
        start: Array | None,
        solve_plain: Callable[[Matrix, PerRow, Array | None, list[Array]], Solution],
    ) -> Solution:
        """Solve problem `at` of the stack by `solve_plain(rows, targets, prior mean, guesses)`."""
        mean = None if self.mean is None else self.mean[at]
        targets: PerRow = 1.0 if self.targets is None else self.targets[at]
        dtype = float_type(matrix.dtype)
        # A signature has lost its length, so w - mu is some combination of these.
        guesses = [] if start is None else [start[at]] if mean is None else [start[at], mean]
        if self.root is None:
            inner_mean, mean = mean, None
        else:
            inner_mean = None
            if mean is not None:
                targets = targets - np.asarray(matrix @ mean)
            matrix = _times(matrix, self.root)
            guesses = [_over(guess, self.root) for guess in guesses]
        if self.whitener is not None:
            targets = _times(np.full(matrix.shape[0], targets), self.whitener)
            matrix = _times(matrix.T, self.whitener).T

        solution = solve_plain(matrix, targets, inner_mean, guesses)
        vector = solution.vector if self.root is None else _times(solution.vector, self.root)
        if mean is not None:
            vector = mean if solution.lam == np.inf else mean + vector
        return replace(solution, vector=vector.astype(dtype))


def _times(rows: Matrix, symmetric: Array) -> Matrix:
    return rows * symmetric if symmetric.ndim == 1 else rows @ symmetric


def _over(vector: Array, symmetric: Array) -> Array:
    if symmetric.ndim == 1:
        return vector / np.where(symmetric > 0, symmetric, np.inf)
    return np.linalg.lstsq(symmetric, vector, ROUNDING)[0]


def checked_start(start: Any, shape: tuple[int, ...]) -> Array:
    """An earlier answer for a matrix or stack of this shape, scaled to within 1."""
    vectors = start.vector if isinstance(start, Solution) else start
    if np.shape(vectors)[-1:] != shape[-1:]:
        raise InputError(
            f"start has shape {np.shape(vectors)}, and the matrix has {shape[-1]:,} columns."
        )
    vectors = _numbers("start", vectors, (*shape[:-2], shape[-1]))
    return vectors / (abs(vectors).max() or 1)


def _numbers(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    try:
        numbers = np.broadcast_to(np.asarray(value, dtype=np.float64), shape)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers of shape {shape}: {error}") from error
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} holds NaN or infinity.")
    return numbers


def _power(name: str, covariance: Any, side: int, exponent: float) -> Array:
    """A power of a covariance, which is given as a matrix, a diagonal or a number."""
    vectors = None
    if np.ndim(covariance) < 2:
        values = _numbers(name, covariance, (side,))
    else:
        full = _numbers(name, covariance, (side, side))
        if np.shape(covariance) != full.shape or abs(full - full.T).max() > ROUNDING * full.max():
            raise InputError(f"{name} must be a symmetric matrix of shape {full.shape}.")
        values, vectors = np.linalg.eigh(full)
    if exponent < 0 and values.min() <= np.finfo(float).eps * values.max():
        raise InputError(f"{name} must be positive definite. For no noise at all, set lam=0.")
    if values.min() < -ROUNDING * values.max():
        raise InputError(f"{name} must be positive semi-definite.")
    powers = np.maximum(values, 0) ** exponent
    return powers if vectors is None else (vectors * powers) @ vectors.T
