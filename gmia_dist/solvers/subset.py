"""The paper's iteration (section 3.2): update the prior mean from one subset of rows at a time.

Each row carries its weight c, with w = X'c. For a subset S,

    d = (SS' + lambda I)^-1 (r - S w - lambda c_S);   c_S += d;   w += S'd

which minimises f(c) = |w|^2 / 2 + lambda |c|^2 / 2 - r'c over c_S. GMIA(lambda) is the minimum
of f. In the first sweep c_S = 0, and the step is equation 16 as it stands.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gmia_dist.errors import ConvergenceError
from gmia_dist.solvers.blocks import Pass, Terms, cut, take
from gmia_dist.solvers.monitor import Monitor, least_eigenvalue, precision
from gmia_dist.solvers.problem import NEGLIGIBLE, Problem, Survey, projections
from gmia_dist.solvers.solution import Array

SUBSET_ROWS = 256
REMEMBERED_SWEEPS = 6
DISTINCT = 1e-4  # moves more nearly dependent than this would magnify their rounding errors
CAUTION = 1.5  # on a foretold bound, since a check that fails wastes a pass
DAMPING = 8  # in units of the rounding error of a subset's Gram matrix


@dataclass(frozen=True)
class Subsets:
    """How a sweep draws its subsets: it deals the blocks into groups, and shuffles each group."""

    rows: int
    blocks_per_group: int
    seed: int

    def groups(self, blocks: int, sweep: int) -> Iterator[tuple[Array, int]]:
        """The blocks of each group, and the seed of its shuffle."""
        random = np.random.default_rng([self.seed, sweep])
        count = -(-blocks // self.blocks_per_group)
        for group in np.array_split(random.permutation(blocks), count):
            yield group, int(random.integers(2**63))


def literal(problem: Problem, lam: float, size: Survey, subsets: Subsets) -> Array:
    """One sweep of equation 16. With more than one subset, this is not GMIA(lambda)."""
    rows, columns = problem.blocks.shape
    dtype = precision(problem.blocks, lam, size, failed_checks=0)
    return _sweep(problem, lam, subsets, 0, dtype, np.zeros(columns), np.zeros(rows))[0]


def subset(problem: Problem, lam: float, size: Survey, subsets: Subsets, monitor: Monitor) -> Array:
    """w, at one pass a sweep. It is returned only on the word of a pass that bounds its error."""
    blocks = problem.blocks
    rows, columns = blocks.shape
    if rows > columns and lam <= NEGLIGIBLE * size.trace:
        raise ConvergenceError(
            f"'subset' cannot converge at lambda = {lam:g} with more rows than columns "
            f"({rows:,} x {columns:,}): no vector fits every subset. "
            "Use a larger lambda, or the method 'direct' or 'cg'."
        )
    targets = np.full(rows, problem.targets, np.float64)

    def check(vector: Array, weights: Array) -> Terms:
        return blocks.run(
            Pass(partial(_check, vector)), np.stack([targets - lam * weights, weights], 1)
        )

    vector, weights = np.zeros(columns), monitor.resume("subset", lam, size)
    if weights is None:
        weights = np.zeros(rows)
    else:
        _, vector = check(vector, weights)

    moves: deque[tuple[Array, Array]] = deque(maxlen=REMEMBERED_SWEEPS)
    least_seen, last_move, bound_per_move, failed_checks = np.inf, np.inf, 1.0, 0
    while True:
        dtype = precision(blocks, lam, size, failed_checks)
        along, by = _sweep(problem, lam, subsets, len(monitor.errors), dtype, vector, weights)
        moves.append((along, by))
        further = _best_move(moves, vector + along, lam * (weights + by) - targets, lam)
        moves[-1] = along, by = along + further[0], by + further[1]
        vector, weights = vector + along, weights + by
        if by @ by:
            least_seen = min(least_seen, (along @ along) / (by @ by))

        # The size of a move foretells the bound. Moves that stop shrinking may be mere rounding.
        move = problem.relative(np.sqrt(along @ along + lam * by @ by), vector)
        error, stalled, last_move = bound_per_move * move, move >= last_move, move
        if error <= monitor.tol or stalled:
            misfit, exact = check(vector, weights)
            drift = float(np.linalg.norm(vector - exact))
            # |X'(XX' + lambda I)^-1| <= 1 / (2 sqrt(lambda))
            floor = least_eigenvalue(lam, size, least_seen)
            error = problem.relative(np.sqrt(misfit / floor) / 2 + drift, vector)
            if error <= monitor.tol:
                monitor.errors.append(error)
                return vector
            failed_checks += 1
            bound_per_move = CAUTION * error / move if move else bound_per_move
            if problem.relative(drift, vector) > monitor.tol / 4:
                vector = exact
        monitor.step("subset", blocks.passes, error, weights)


def _best_move(
    moves: Sequence[tuple[Array, Array]], vector: Array, slope: Array, lam: float
) -> tuple[Array, Array]:
    """The combination of recent moves in (w, c) that lowers f most. It needs no pass."""
    in_vector, in_weights = (np.array(part) for part in zip(*moves, strict=True))
    curvature = in_vector @ in_vector.T + lam * (in_weights @ in_weights.T)
    scale = 1 / np.sqrt(np.where(np.diag(curvature) > 0, np.diag(curvature), 1))
    descent = -(in_vector @ vector + in_weights @ slope)
    shares = np.linalg.lstsq(curvature * scale * scale[:, None], descent * scale, DISTINCT)[0]
    return (shares * scale) @ in_vector, (shares * scale) @ in_weights


def _sweep(
    problem: Problem,
    lam: float,
    subsets: Subsets,
    number: int,
    dtype: np.dtype[Any],
    vector: Array,
    weights: Array,
) -> tuple[Array, Array]:
    """The change in w and in c. Summing it apart from them keeps the digits of a small one."""
    spans = problem.blocks.spans
    jobs, members = [], []
    for group, seed in subsets.groups(len(spans), number):
        rows = np.concatenate([np.arange(spans[block].start, spans[block].stop) for block in group])
        shape = (len(rows), len(vector))
        jobs.append((group.tolist(), partial(_prepare, shape, dtype, lam, subsets.rows, seed)))
        members.append(rows)
    along, by = np.zeros_like(vector), np.zeros_like(weights)
    for step, rows in zip(problem.blocks.in_turn(jobs), members, strict=True):
        wanted = take(problem.targets, rows) - lam * weights[rows]
        moved, by[rows] = step(_update, vector + along, wanted)
        along += moved
    return along, by


def _prepare(
    shape: tuple[int, int],
    dtype: np.dtype[Any],
    lam: float,
    size: int,
    seed: int,
    blocks: list[Any],
) -> list[tuple[Array, Array, Array]]:
    """Shuffle a group into subsets: each one's places in the group, rows and Cholesky factor."""
    places = np.random.default_rng(seed).permutation(shape[0])
    shuffled, filled = np.empty(shape, dtype), 0
    for block in map(np.asarray, blocks):
        shuffled[places[filled : filled + len(block)]] = block
        filled += len(block)
        del block
    origins = np.argsort(places)
    prepared = []
    for span in cut(shape[0], size):
        rows = shuffled[span]
        gram = (rows @ rows.T).astype(np.float64, copy=False)
        # Damping shortens a step and leaves the limit as it is. It lets repeated rows factor.
        damping = DAMPING * float(np.finfo(dtype).eps) * np.trace(gram)
        gram[np.diag_indices_from(gram)] += max(lam, damping) or 1
        prepared.append((origins[span], rows, np.linalg.cholesky(gram)))
    return prepared


def _update(
    prepared: list[tuple[Array, Array, Array]], vector: Array, wanted: Array
) -> tuple[Array, Array]:
    """Step through a group's subsets. `wanted` is r - lambda c for the group's rows."""
    from scipy.linalg import cho_solve

    along, by = np.zeros_like(vector), np.empty_like(wanted)
    for places, rows, factor in prepared:
        misfit = wanted[places] - projections(rows, (vector + along).astype(rows.dtype))
        by[places] = step = cho_solve((factor.T, False), misfit, check_finite=False)
        along += step.astype(rows.dtype) @ rows
    return along, by


def _check(vector: Array, rows: Array, values: Array) -> Terms:
    """|r - lambda c - X w|^2, and X'c."""
    wanted, weights = values.T.copy()
    misfit = wanted - projections(rows, vector)
    return misfit @ misfit, weights @ rows
