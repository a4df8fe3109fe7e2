"""The back ends that toolkits ship with a network: cosine, AS-norm and PLDA.

They see the embeddings of the recordings as they were made, and no channel copies.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import eigh

from gmia_dist.baselines.base import Baseline
from gmia_dist.baselines.samples import Embeddings
from gmia_dist.errors import InputError
from gmia_dist.scoring.cohort import MIN_COHORT, cohort_statistics, normalise
from gmia_dist.scoring.method import (
    Background,
    Floats,
    Group,
    Model,
    Templates,
    originals_of,
    unit_rows,
)

COHORT = 2000  # the most labels in AS-norm's cohort
CLOSEST = 300  # of them that normalise a score, but no more than half


class Cosine(Baseline, frozen=True, kw_only=True):
    """The cosine between means of unit embeddings. It learns nothing."""

    samples: Embeddings

    def learn(self, background: Background) -> Model:
        return {}

    def references(self, groups: Sequence[Group], model: Model) -> Floats:
        return unit_rows(np.stack([self._embeddings(group).mean(axis=0) for group in groups]))

    def probes(self, groups: Sequence[Group], model: Model) -> Floats:
        return self.references(groups, model)

    def score(self, probes: Floats, signatures: Floats, norms: Floats, model: Model) -> Floats:
        return probes @ signatures.T

    def _embeddings(self, group: Group) -> Floats:
        return self.samples.of([originals_of(group)], {})[0]


class AsNorm(Cosine, frozen=True, kw_only=True):
    """Cosines, normalised on both sides by those with the closest members of a cohort."""

    def learn(self, background: Background) -> Model:
        if len(background.groups) <= MIN_COHORT:
            raise InputError(f"needs {MIN_COHORT + 1} labels to learn from")
        return {"cohort": self.references(background.groups[:COHORT], {})}

    def enroll(self, groups: Sequence[Group], model: Model) -> Templates:
        plain = super().enroll(groups, model)
        return plain._replace(norms=self._norms(plain.signature, model))

    def probes(self, groups: Sequence[Group], model: Model) -> Floats:
        means = self.references(groups, model)
        return np.hstack([self._norms(means, model), means])

    def score(self, probes: Floats, signatures: Floats, norms: Floats, model: Model) -> Floats:
        return normalise(probes[:, 2:] @ signatures.T, probes[:, :2], norms)

    def _norms(self, means: Floats, model: Model) -> Floats:
        closest = min(CLOSEST, max(MIN_COHORT, len(model["cohort"]) // 2))
        # The very closest is left out, for the cohort may hold the same person.
        return cohort_statistics(means @ model["cohort"].T, closest, skipped=1)


class Plda(Cosine, frozen=True, kw_only=True):
    """Two-covariance PLDA. A score is a log-likelihood ratio: a quadratic in the probe."""

    def learn(self, background: Background) -> Model:
        if (width := self.samples.width) > 2048:
            raise InputError(f"takes embeddings of up to 2,048 values, not {width:,}")
        labels = [self._embeddings(group).astype(np.float64) for group in background.groups]
        if len(labels) < 2 or not any(np.ptp(rows, axis=0).any() for rows in labels):
            raise InputError("needs two labels to learn from, one of them with several segments")
        means = np.stack([rows.mean(axis=0) for rows in labels])
        residuals = np.concatenate([rows - mean for rows, mean in zip(labels, means, strict=True)])
        centre = means.mean(axis=0)
        within = _covariance(residuals, len(residuals) - len(labels))
        # Along these axes a label's rows have variance 1, and labels have these variances.
        between, axes = eigh(_covariance(means - centre, len(labels) - 1), within)
        return {"centre": centre, "axes": axes, "between": between}

    def references(self, groups: Sequence[Group], model: Model) -> Floats:
        """The coefficients of x^2, x and 1 in log p(x | the label's rows) - log p(x)."""
        between, labels = model["between"], [self._projected(group, model) for group in groups]
        unsure = between / (1 + between * np.array([[len(rows)] for rows in labels]))
        means, variances = unsure * [rows.sum(axis=0) for rows in labels], 1 + unsure
        constants = (np.log((1 + between) / variances) - means**2 / variances).sum(axis=1) / 2
        squares = (1 / (1 + between) - 1 / variances) / 2
        return np.hstack([squares, means / variances, constants[:, None]], dtype=np.float32)

    def probes(self, groups: Sequence[Group], model: Model) -> Floats:
        x = np.stack([self._projected(group, model).mean(axis=0) for group in groups])
        return np.hstack([x * x, x, np.ones((len(x), 1))], dtype=np.float32)

    def _projected(self, group: Group, model: Model) -> Floats:
        return (self._embeddings(group) - model["centre"]) @ model["axes"]


def _covariance(deviations: np.ndarray, freedom: int) -> np.ndarray:
    """Drawn towards a sphere, which counts as one sample for each dimension."""
    scatter, width = deviations.T @ deviations, deviations.shape[1]
    return (scatter + np.trace(scatter) / freedom * np.eye(width)) / (freedom + width)
