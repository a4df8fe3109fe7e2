"""PCA, LDA and ICA of a matrix with one sample a row, and the ranking of their components."""

import logging
import warnings
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gmia_dist.errors import InputError, import_extra
from gmia_dist.solvers.solution import Array

logger = logging.getLogger("gmia_dist")


CONTRASTS = {"negentropy": "logcosh", "kurtosis": "cube"}  # FastICA's names for them
NEGLIGIBLE = 1e-4  # a component's spread, as a fraction of the first's, below which it is rounding
ICA_TOLERANCE = 1e-4  # 1 - |cosine| between a component and its next estimate
ICA_ITERATIONS = 200


class Subspace(NamedTuple):
    """An affine map from samples to components."""

    mean: Array  # (D,)
    axes: Array  # (components, D)

    def project(self, samples: ArrayLike) -> Array:
        """The (N, components) coordinates of (N, D) samples."""
        return (np.asarray(samples) - self.mean) @ self.axes.T

    def take(self, components: slice | Array) -> "Subspace":
        """The subspace of some of the components, in the order given."""
        return Subspace(self.mean, self.axes[components])

    def ranked(self, samples: ArrayLike, labels: ArrayLike) -> "Subspace":
        """The same components, with those that best tell the labels apart first."""
        ratios = discriminability(self.project(samples), labels)
        return self.take(np.argsort(-ratios, kind="stable"))


def discriminability(components: ArrayLike, labels: ArrayLike) -> NDArray[np.float64]:
    """Each column's variance between labels, over its variance within them.

    That is sum_j N_j (m_j - m)^2 / sum_j sum_i (x_ij - m_j)^2, for labels j with N_j samples and
    mean m_j. It is 0 for a constant column, and infinite for one that varies only between labels.
    """
    values = _matrix(components).astype(np.float64)
    values -= values.mean(axis=0)
    codes = _codes(labels, len(values))
    means = np.zeros((codes.max() + 1, values.shape[1]))
    np.add.at(means, codes, values)
    means /= np.bincount(codes)[:, None]
    between = np.square(means[codes]).sum(axis=0)
    within = np.square(values - means[codes]).sum(axis=0)
    return np.divide(between, within, out=np.where(between > 0, np.inf, 0.0), where=within > 0)


def pca(samples: ArrayLike, components: int, *, whiten: bool = False) -> Subspace:
    """At most so many principal components, by falling variance: fewer if the rank is lower.

    With `whiten`, each has variance 1 over the samples.
    """
    decomposition = import_extra("sklearn.decomposition", "sklearn")
    rows = _matrix(samples)
    if components < 1:
        raise InputError(f"a subspace needs at least one component, not {components}")
    if not np.ptp(rows, axis=0).any():
        raise InputError("needs at least two samples that differ")
    mean = rows.mean(axis=0)
    fitted = decomposition.PCA(min(components, *rows.shape), copy=False, random_state=0)
    spreads = fitted.fit(rows - mean).singular_values_ / len(rows) ** 0.5
    axes = fitted.components_[spreads > NEGLIGIBLE * spreads[0]]
    return Subspace(mean, axes / spreads[: len(axes), None] if whiten else axes)


def ica(
    samples: ArrayLike,
    components: int,
    *,
    contrast: Literal["negentropy", "kurtosis"] = "negentropy",
) -> Subspace:
    """Independent components of variance 1, in no particular order or sign.

    The samples are centred and whitened by PCA. FastICA then finds the rotation that makes the
    components least Gaussian, by their kurtosis or by the log cosh estimate of negentropy.
    Components that are Gaussian have no best rotation, and are left where the last step put them.
    """
    if contrast not in CONTRASTS:
        raise InputError(f"the contrast is {' or '.join(CONTRASTS)}, not {contrast!r}")
    white = pca(samples, components, whiten=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "FastICA did not converge")
        _, rotation, _, steps = import_extra("sklearn.decomposition", "sklearn").fastica(
            white.project(samples).astype(np.float64),
            whiten=False,
            fun=CONTRASTS[contrast],
            max_iter=ICA_ITERATIONS,
            tol=ICA_TOLERANCE,
            random_state=0,
            compute_sources=False,
            return_n_iter=True,
        )
    if steps == ICA_ITERATIONS:
        logger.info("ICA: some components were still turning after %d steps", steps)
    return Subspace(white.mean, (rotation @ white.axes).astype(white.axes.dtype))


def lda(
    samples: ArrayLike, labels: ArrayLike, components: int, *, shrinkage: float = 0.0
) -> Subspace:
    """Fisherfaces: Fisher's discriminants among so many principal components, the best first.

    There is one fewer than there are labels. `shrinkage`, from 0 to 1, moves the covariances
    towards a multiple of the identity, which few samples of each label need.
    """
    rows = _matrix(samples)
    codes = _codes(labels, len(rows))
    classes = int(codes.max()) + 1
    if not 2 <= classes < len(rows):
        raise InputError("needs two labels to learn from, and two samples of one of them")
    # Without shrinkage, the covariance within labels has a rank of at most N - classes.
    principal = pca(rows, components if shrinkage else min(components, len(rows) - classes))
    analysis = import_extra("sklearn.discriminant_analysis", "sklearn").LinearDiscriminantAnalysis
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # of each label with a single sample
            fitted = analysis(solver="eigen", shrinkage=shrinkage).fit(
                principal.project(rows).astype(np.float64), codes
            )
    except np.linalg.LinAlgError as error:
        raise InputError("needs samples that vary within their labels") from error
    axes = fitted.scalings_[:, : classes - 1].T @ principal.axes
    return Subspace(principal.mean, axes.astype(principal.axes.dtype))


def _matrix(samples: ArrayLike) -> Array:
    rows = np.asarray(samples)
    if rows.ndim != 2 or not rows.size or not np.isfinite(rows).all():
        raise InputError(f"needs a finite matrix with one sample a row; got shape {rows.shape}")
    return rows if rows.dtype == np.float32 else rows.astype(np.float64, copy=False)


def _codes(labels: ArrayLike, samples: int) -> NDArray[np.intp]:
    if np.shape(labels) != (samples,):
        raise InputError(f"needs a label for each of {samples} samples; got {np.shape(labels)}")
    return np.unique_inverse(np.asarray(labels)).inverse_indices
