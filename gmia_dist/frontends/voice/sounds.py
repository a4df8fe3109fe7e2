"""Classes of speech sounds, and how a speaker's frames are offset from each class's mean."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gmia_dist.frontends.base import Floats
from gmia_dist.frontends.voice.features import CEPSTRA, cepstra_of

SLOPES = 20  # cepstra whose first derivative in time is used
CURVES = 12  # and whose second
DIMENSIONS = CEPSTRA + SLOPES + CURVES
COARSE = 14  # cepstra that decide a frame's class, with their slopes. Finer ones follow the speaker
CUES = np.r_[:COARSE, CEPSTRA : CEPSTRA + COARSE]
DYNAMIC_GAIN = 1.4  # derivatives average out sooner than cepstra, so their means are surer

TRAINING_FRAMES = 40_000
CLASS_FRAMES = 150  # little speech is given fewer classes, with about this many frames each
ITERATIONS = 8
SOFTNESS = 0.7  # log-likelihoods are scaled by this, to share each frame among more classes
PRIOR_FRAMES = 150  # the weight of the pooled covariance in each class's own
SHRINKAGE = 0.05  # of a class's covariance, as a fraction of its mean eigenvalue
RELEVANCE = 10  # frames at which a class's offset is half trusted
EVENNESS = 0.75  # 1 gives all classes that were heard one weight, 0 weighs them by their frames
STRETCH = 50  # frames of speech in a row of GMIA's matrix


class Frames(NamedTuple):
    """The speech frames of one recording."""

    features: Floats  # (frames, DIMENSIONS): cepstra and their derivatives, less their mean
    cues: Floats  # (frames, 2 len(CUES) + 1): the standardised CUES, their squares, and 1

    @classmethod
    def of(cls, rows: Floats) -> "Frames":
        cepstra, speech = cepstra_of(rows)
        slopes = _derivative(cepstra[:, :SLOPES])
        features = np.hstack([cepstra, slopes, _derivative(slopes[:, :CURVES])])[speech]
        average = np.full(len(features), 1 / len(features), dtype=np.float32)
        features -= average @ features  # a fixed filter adds a constant to cepstra
        cues = features[:, CUES]
        cues /= np.sqrt(average @ (cues * cues)) + 1e-6
        return cls(features, np.hstack([cues, cues * cues, np.ones_like(cues[:, :1])]))


class Sounds(NamedTuple):
    """A Gaussian mixture over the cues, and each class's spread of features."""

    mixture: Floats  # (classes, cues): times a frame's cues, its log-likelihood in each class
    means: Floats  # (classes, DIMENSIONS)
    whiteners: Floats  # (classes, DIMENSIONS, DIMENSIONS)

    @classmethod
    def learn(cls, recordings: list[Frames], classes: int) -> "Sounds":
        features, cues = map(np.concatenate, zip(*recordings, strict=True))
        classes = min(classes, 2 + len(cues) // CLASS_FRAMES)
        order = np.random.default_rng(0).permutation(len(cues))
        mixture = _fit_mixture(cues[order[:TRAINING_FRAMES]], classes)

        posteriors = _posteriors(SOFTNESS * mixture, cues)
        means = posteriors @ features / (posteriors.sum(axis=1, keepdims=True) + 1e-6)
        nearest = posteriors.argmax(axis=0)
        residuals = [features[nearest == at] - mean for at, mean in enumerate(means)]
        scatter = np.array([each.T @ each for each in residuals], dtype=np.float64)
        counts = np.bincount(nearest, minlength=classes)[:, None, None]
        covariances = (scatter + PRIOR_FRAMES * scatter.sum(axis=0) / len(cues)) / (
            counts + PRIOR_FRAMES
        )
        values, vectors = np.linalg.eigh(covariances)
        values += SHRINKAGE * values.mean(axis=1, keepdims=True) + 1e-6
        whiteners = (vectors / np.sqrt(values)[:, None]) @ vectors.mT
        whiteners[..., CEPSTRA:] *= DYNAMIC_GAIN
        return cls(mixture, means, whiteners.astype(np.float32))

    @classmethod
    def untrained(cls, classes: int) -> "Sounds":
        """Arbitrary classes. Their means are unknown, so the cues, which follow them, go unused."""
        centres = np.random.default_rng(0).standard_normal((classes, len(CUES)), "f4") / 2
        mixture = _mixture(np.ones(classes, dtype=np.float32), centres, np.ones_like(centres))
        # A cepstrum's spread falls with its index, and by about 3 with each derivative.
        gains = np.r_[:CEPSTRA, 0 : 3 * SLOPES : 3, 0 : 9 * CURVES : 9].astype(np.float32)
        gains[CUES] = 0
        means = np.zeros((classes, DIMENSIONS), dtype=np.float32)
        return cls(mixture, means, np.tile(np.diag(gains), (classes, 1, 1)))

    def offsets(self, recordings: list[Frames]) -> Floats:
        """A row for each stretch of one speaker's speech: its whitened offset in every class.

        The mean row is the speaker's mean offsets, each shrunk by how seldom its class was heard.
        """
        mixture = SOFTNESS * self.mixture
        sums, heard = [], np.zeros(len(mixture), dtype=np.float32)
        for features, cues in recordings:
            stretches = max(1, round(len(features) / STRETCH))
            edges = np.arange(stretches + 1) * len(features) // stretches
            for start, end in pairwise(edges):
                posteriors = _posteriors(mixture, cues[start:end])
                counts = posteriors.sum(axis=1)
                sums.append(posteriors @ features[start:end] - counts[:, None] * self.means)
                heard += counts
        whitened = np.stack(sums, axis=1) @ self.whiteners
        weights = ((heard + RELEVANCE) / (heard + RELEVANCE).mean()) ** -EVENNESS
        whitened *= (weights * len(sums) / heard.sum())[:, None, None]
        return whitened.transpose(1, 0, 2).reshape(len(sums), -1)


def _derivative(frames: Floats) -> Floats:
    """The least-squares slope over five frames."""
    padded = np.concatenate([frames[[0, 0]], frames, frames[[-1, -1]]])
    return 0.2 * (padded[4:] - padded[:-4]) + 0.1 * (padded[3:-1] - padded[1:-3])


def _posteriors(mixture: Floats, cues: Floats) -> Floats:
    """Each class's share of each frame, as (classes, frames)."""
    shares = mixture @ cues.T
    shares -= shares.max(axis=0)
    np.maximum(shares, -30, out=shares)  # subnormal numbers are slow
    np.exp(shares, out=shares)
    shares /= shares.sum(axis=0)
    return shares


def _fit_mixture(cues: Floats, classes: int) -> Floats:
    """Expectation-maximisation with diagonal covariances, from the first frames as means."""
    means = cues[np.arange(classes) % len(cues), : len(CUES)]
    mixture = _mixture(np.ones(classes, dtype=np.float32), means, np.ones_like(means))
    for _ in range(ITERATIONS):
        moments = _posteriors(mixture, cues) @ cues
        first, second, counts = np.split(moments, [len(CUES), -1], axis=1)
        # Each class has RELEVANCE frames more, of the cues' overall mean 0 and variance 1.
        counts += RELEVANCE
        means = first / counts
        mixture = _mixture(counts[:, 0], means, (second + RELEVANCE) / counts - means**2)
    return mixture


def _mixture(weights: Floats, means: Floats, variances: Floats) -> Floats:
    # log w N(x; m, v) = x m/v - x^2/2v + log w - (m^2/v + log v)/2 + constant
    constants = np.log(weights) - (means**2 / variances + np.log(variances)).sum(axis=1) / 2
    return np.hstack([means / variances, -0.5 / variances, constants[:, None]])
