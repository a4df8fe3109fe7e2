"""The GMM-UBM of Reynolds, Quatieri and Dunn (2000), with linear scoring."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from gmia_dist.baselines.base import Baseline, floats
from gmia_dist.errors import InputError, import_extra
from gmia_dist.frontends.base import Background, Floats, Group, Model, unit_rows

COMPONENTS = 64
COMPONENT_FRAMES = 100  # little speech is given fewer components, with so many frames each
FITTED_FRAMES = 50_000
ITERATIONS = 10
VARIANCE_FLOOR = 1e-3  # as a fraction of the variance of all frames
RELEVANCE = 8  # frames at which a component's mean is half the speaker's own


class GmmUbm(Baseline, frozen=True, kw_only=True):
    """A diagonal mixture of all speakers' frames, with its means adapted to each label.

    A score is the log-likelihood ratio to first order in the adaptation: the inner product of the
    label's shifts and the probe's centred statistics, both in standard deviations.
    """

    front_end: Any  # a Method with `frames`

    def fit(self, background: Background) -> Model:
        frames = np.concatenate([self.front_end.frames(rows) for rows in background.recordings])
        frames = frames[:: -(-len(frames) // FITTED_FRAMES)]
        if len(frames) < 2 * COMPONENT_FRAMES:
            raise InputError(f"needs {2 * COMPONENT_FRAMES} frames of speech to learn from")
        scale = np.maximum(frames.std(axis=0), np.float32(1e-6))
        mixture = import_extra("sklearn.mixture", "sklearn").GaussianMixture(
            min(COMPONENTS, len(frames) // COMPONENT_FRAMES),
            covariance_type="diag",
            reg_covar=VARIANCE_FLOOR,
            max_iter=ITERATIONS,
            init_params="random_from_data",
            random_state=0,
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Best performing initialization did not converge")
            mixture.fit(frames / scale)
        return {
            "weights": mixture.weights_,
            "means": mixture.means_ * scale,
            "variances": mixture.covariances_ * scale**2,
        }

    def references(self, groups: Sequence[Group], model: Model) -> Floats:
        statistics = (self._statistics(group, model) for group in groups)
        return np.stack([(sums / (counts + RELEVANCE)).ravel() for counts, sums in statistics])

    def queries(self, groups: Sequence[Group], model: Model) -> Floats:
        return unit_rows(np.stack([self._statistics(group, model)[1].ravel() for group in groups]))

    def _statistics(self, group: Group, model: Model) -> tuple[Floats, Floats]:
        """Each component's share of the frames, (C, 1), and their summed z-values, (C, D)."""
        from scipy.special import softmax

        weights, means, variances = (floats(model, k) for k in ("weights", "means", "variances"))
        constants = np.log(weights) - (means**2 / variances + np.log(variances)).sum(axis=1) / 2
        counts, sums = np.zeros_like(means[:, :1]), np.zeros_like(means)
        for frames in map(self.front_end.frames, group):
            exponents = frames @ (means / variances).T - (frames * frames) @ (0.5 / variances).T
            shares = softmax(exponents + constants, axis=1)
            counts += shares.sum(axis=0)[:, None]
            sums += shares.T @ frames
        return counts, (sums - counts * means) / np.sqrt(variances)
