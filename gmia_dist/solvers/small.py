"""Many small problems at once, in memory."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gmia_dist.solvers.blocks import ArrayBlocks, cut, float_type, own_threads
from gmia_dist.solvers.direct import direct
from gmia_dist.solvers.lambdas import Lambda, parse_lambda
from gmia_dist.solvers.positive import lanczos
from gmia_dist.solvers.problem import NEGLIGIBLE, Problem, survey
from gmia_dist.solvers.solution import Array, Solution

BATCH_BYTES = 4 * 2**20
FLOAT32_CONDITION = 500  # trace over lambda, up to which a float32 Gram matrix gives 5 digits
WEAK_MEAN = 1e-2  # |X'1|^2 over the trace, under which the rows may be cancelling; 1 for noise
LANCZOS_SIDE = 80  # from here, the Lanczos process is faster than an eigendecomposition
LANCZOS_STEPS = 40


def solve_many(problems: Sequence[Array], lam: float | str) -> list[Solution]:
    """Solve each (N, D) matrix or (..., N, D) stack. One with no solution gives a zero vector.

    No answer depends on the other problems, down to its last bit.
    """
    rule = parse_lambda(lam)
    alike = defaultdict(list)
    for number, problem in enumerate(problems):
        alike[problem.shape, problem.dtype].append(number)
    solutions: dict[int, Solution] = {}
    for numbers in alike.values():
        for span in cut(len(numbers), _batch_size(problems[numbers[0]])):
            batch = [problems[number] for number in numbers[span]]
            solved = solve_stack(np.stack(batch) if len(batch) > 1 else batch[0][None], rule)
            each = map(Solution, solved.vector, solved.lam)
            solutions.update(zip(numbers[span], each, strict=True))
    return [solutions[number] for number in range(len(problems))]


def solve_stack(stack: Array, rule: Lambda, threaded: bool = False) -> Solution:
    """Solve an (N, D) matrix or a (..., N, D) stack, in batches that stay in cache."""
    *lead, rows, columns = stack.shape
    vectors = np.zeros((*lead, columns), float_type(stack.dtype))
    lams = np.zeros(lead)
    if stack.size:
        flat = stack.reshape(-1, rows, columns)
        flat_vectors, flat_lams = vectors.reshape(-1, columns), lams.reshape(-1)

        def solve(span: slice) -> None:
            batch = np.ascontiguousarray(flat[span], vectors.dtype)
            _solve_batch(batch, rule, flat_vectors[span], flat_lams[span])

        spans = cut(len(flat), _batch_size(flat[0]))
        if threaded and len(spans) > 1:
            with own_threads() as threads, ThreadPoolExecutor(threads) as pool:
                list(pool.map(solve, spans))
        else:
            for span in spans:
                solve(span)
    return Solution(vectors, lams[()])


def _batch_size(problem: Array) -> int:
    return max(1, BATCH_BYTES // max(problem.nbytes, 1))


def _solve_batch(batch: Array, rule: Lambda, vectors: Array, lams: Array) -> None:
    """Fill in `vectors` and `lams`: together what is well conditioned, and the rest one by one."""
    solved = np.zeros(len(batch), dtype=bool)
    if rule.rule != "positive":
        cells = batch.reshape(len(batch), -1)
        with np.errstate(over="ignore", invalid="ignore"):
            traces = np.vecdot(cells, cells).astype(np.float64)
            lams[:] = rule.absolute(traces / batch.shape[1])
        usable = (traces > np.finfo(batch.dtype).tiny ** 0.5) & (traces < np.inf)
        narrow = usable & (traces <= FLOAT32_CONDITION * lams)
        wide = usable & ~narrow & (lams > NEGLIGIBLE * traces)
        for chosen, dtype in (narrow, batch.dtype), (wide, np.float64):
            if chosen.any():
                at = slice(None) if chosen.all() else chosen
                vectors[at], pull = _closed_form(batch[at].astype(dtype, copy=False), lams[at])
                solved[at] = pull > WEAK_MEAN * traces[at]
    for number in np.flatnonzero(~solved):
        vectors[number], lams[number] = _solve_one(batch[number], rule)


def _closed_form(batch: Array, lams: Array) -> tuple[Array, Array]:
    """Each w, and |X'1|^2."""
    count, rows, columns = batch.shape
    if rows > columns or lams[0] == np.inf:
        totals = batch.sum(axis=1, dtype=np.float64)
        if lams[0] == np.inf:
            return totals / rows, np.vecdot(totals, totals)
        return _solve_shifted(batch.mT @ batch, lams, totals), np.vecdot(totals, totals)
    grams = batch @ batch.mT
    pull = grams.sum(axis=(1, 2))
    weights = _solve_shifted(grams, lams, np.ones((count, rows))).astype(batch.dtype)
    return (weights[:, None] @ batch)[:, 0], pull


def _solve_shifted(grams: Array, lams: Array, right: Array) -> Array:
    grams = grams.astype(np.float64, copy=False)
    np.einsum("kii->ki", grams)[:] += lams[:, None]
    return np.linalg.solve(grams, right[..., None])[..., 0]


def _solve_one(matrix: Array, rule: Lambda) -> tuple[Array, float]:
    problem = Problem(ArrayBlocks(matrix))
    if rule.value == np.inf:
        size = survey(problem)
        return size.total / len(matrix) * (not size.is_degenerate(problem)), np.inf
    if rule.rule == "positive" and min(matrix.shape) >= LANCZOS_SIDE:
        size = survey(problem)
        if size.total @ size.total > WEAK_MEAN * size.trace:
            found = lanczos(problem.blocks, size, LANCZOS_STEPS, matrix.dtype)
            if found is not None:
                return found
    return direct(problem, rule)
