"""The closed form, through the Gram matrix of the smaller side, in float64.

N <= D:  w = X'(XX' + lambda I)^-1 r    (equation 16)
N >  D:  w = (X'X + lambda I)^-1 X'r    (equation 17)
"""

from functools import partial

import numpy as np

from gmia_dist.solvers.blocks import Blocks, Pass, PerRow, Terms
from gmia_dist.solvers.lambdas import Lambda
from gmia_dist.solvers.positive import smallest_positive
from gmia_dist.solvers.problem import NEGLIGIBLE, Problem, Survey, finite, weighted_sum
from gmia_dist.solvers.solution import Array

TILE_BYTES = 16 * 2**20  # of rows converted to float64 at once, unless the Gram matrix is larger
CHOLESKY_SIDE = 1500  # from here, Cholesky saves more time over LU than importing SciPy takes


def direct(problem: Problem, rule: Lambda) -> tuple[Array, float]:
    """w and lambda, in one pass if N > D and otherwise in two."""
    rows, columns = problem.blocks.shape
    return (_tall if rows > columns else _wide)(problem, rule)


def _tall(problem: Problem, rule: Lambda) -> tuple[Array, float]:
    blocks = problem.blocks
    gram, total = blocks.run(Pass(_gram, tile_rows=_tile_rows(blocks)), problem.targets)
    trace = finite(np.trace(gram))
    lam = rule.absolute(trace / blocks.shape[0])
    if Survey(trace, total).is_degenerate(problem):
        return np.zeros_like(total), lam
    if lam > NEGLIGIBLE * trace:
        return _solve_shifted(gram, lam, total), lam

    values, vectors = _spectrum(gram)
    loads = total @ vectors
    if rule.rule == "positive":

        def least_weight(grid: Array) -> Array:
            path = (loads / (grid[:, None] + values)) @ vectors.T
            return 1 - blocks.run(Pass(partial(_largest_fit, path), combine=_larger))[0]

        lam = smallest_positive(least_weight, trace, blocks.shape[0])
    if values[0] + lam > NEGLIGIBLE * trace:
        return vectors @ (loads / (values + lam)), lam

    triangle = _triangle(blocks, problem.targets)
    left, singular, right = _svd(triangle[:, :-1], blocks, lam)
    return (triangle[:, -1] @ left * singular / (singular**2 + lam)) @ right, lam


def _wide(problem: Problem, rule: Lambda) -> tuple[Array, float]:
    blocks = problem.blocks
    rows, columns = blocks.shape[0], blocks.transposed()
    targets = np.full(rows, problem.targets, np.float64)
    gram, _ = columns.run(Pass(_gram, tile_rows=_tile_rows(columns)))
    trace = finite(np.trace(gram))
    lam = rule.absolute(trace / rows)
    if trace == 0:
        weights = targets
    elif lam > NEGLIGIBLE * trace:
        weights = _solve_shifted(gram, lam, targets)
    else:
        values, vectors = _spectrum(gram)
        loads = targets @ vectors
        if rule.rule == "positive":

            def least_weight(grid: Array) -> Array:
                return grid * ((loads / (grid[:, None] + values)) @ vectors.T).min(axis=1)

            lam = smallest_positive(least_weight, trace, rows)
        if values[0] + lam > NEGLIGIBLE * trace:
            weights = vectors @ (loads / (values + lam))
        else:
            _, singular, right = _svd(_triangle(columns, 0.0)[:, :-1], blocks, lam)
            weights = (right @ targets / (singular**2 + lam)) @ right

    (parts,) = columns.run(Pass(partial(_weighted_sums, np.stack([weights, targets]))))
    vector, total = np.concatenate(parts, axis=1)
    blocks.passes += columns.passes
    return (np.zeros_like(vector) if Survey(trace, total).is_degenerate(problem) else vector), lam


def _tile_rows(blocks: Blocks) -> int:
    side = blocks.shape[1]
    return max(TILE_BYTES // (8 * side), side)


def _solve_shifted(gram: Array, lam: float, right: Array) -> Array:
    gram = np.require(gram, requirements="W")
    gram[np.diag_indices_from(gram)] += lam
    if len(gram) < CHOLESKY_SIDE:
        return np.linalg.solve(gram, right)
    from scipy.linalg import cho_factor, cho_solve

    return cho_solve(cho_factor(gram.T, overwrite_a=True, check_finite=False), right)


def _spectrum(gram: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(gram)
    return np.maximum(values, 0), vectors


def triangular_factor(rows: Array, last_column: PerRow) -> Array:
    """R of the QR factors of [X, last_column]. Unlike X'X, it keeps the condition number of X."""
    joined = np.column_stack([rows, np.full(len(rows), last_column)])
    return np.asarray(np.linalg.qr(joined, mode="r"))


def _triangle(blocks: Blocks, last_column: PerRow) -> Array:
    return blocks.run(Pass(_qr, tile_rows=_tile_rows(blocks), combine=_merge_qr), last_column)[0]


def _svd(triangle: Array, blocks: Blocks, lam: float) -> tuple[Array, Array, Array]:
    """The singular triplets that stand above rounding: ours and, at lambda = 0, the data's."""
    left, singular, right = np.linalg.svd(triangle, full_matrices=False)
    noise = np.finfo(float).eps * max(blocks.shape) * singular[0]
    if lam == 0:
        spread = sum(side**-0.5 for side in blocks.shape)  # spectral over Frobenius norm, of noise
        noise = max(noise, np.finfo(blocks.dtype).eps * np.linalg.norm(singular) * spread)
    kept = singular > noise
    return left[:, kept], singular[kept], right[kept]


@np.errstate(over="ignore", invalid="ignore")
def _gram(rows: Array, targets: PerRow) -> Terms:
    return rows.T @ rows, weighted_sum(rows, targets)


def _weighted_sums(weights: Array, columns: Array, _: PerRow) -> Terms:
    return ([weights @ columns.T],)


def _largest_fit(path: Array, rows: Array, _: PerRow) -> Terms:
    return ((path @ rows.T).max(axis=1),)


def _larger(left: Terms, right: Terms) -> Terms:
    return (np.maximum(left[0], right[0]),)


def _qr(rows: Array, last_column: PerRow) -> Terms:
    return (triangular_factor(rows, last_column),)


def _merge_qr(left: Terms, right: Terms) -> Terms:
    return (np.linalg.qr(np.vstack([left[0], right[0]]), mode="r"),)
