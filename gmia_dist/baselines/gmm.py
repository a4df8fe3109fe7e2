"""The GMM-UBM of Reynolds, Quatieri and Dunn (2000), with linear scoring."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from gmia_dist.baselines.base import Baseline
from gmia_dist.errors import InputError, import_extra
from gmia_dist.frontends.speech.features import CEPSTRA
from gmia_dist.frontends.speech.sounds import speech_frames
from gmia_dist.scoring.method import Background, Floats, Group, Model, Recording, unit_rows

USED = 20  # cepstra of a frame that are used, with their slopes
COMPONENTS = 128
COMPONENT_FRAMES = 100  # little speech is given fewer components, with so many frames each
FITTED_FRAMES = 50_000
ITERATIONS = 10
VARIANCE_FLOOR = 1e-3  # as a fraction of a recording's variance
RELEVANCE = 8  # frames at which a component's mean is half the speaker's own
PARAMETERS = ("weights", "means", "variances")


class GmmUbm(Baseline, frozen=True, kw_only=True):
    """A diagonal mixture of all speakers' frames, with its means adapted to each label.

    To first order in the adaptation, the log-likelihood ratio is the inner product of the label's
    shifts and the probe's centred statistics, both in standard deviations. A score is their
    cosine, with each of the probe's components damped by the root of its count of frames.
    """

    def fit(self, background: Background) -> Model:
        frames = np.concatenate([_frames(one) for group in background.groups for one in group])
        frames = frames[:: -(-len(frames) // FITTED_FRAMES)]
        if len(frames) < 2 * COMPONENT_FRAMES:
            raise InputError(f"needs {2 * COMPONENT_FRAMES} frames of speech to learn from")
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
            mixture.fit(frames)
        fitted = (mixture.weights_, mixture.means_, mixture.covariances_)
        return dict(zip(PARAMETERS, (each.astype(np.float32) for each in fitted), strict=True))

    def references(self, groups: Sequence[Group], model: Model) -> Floats:
        return self._supervectors(groups, model, 1)

    def queries(self, groups: Sequence[Group], model: Model) -> Floats:
        return self._supervectors(groups, model, 0.5)

    def _supervectors(self, groups: Sequence[Group], model: Model, power: float) -> Floats:
        statistics = (self._statistics(group, model) for group in groups)
        shifts = [sums / (counts + RELEVANCE) ** power for counts, sums in statistics]
        return unit_rows(np.reshape(shifts, (len(groups), -1)))

    def _statistics(self, group: Group, model: Model) -> tuple[Floats, Floats]:
        """Each component's share of the frames, (C, 1), and their summed z-values, (C, D)."""
        weights, means, variances = (model[name] for name in PARAMETERS)
        constants = np.log(weights) - (means**2 / variances + np.log(variances)).sum(axis=1) / 2
        counts, sums = np.zeros_like(means[:, :1]), np.zeros_like(means)
        for frames in map(_frames, group):
            exponents = frames @ (means / variances).T - (frames * frames) @ (0.5 / variances).T
            shares = softmax(exponents + constants, axis=1)
            counts += shares.sum(axis=0)[:, None]
            sums += shares.T @ frames
        return counts, np.divide(sums - counts * means, np.sqrt(variances), out=sums)


def _frames(recording: Recording) -> Floats:
    """Its cepstra and their slopes, each with mean 0 and variance 1."""
    frames = speech_frames(recording.segments)[np.r_[:USED, CEPSTRA : CEPSTRA + USED]]
    return unit_rows(frames).T * np.float32(frames.shape[1] ** 0.5)
