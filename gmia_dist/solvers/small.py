"""Problems whose Gram matrix fits in memory, solved in closed form."""

from collections.abc import Sequence

import numpy as np

from gmia_dist.solvers.lambdas import Lambda, parse_lambda
from gmia_dist.solvers.solution import Array, Solution


def solve_many(problems: Sequence[Array], lam: float | str) -> list[Solution]:
    """Solve each (N, D) matrix or (..., N, D) stack. One with no solution gives a zero vector."""
    rule = parse_lambda(lam)
    solutions = []
    for rows in problems:
        lead = rows.shape[:-2]
        solved = [_solve(rows[at].astype(np.float64), rule) for at in np.ndindex(lead)]
        vector = np.array([w for w, _ in solved], dtype=rows.dtype).reshape(*lead, -1)
        solutions.append(Solution(vector, np.array([v for _, v in solved]).reshape(lead)[()]))
    return solutions


def _solve(rows: Array, rule: Lambda) -> tuple[Array, float]:
    n, d = rows.shape
    square = np.vdot(rows, rows)
    lam = float(rule.absolute(square / max(n, 1)))
    if not np.linalg.norm(rows.sum(axis=0)) > 1e-6 * np.sqrt(square):
        return np.zeros(d), lam
    if lam == np.inf:
        return rows.mean(axis=0), lam
    if rule.rule == "positive":
        values, basis = np.linalg.eigh(rows @ rows.T)
        low, high = 1e-9 * square, np.sqrt(n) * square * 2
        for _ in range(4):
            grid = np.geomspace(low, high, 33)
            weights = basis @ (basis.sum(axis=0)[:, None] / (values[:, None] + grid))
            last = max(np.flatnonzero(weights.min(axis=0) <= 0), default=0)
            low, high = grid[last], grid[last + 1]
        lam = high
    gram = rows @ rows.T if n <= d else rows.T @ rows
    gram += lam * np.eye(len(gram))
    right = np.ones(n) if n <= d else rows.sum(axis=0)
    solved = (
        np.linalg.solve(gram, right) if lam > 1e-10 * square else np.linalg.lstsq(gram, right)[0]
    )
    return (solved @ rows if n <= d else solved), lam
