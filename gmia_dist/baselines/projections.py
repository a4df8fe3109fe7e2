"""Baselines that project samples on a learned subspace, and compare them there by cosine."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gmia_dist.baselines.base import Baseline
from gmia_dist.baselines.samples import Segments
from gmia_dist.baselines.subspaces import Subspace, discriminability, ica, lda, pca
from gmia_dist.errors import InputError, import_extra
from gmia_dist.scoring.method import Background, Floats, Group, Model, unit_rows

Labels = NDArray[np.intp]

COMPONENTS = 200  # of PCA and of kernel PCA
INNER_COMPONENTS = 300  # of the PCA that comes before LDA or a kernel
SHRINKAGE = 0.05  # of LDA's covariances
CANDIDATES = 100  # components that are ranked; at most one for every two samples
KEPT_SHARE = 0.95  # of the candidates' summed discriminability
LANDMARKS = 1000  # samples that span the kernel's space. With no more, kernel PCA is exact
ROWS_AT_ONCE = 2048


class Projection(Baseline, frozen=True, kw_only=True):
    """A label is the mean of its projected samples, or with `exemplars` its nearest one."""

    samples: Segments
    exemplars: int = 1

    def subspace(self, rows: Floats, labels: Labels) -> Subspace:
        raise NotImplementedError

    def fit_rows(self, rows: Floats, labels: Labels) -> Model:
        return self.subspace(rows, labels)._asdict()

    def project(self, rows: Floats, model: Model) -> Floats:
        return Subspace(model["mean"], model["axes"]).project(rows)

    def fit(self, background: Background) -> Model:
        model = self.samples.learn(background)
        samples = self.samples.of(background.groups, model)
        labels = np.repeat(np.arange(len(samples)), list(map(len, samples)))
        return model | self.fit_rows(np.concatenate(samples), labels)

    def references(self, groups: Sequence[Group], model: Model) -> Floats:
        """A label's samples are shared among its exemplars, and repeat if they are too few."""
        references = []
        for rows in self._projected(groups, model):
            shares = np.array_split(rows, min(len(rows), self.exemplars))
            means = unit_rows(np.stack([share.mean(axis=0) for share in shares]))
            references.append(np.resize(means, self.exemplars * rows.shape[1]))
        return np.stack(references)

    def queries(self, groups: Sequence[Group], model: Model) -> Floats:
        return unit_rows(np.stack([rows.mean(axis=0) for rows in self._projected(groups, model)]))

    def similarity(self, queries: Floats, references: Floats) -> Floats:
        first, *others = np.split(references, self.exemplars, axis=1)
        best = queries @ first.T
        for exemplar in others:
            np.maximum(best, queries @ exemplar.T, out=best)
        return best

    def _projected(self, groups: Sequence[Group], model: Model) -> list[Floats]:
        samples = self.samples.of(groups, model)
        ends = np.cumsum(list(map(len, samples)))
        rows = np.concatenate(samples)
        blocks = np.array_split(rows, -(-len(rows) // ROWS_AT_ONCE))
        return np.split(np.concatenate([self.project(each, model) for each in blocks]), ends[:-1])


class Pca(Projection, frozen=True, kw_only=True):
    """Eigenfaces. The first few components of faces hold mostly lighting, and may be dropped."""

    dropped: int = 0

    def subspace(self, rows: Floats, labels: Labels) -> Subspace:
        principal = pca(rows, COMPONENTS + self.dropped)
        if len(principal.axes) <= self.dropped:
            raise InputError(f"needs samples that span more than {self.dropped} dimensions")
        return principal.take(slice(self.dropped, None))


class RankedPca(Projection, frozen=True, kw_only=True):
    """The whitened principal components that best tell the labels apart."""

    def subspace(self, rows: Floats, labels: Labels) -> Subspace:
        return _most_telling(pca(rows, _candidates(rows), whiten=True), rows, labels)


class Ica(Projection, frozen=True, kw_only=True):
    """The independent components that best tell the labels apart."""

    def subspace(self, rows: Floats, labels: Labels) -> Subspace:
        return _most_telling(ica(rows, _candidates(rows)), rows, labels)


class Lda(Projection, frozen=True, kw_only=True):
    """Fisherfaces, with shrinkage."""

    def subspace(self, rows: Floats, labels: Labels) -> Subspace:
        return lda(rows, labels, INNER_COMPONENTS, shrinkage=SHRINKAGE)


class KernelPca(Projection, frozen=True, kw_only=True):
    """PCA under a Gaussian kernel as wide as the samples' spread, by Nystroem's method."""

    def fit_rows(self, rows: Floats, labels: Labels) -> Model:
        inner = pca(rows, INNER_COMPONENTS)
        inner = Subspace(inner.mean, inner.axes / _spread(inner.project(rows)))
        points = inner.project(rows)
        kernel = import_extra("sklearn.kernel_approximation", "sklearn").Nystroem(
            gamma=0.5, n_components=min(LANDMARKS, len(rows)), random_state=0
        )
        kernel.fit(points.astype(np.float64))  # its matrix is near singular
        landmarks = kernel.components_.astype(np.float32)
        similarities = _gaussian(points, landmarks)
        outer = pca(similarities @ kernel.normalization_.T.astype(np.float32), COMPONENTS)
        return inner._asdict() | {
            "landmarks": landmarks,
            "kernel_mean": similarities.mean(axis=0),
            "kernel_axes": (outer.axes @ kernel.normalization_).astype(np.float32),
        }

    def project(self, rows: Floats, model: Model) -> Floats:
        similarities = _gaussian(super().project(rows, model), model["landmarks"])
        return Subspace(model["kernel_mean"], model["kernel_axes"]).project(similarities)


def _spread(centred: Floats) -> float:
    """The root mean square distance between two samples."""
    return float(2 * np.vecdot(centred, centred).mean()) ** 0.5


def _gaussian(points: Floats, landmarks: Floats) -> Floats:
    pairwise = import_extra("sklearn.metrics.pairwise", "sklearn")
    return np.asarray(pairwise.rbf_kernel(points, landmarks, gamma=0.5), np.float32)


def _candidates(rows: Floats) -> int:
    return min(CANDIDATES, max(2, len(rows) // 2))


def _most_telling(subspace: Subspace, rows: Floats, labels: Labels) -> Subspace:
    """The best-ranked components that make up `KEPT_SHARE`. All, if labels give no ranking."""
    ranked = subspace.ranked(rows, labels)
    totals = np.cumsum(discriminability(ranked.project(rows), labels))
    if labels.min() == labels.max() or not 0 < totals[-1] < np.inf:
        return subspace
    kept = int(np.searchsorted(totals, KEPT_SHARE * totals[-1])) + 1
    return ranked.take(slice(max(kept, len(np.unique(labels)))))  # a label may need its own
