"""The paper's rule for speech: the smallest lambda that makes all weights positive.

The weights are c = (XX' + lambda I)^-1 1, and lambda c = 1 - X w.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from gmia_dist.solvers.blocks import Blocks, Pass, PerRow, Terms
from gmia_dist.solvers.problem import NEGLIGIBLE, Survey, projections, weighted_sum
from gmia_dist.solvers.solution import Array

GRIDS = tuple(np.linspace(0, 1, points) for points in (64, 24, 24))  # each within the last's step
MARGIN = 1e-4  # of lambda, added so that the least weight is above zero in spite of rounding
LANCZOS_TOLERANCE = 1e-6  # of w, relative
LANCZOS_CHECK_STEPS = 4
FLOAT32_CONDITION = 1e3  # the largest eigenvalue over lambda, up to which float32 finds lambda


def smallest_positive(least_weight: Callable[[Array], Array], trace: float, rows: int) -> float:
    """Search for lambda, given the least of lambda c for each of an array of lambdas."""
    # |x'w| <= |x| |X'1| / lambda <= trace sqrt(N) / lambda, so the upper end always serves.
    low, high = NEGLIGIBLE * trace, 2 * trace * rows**0.5
    for number, steps in enumerate(GRIDS):
        grid = low * (high / low) ** steps
        least = least_weight(grid)
        if number == 0 and least[0] > 0:
            return 0.0
        least[0], least[-1] = min(least[0], 0), max(least[-1], 1e-300)  # as known, but for rounding
        first = int(np.argmax(least > 0))
        low, high = grid[first - 1], grid[first]
    below, above = least[first - 1], least[first]
    return float(low + (high - low) * below / (below - above)) * (1 + MARGIN)


def lanczos(
    blocks: Blocks, size: Survey, max_steps: int, dtype: np.dtype[np.floating]
) -> tuple[Array, float] | None:
    """w and lambda with no Gram matrix, or None if lambda is too small to be found this way.

    The Krylov space of X'X + lambda I is the same for every lambda, so one run of the Lanczos
    process gives w(lambda) = V (T + lambda I)^-1 V'X'1 for all of them, at one pass a step.
    """
    start = float(np.linalg.norm(size.total))
    basis, images = [size.total / start], []  # the rows of V', and of (XV)'
    tridiagonal = np.zeros((max_steps + 1, max_steps + 1))
    for steps in range(1, max_steps + 1):
        product, image = blocks.run(Pass(partial(_products, basis[-1].astype(dtype)), dtype))
        images.append(np.concatenate(image))
        known = np.array(basis)
        tridiagonal[steps - 1, steps - 1] = product @ basis[-1]
        for _ in range(2):  # once leaves too much behind when most of the vector cancels
            product -= (known @ product) @ known
        tridiagonal[steps, steps - 1] = remainder = np.linalg.norm(product)
        exhausted = remainder <= np.finfo(float).eps * size.trace
        if exhausted or steps % LANCZOS_CHECK_STEPS == 0:
            values, vectors = np.linalg.eigh(tridiagonal[:steps, :steps])
            values, loads = np.maximum(values, 0), start * vectors[0]
            fits = (vectors * loads).T @ np.array(images)
            lam = smallest_positive(partial(_least, values, fits), size.trace, blocks.shape[0])
            floor = values[-1] / FLOAT32_CONDITION if dtype == np.float32 else 0
            if lam > floor:
                coordinates = vectors @ (loads / (values + lam))
                error = remainder * abs(coordinates[-1]) / lam
                if error <= LANCZOS_TOLERANCE * np.linalg.norm(coordinates):
                    return coordinates @ known, lam
        if exhausted:
            break
        basis.append(product / remainder)
    return None


def _products(vector: Array, rows: Array, _: PerRow) -> Terms:
    image = projections(rows, vector)
    return weighted_sum(rows, image), [image]


def _least(values: Array, fits: Array, grid: Array) -> Array:
    return 1 - ((1 / (grid[:, None] + values)) @ fits).max(axis=1)
