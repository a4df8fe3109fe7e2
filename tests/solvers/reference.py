"""Data for the solvers' tests, and answers that owe nothing to the solvers."""

import numpy as np


def spectra_like(rows, columns, dtype=np.float64, seed=0):
    """Unit rows with a common part, a power law of directions, and noise, as log spectra have."""
    random = np.random.default_rng(seed)
    rank = min(rows, columns, 300)
    loads = (
        random.standard_normal((rows, rank), np.float32) / np.arange(2, rank + 2, dtype="f4") ** 0.7
    )
    loads[:, 0] += 1.5
    X = random.standard_normal((rows, columns), np.float32)
    X *= 0.7
    X += loads @ random.standard_normal((rank, columns), np.float32)
    X = X.astype(dtype, copy=False)
    X /= np.sqrt(np.vecdot(X, X))[:, None]
    return X


def closed_form(X, lam):
    """GMIA(lambda) as the least-squares solution of [X; sqrt(lambda) I] w = [1; 0], by SVD."""
    left, singular, right = np.linalg.svd(np.asarray(X, np.float64), full_matrices=False)
    kept = singular > 1e-12 * singular[0]
    return (left.sum(axis=0) * singular)[kept] / (singular[kept] ** 2 + lam) @ right[kept]


def weights(X, lam):
    X = np.asarray(X, np.float64)
    return np.linalg.solve(X @ X.T + lam * np.eye(len(X)), np.ones(len(X)))


def distance(a, b):
    """Between the two directions."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    return np.linalg.norm(a / np.linalg.norm(a) - b / np.linalg.norm(b))
