"""What a sketch X = QS + R says of w: a Gaussian prior of precision P = S'S + lambda I.

The rows of R are left as the data, with targets of zero. They are never formed: Q = [X r] U for
a thin U, so R w = [X r] v for v = [w; 0] - U S w. Subsets are rows of [X r], and they update v.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gmia_dist.solvers.solution import Array

DAMPING = 8  # in units of the rounding error of a subset's Gram matrix


@dataclass(frozen=True)
class Prior:
    """The prior of w and of v. C is the covariance of v, times lambda."""

    lam: float
    edges: Array  # the first column of X in each of the sketch's sums
    guesses: Array
    rows: Array  # S
    values: Array  # the diagonal of SS'
    loads: Array  # Q'r
    mixing: Array  # M, of the sketch

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Arrays can arrive unaligned. Products would copy them each time, and round otherwise."""
        arrays = {
            name: np.require(state[name], requirements="A") for name in state.keys() - {"lam"}
        }
        vars(self).update(state | arrays)

    def mean(self) -> Array:
        """w, before any subset."""
        return self.loads / (self.values + self.lam) @ self.rows

    def seen(self, vector: Array) -> Array:
        """v, for this w."""
        return np.append(vector, 0) - self._spread(self.rows @ vector)

    def rest(self, pull: Array) -> Array:
        """R'd, given [X r]'d."""
        return pull[:-1] - self._gather(pull[:-1], pull[-1]) @ self.rows

    def solve(self, pull: Array) -> Array:
        """P^-1 pull."""
        return (pull - self.rows @ pull / (self.values + self.lam) @ self.rows) / self.lam

    def moves(self, pull: Array) -> tuple[Array, Array]:
        """The changes in w and in v that weights d make, given [X r]'d."""
        within, dtype = self._gather(pull[:-1], pull[-1]), self.rows.dtype
        strong = self.rows @ pull[:-1].astype(dtype) + self.lam * within
        strong /= self.values + self.lam
        moved = pull[:-1] - strong.astype(dtype) @ self.rows
        return moved, np.append(moved, 0) + self.lam * self._spread(within - strong)

    def factor(self, rows: Array, targets: Array) -> Array:
        """F, with F'F = (B C B' + lambda I)^-1 for the subset B = [rows targets]."""
        gram = (rows @ rows.T).astype(np.float64)
        # Damping shortens a step and leaves the limit as it is. It lets repeated rows factor.
        damping = DAMPING * float(np.finfo(rows.dtype).eps) * np.trace(gram)
        within = self._gather(rows, targets)
        strong = (rows @ self.rows.T + self.lam * within) / np.sqrt(self.values + self.lam)
        gram += self.lam * within @ within.T - strong @ strong.T
        gram[np.diag_indices_from(gram)] += max(self.lam, damping) or 1
        return np.linalg.inv(np.linalg.cholesky(gram)).astype(rows.dtype)

    def _gather(self, rows: Array, targets: Array) -> Array:
        """[rows targets] U."""
        sums = np.add.reduceat(rows, self.edges, axis=-1)
        return np.concatenate([sums, rows @ self.guesses.T, targets[..., None]], -1) @ self.mixing.T

    def _spread(self, loads: Array) -> Array:
        """U loads."""
        sums, guesses, targets = np.split(loads @ self.mixing, [len(self.edges), -1])
        widths = np.diff(self.edges, append=self.rows.shape[1])
        return np.append(np.repeat(sums, widths) + guesses @ self.guesses, targets)
