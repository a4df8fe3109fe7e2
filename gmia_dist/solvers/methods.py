"""One problem over blocks, by the method of that name."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from gmia_dist.errors import ConvergenceError
from gmia_dist.solvers.blocks import Blocks, Pass, PerRow, Terms
from gmia_dist.solvers.cg import cg
from gmia_dist.solvers.direct import direct
from gmia_dist.solvers.lambdas import Lambda
from gmia_dist.solvers.monitor import Monitor
from gmia_dist.solvers.positive import lanczos
from gmia_dist.solvers.problem import Problem, Survey, survey
from gmia_dist.solvers.sketch import Sketch
from gmia_dist.solvers.solution import Array, Solution
from gmia_dist.solvers.subset import literal, subset
from gmia_dist.solvers.sweeps import Sweeps

METHODS = ("direct", "cg", "subset", "literal")
LANCZOS_STEPS = 100


def solve_blocks(
    blocks: Blocks,
    rule: Lambda,
    method: str,
    monitor: Monitor,
    subsets: tuple[int, int],
    targets: PerRow,
    prior_mean: Array | None,
    guesses: Sequence[Array],
) -> Solution:
    """w = mu + X'(XX' + lambda I)^-1 (targets - X mu). With no solution, w is zero.

    `subsets` are their rows and their seed.
    """
    problem = Problem(blocks, targets, guesses=guesses)
    if prior_mean is not None:
        (misfits,) = blocks.run(Pass(partial(_misfit, prior_mean)), targets)
        problem = Problem(blocks, np.concatenate(misfits), prior_mean, guesses)

    if method == "direct" and rule.value < np.inf:
        vector, lam = direct(problem, rule)
    else:
        sketch = Sketch(problem, blocks.dtype) if method == "subset" else None
        size = sketch.size if sketch else survey(problem)
        lam = rule.absolute(size.trace / blocks.shape[0])
        if size.is_degenerate(problem) or (lam == np.inf and prior_mean is not None):
            vector = np.zeros(blocks.shape[1])
        elif lam == np.inf:
            vector = size.total / blocks.shape[0]
        elif size.trace < np.finfo(blocks.dtype).tiny ** 0.5:
            raise ConvergenceError(
                f"'{method}' cannot square numbers this small. Scale them up, or use 'direct'."
            )
        else:
            if rule.rule == "positive":
                lam = _positive_lambda(blocks, size)
            if method == "cg":
                vector = cg(problem, lam, size, monitor)
            elif sketch:
                vector = subset(Sweeps(problem, *subsets), lam, sketch, monitor)
            else:
                vector = literal(Sweeps(problem, *subsets), lam, size)
    vector = (vector + problem.offset).astype(blocks.dtype)
    return Solution(vector, lam, method, blocks.passes, tuple(monitor.errors), method != "literal")


def _positive_lambda(blocks: Blocks, size: Survey) -> float:
    found = lanczos(blocks, size, LANCZOS_STEPS, np.dtype(np.float64))
    if found is None:
        raise ConvergenceError(
            "the weights are positive down to a lambda too small to find by iteration. "
            "Give lambda as a number, or use the method 'direct'."
        )
    return found[1]


def _misfit(vector: Array, rows: Array, targets: PerRow) -> Terms:
    return ([targets - rows @ vector],)
