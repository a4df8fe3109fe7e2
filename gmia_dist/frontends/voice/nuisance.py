"""Damping the directions along which one speaker's recordings differ."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.frontends.base import Floats, unit_rows


class Nuisance(NamedTuple):
    """Whitening by a shrunk within-speaker covariance: I - B^T B, after centring."""

    centre: Floats  # (D,)
    basis: Floats  # B, (rank, D), with orthogonal rows shorter than 1

    @classmethod
    def learn(
        cls, vectors: Floats, labels: NDArray[np.intp], shrinkage: float, rank: int
    ) -> tuple["Nuisance", Floats]:
        """Learn from samples of speakers 0, 1, 2, ..., and return each one's mean too.

        The covariance is cut to `rank`, plus `shrinkage` times its mean non-zero eigenvalue.
        """
        members = (labels == np.arange(labels.max() + 1)[:, None]).astype(np.float32)
        means = members @ vectors / members.sum(axis=1, keepdims=True)
        deviations = vectors - means[labels]
        freedom = min(len(vectors) - len(means), vectors.shape[1])
        ridge = shrinkage * np.vdot(deviations, deviations) / max(freedom, 1)
        if len(vectors) <= vectors.shape[1]:
            values, rotation = np.linalg.eigh(deviations @ deviations.T)
        else:
            values, rotation = np.linalg.eigh(deviations.T @ deviations)
        kept = np.flatnonzero(values > 1e-3 * ridge)[::-1][:rank]
        directions = rotation[:, kept].T
        if len(vectors) <= vectors.shape[1]:
            directions = unit_rows(directions @ deviations)
        damping = 1 - (1 + values[kept] / ridge) ** -0.5
        return cls(means.mean(axis=0), np.sqrt(damping)[:, None] * directions), means

    def whiten(self, rows: Floats) -> Floats:
        centred = rows - self.centre
        centred -= (centred @ self.basis.T) @ self.basis
        return centred
