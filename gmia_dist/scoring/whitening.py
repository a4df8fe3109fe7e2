"""Within-class covariance normalisation at low rank, of one problem or of each of a stack."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.scoring.evidence import Whiten
from gmia_dist.scoring.method import Floats, unit_rows

POWER_STEPS = 2


class Whitening(NamedTuple):
    """Centres rows, and multiplies them by I - B'B: the inverse root of a shrunk covariance."""

    centre: Floats  # (..., 1, D)
    basis: Floats  # B, (..., rank, D), with orthogonal rows shorter than 1

    @classmethod
    def learn(cls, rows: Floats, labels: NDArray[np.intp], how: Whiten) -> "Whitening":
        """Learn from (..., n, D) samples of the labels 0, 1, 2, ..."""
        means = label_means(rows, labels)
        count, width = means.shape[-2:]
        centre = means.sum(axis=-2, keepdims=True) / np.float32(count + _prior(means, how))
        residuals = rows - means[..., labels, :]
        freedom = max(1, min(len(labels) - count, width))
        if how.between:
            apart = means - centre
            gain = how.between * _energy(residuals) / (_energy(apart) + np.float32(1e-30))
            residuals = np.concatenate([residuals, np.sqrt(gain)[..., None] * apart], axis=-2)
        # Subspace iteration costs a fraction of an SVD, and has no ties to break at its last rank.
        size = (
            residuals.shape[-2],
            min(max(1, how.rank), freedom + count * bool(how.between), width),
        )
        mixes = np.random.default_rng(0).standard_normal(size, dtype=np.float32)
        for _ in range(POWER_STEPS):
            basis = _orthonormal(residuals.mT @ mixes)
            mixes = residuals @ basis
        variances, turn = np.linalg.eigh(mixes.mT @ mixes)
        ridge = how.shrinkage * _energy(residuals) / freedom + np.float32(1e-9)
        removed = (1 - 1 / np.sqrt(1 + np.maximum(variances, 0) / ridge)) * (how.rank > 0)
        return cls(centre, np.sqrt(removed)[..., None] * (basis @ turn).mT)

    def apply(self, rows: Floats) -> Floats:
        centred = rows - self.centre
        centred -= centred @ self.basis.mT @ self.basis
        return centred

    def restore(self, whitened: Floats) -> Floats:
        """The rows of length about 1 that `apply` takes to these directions."""
        kept = 1 - np.vecdot(self.basis, self.basis)[..., None, :]
        own = unit_rows(whitened + whitened @ self.basis.mT / kept @ self.basis)
        return self.centre + np.sqrt(1 - np.vecdot(self.centre, self.centre))[..., None] * own


def label_means(rows: Floats, labels: NDArray[np.intp]) -> Floats:
    """The mean row of each of the labels 0, 1, 2, ..."""
    counts, ordered = np.bincount(labels), rows[..., np.argsort(labels, kind="stable"), :]
    sums = np.add.reduceat(ordered, np.cumsum(counts) - counts, axis=-2)
    means: Floats = np.divide(sums, counts[:, None].astype(np.float32))
    return means


def _prior(means: Floats, how: Whiten) -> float:
    if how.common == np.inf:
        return how.prior
    variance = means.var(axis=-2, ddof=1).sum()
    common = np.square(means.mean(axis=-2)).sum() - variance / means.shape[-2]  # without bias
    usual = how.common * variance
    return how.prior * usual / common if common > usual > 0 else how.prior


def _energy(rows: Floats) -> Floats:
    return np.vecdot(rows, rows).sum(axis=-1, keepdims=True)


def _orthonormal(columns: Floats) -> Floats:
    """Columns with the same span, by Cholesky. Those that add only rounding to it stay near 0."""
    wide = columns.astype(np.float64)
    gram = wide.mT @ wide
    diagonal = np.einsum("...ii->...i", gram)
    diagonal += 1e-9 * diagonal.mean(axis=-1, keepdims=True) + 1e-30
    return (wide @ np.linalg.inv(np.linalg.cholesky(gram)).mT).astype(np.float32)
