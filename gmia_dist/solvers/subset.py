"""The paper's iteration (section 3.2): update the prior mean from one subset of rows at a time."""

from collections import deque
from dataclasses import replace

import numpy as np

from gmia_dist.errors import ConvergenceError
from gmia_dist.solvers.blocks import Pass, Terms
from gmia_dist.solvers.monitor import Monitor, least_eigenvalue, precision
from gmia_dist.solvers.prior import Prior
from gmia_dist.solvers.problem import NEGLIGIBLE, Survey
from gmia_dist.solvers.sketch import Sketch
from gmia_dist.solvers.solution import Array
from gmia_dist.solvers.sweeps import Move, Point, Sweeps, best_shares, joined_sum

REMEMBERED_SWEEPS = 6
FLOAT32_TOLERANCE = 1e-5  # a smaller error cannot be told from the rounding of float32 products


def literal(sweeps: Sweeps, lam: float, size: Survey) -> Array:
    """One sweep of equation 16. With more than one subset, this is not GMIA(lambda)."""
    blocks, none = sweeps.problem.blocks, np.zeros(0)
    rows = np.zeros((0, blocks.shape[1]), precision(blocks, lam, size))
    prior = Prior(lam, np.zeros(1, int), rows, rows, none, none, np.zeros((0, 2)))
    at = Point(prior.mean(), np.append(prior.mean(), -1))  # -B v = r - X w
    return sweeps.run(prior, at, 0 * sweeps.targets, serial=True)[0].along[:-1]


def subset(sweeps: Sweeps, lam: float, sketch: Sketch, monitor: Monitor) -> Array:
    """w, at one pass a sweep. Each sweep bounds the error of the w that it began from."""
    problem, size = sweeps.problem, sketch.size
    blocks, negligible = problem.blocks, lam <= NEGLIGIBLE * size.trace
    rows, columns = blocks.shape
    if rows > columns and negligible:
        raise ConvergenceError(
            f"'subset' cannot converge at lambda = {lam:g} with more rows than columns "
            f"({rows:,} x {columns:,}): no vector fits every subset. "
            "Use a larger lambda, or the method 'direct' or 'cg'."
        )
    if precision(blocks, lam, size) != blocks.dtype:
        sketch = Sketch(problem, np.float64)
    prior = Prior(lam, sketch.edges, sketch.guesses, *sketch.directions())
    dtype = precision(blocks, lam, size, doubtful=monitor.tol < FLOAT32_TOLERANCE)
    sent = replace(prior, rows=prior.rows.astype(dtype, copy=False))

    vector, weights = prior.mean(), monitor.resume("subset", lam, size)
    if weights is None:
        weights = np.zeros(rows)
    else:
        vector += prior.moves(blocks.run(Pass(_pull), np.c_[sweeps.targets, weights])[0])[0]

    moves: deque[Move] = deque(maxlen=REMEMBERED_SWEEPS)
    least_seen = size.trace
    while True:
        at = Point(vector, prior.seen(vector))
        move, misfits, pull, misfit_pull = sweeps.run(sent, at, weights)
        if move.by.any():
            least_seen = min(least_seen, move.pull @ move.along / (move.by @ move.by))

        # w* = w + A^-1 g, for A = X'X + lambda I. Rounding aside, g = R' misfits.
        answer, after = vector, vector + prior.moves(move.pull)[0]
        error = np.sqrt(misfits @ misfits / least_eigenvalue(lam, size, least_seen)) / 2
        if not negligible:
            gradient = pull - lam * vector
            drift = gradient - prior.rest(misfit_pull)
            repair, half_step = prior.solve(drift), prior.solve(gradient) / 2
            radius = np.sqrt(abs(gradient @ half_step) / lam / 2)  # since 0 <= A^-1 <= P^-1
            if radius < error:
                answer, error = vector + half_step, radius
            error, after = error + np.sqrt(abs(drift @ repair) / lam), after + repair
        error = problem.relative(error, answer)
        if error <= monitor.tol:
            monitor.errors.append(error)
            return answer
        if len(monitor.errors) > 1 and error >= monitor.errors[-2]:  # rounding may hold it back
            sent = prior

        moves.append(move)
        by, pulls, along = map(np.array, zip(*moves, strict=True))
        slopes = pulls @ prior.seen(after - vector) + by @ (lam * move.by - misfits)
        shares = best_shares(pulls @ along.T + lam * by @ by.T, slopes)
        vector = after + prior.moves(shares @ pulls)[0]
        shares[-1] += 1
        moves[-1] = Move(shares @ by, shares @ pulls, shares @ along)
        weights = weights + moves[-1].by
        monitor.step("subset", blocks.passes, error, weights)


def _pull(rows: Array, targets_and_weights: Array) -> Terms:
    return (joined_sum(rows, *targets_and_weights.T),)
