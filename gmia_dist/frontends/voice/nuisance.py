"""Damping the directions along which one speaker's recordings differ."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.frontends.base import Floats

RANK = 256  # the most directions that are damped


class Nuisance(NamedTuple):
    """Whitening by a shrunk within-speaker covariance: I - B^T B, after centring."""

    centre: Floats  # (D,)
    basis: Floats  # B, (rank, D), with orthogonal rows shorter than 1

    @classmethod
    def learn(cls, vectors: Floats, labels: NDArray[np.intp], shrinkage: float) -> "Nuisance":
        """Learn from a vector for each recording.

        The covariance is shrunk by adding `shrinkage` times its mean non-zero eigenvalue.
        """
        members = (labels == np.unique(labels)[:, None]).astype(np.float32)
        means = members @ vectors / members.sum(axis=1, keepdims=True)
        deviations = vectors - members.T @ means
        values, rotation = np.linalg.eigh(deviations @ deviations.T)
        freedom = len(vectors) - len(means)
        ridge = shrinkage * values.sum() / max(freedom, 1)
        kept = np.flatnonzero(values > 1e-3 * ridge)[::-1][: min(RANK, freedom)]
        damping = 1 - (1 + values[kept] / ridge) ** -0.5
        basis = (rotation[:, kept] * np.sqrt(damping / values[kept])).T @ deviations
        return cls(means.mean(axis=0), basis)

    def whiten(self, rows: Floats) -> Floats:
        centred = rows - self.centre
        centred -= (centred @ self.basis.T) @ self.basis
        return centred
