"""Classes of speech sounds, and how a speaker's frames are offset from each class's mean."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.frontends.speech.features import CEPSTRA, cepstra_of, denoised
from gmia_dist.scoring.method import Floats
from gmia_dist.scoring.whitening import label_means

SLOPES = 20  # cepstra whose first derivative in time is used
CURVES = 12  # and whose second
DIMENSIONS = CEPSTRA + SLOPES + CURVES
COARSE = 14  # cepstra that decide a frame's class, with their slopes. Finer ones follow the speaker
CUES = np.r_[:COARSE, CEPSTRA : CEPSTRA + COARSE]
DYNAMIC_GAIN = 1.4  # derivatives average out sooner than cepstra, so their means are surer

MIXTURE_FRAMES = 30_000  # that the mixture is fitted to
SPREAD_FRAMES = 200_000  # that each class's mean and covariance come from
CLASS_FRAMES = 150  # little speech is given fewer classes, with about this many frames each
ITERATIONS = 8
SOFTNESS = 0.55  # log-likelihoods are scaled by this, to share each frame among more classes
MEMBER = 0.25  # the share of a frame from which it counts towards a class's covariance
PRIOR_FRAMES = 150  # the weight of the pooled covariance in each class's own
SHRINKAGE = 0.05  # of a class's covariance, as a fraction of its mean eigenvalue
RELEVANCE = 10  # frames at which a class's offset is half trusted
EVENNESS = 0.75  # 1 gives all classes that were heard one weight, 0 weighs them by their frames
LIFT = 0.5  # the power of its variance between speakers, by which a combination of classes counts


def speech_frames(rows: Floats, denoise: bool = False) -> Floats:
    """(DIMENSIONS, frames): a recording's cepstra and their derivatives, less their mean."""
    cepstra, speech = cepstra_of(rows)
    frames = np.empty((DIMENSIONS, len(cepstra)), dtype=np.float32)
    frames[:CEPSTRA] = (denoised(cepstra) if denoise else cepstra).T
    frames[CEPSTRA:-CURVES] = _derivative(frames[:SLOPES])
    frames[-CURVES:] = _derivative(frames[CEPSTRA : CEPSTRA + CURVES])
    frames = frames.take(speech, axis=1)
    frames -= frames.mean(axis=1, keepdims=True)  # a fixed filter adds a constant to cepstra
    return frames


class Sounds(NamedTuple):
    """A Gaussian mixture that classifies frames, and the whitening of each class."""

    mixture: Floats  # (classes, 2 len(CUES) + 1): takes `_cues` to log-likelihoods
    whiteners: Floats  # (classes, DIMENSIONS + 1, DIMENSIONS): take (x, 1) to (x - mean) C^-1/2

    @classmethod
    def learn(cls, recordings: Sequence[Floats], classes: int) -> "Sounds":
        """Learn from the `speech_frames` of some recordings."""
        total = sum(each.shape[1] for each in recordings)
        step = -(-total // SPREAD_FRAMES)
        frames = np.hstack([each[:, ::step] for each in recordings])
        cues = np.hstack([_cues(each[:, ::step]) for each in recordings])
        chosen = np.random.default_rng(0).permutation(cues.shape[1])[:MIXTURE_FRAMES]
        mixture = SOFTNESS * _fit_mixture(cues[:, chosen], min(classes, 2 + total // CLASS_FRAMES))

        posteriors = _posteriors(mixture, cues)
        means = posteriors @ frames.T / posteriors.sum(axis=1, keepdims=True)
        # A frame's weight rises from 0, so that no rounding can move it from one class to another.
        by_frame = np.ascontiguousarray(frames.T)
        scatter, counts = np.empty((len(means), DIMENSIONS, DIMENSIONS)), np.empty(len(means))
        for at, shares in enumerate(posteriors):
            members = np.flatnonzero(shares > MEMBER)
            weights = (shares[members] - MEMBER) / (0.75 - MEMBER)
            residuals = (by_frame[members] - means[at]) * np.sqrt(weights)[:, None]
            scatter[at], counts[at] = residuals.T @ residuals, weights.sum()
        scatter += PRIOR_FRAMES * scatter.sum(axis=0) / (counts.sum() + 1)
        scatter /= counts[:, None, None] + PRIOR_FRAMES
        diagonals = np.einsum("cii->ci", scatter)
        diagonals += SHRINKAGE * diagonals.mean(axis=1, keepdims=True) + 1e-6
        roots = np.linalg.inv(np.linalg.cholesky(scatter)).mT
        roots[..., CEPSTRA:] *= DYNAMIC_GAIN
        return cls(mixture, np.hstack([roots, -means[:, None] @ roots], dtype=np.float32))

    @classmethod
    def untrained(cls, classes: int) -> "Sounds":
        """Arbitrary classes. Their means are unknown, so the cues, which follow them, go unused."""
        centres = np.random.default_rng(0).standard_normal((classes, len(CUES)), np.float32)
        centres /= 2
        mixture = _mixture(np.ones(classes, dtype=np.float32), centres, np.ones_like(centres))
        # A cepstrum's spread falls with its index, and by about 3 with each derivative.
        gains = np.r_[:CEPSTRA, 0 : 3 * SLOPES : 3, 0 : 9 * CURVES : 9].astype(np.float32)
        gains[CUES] = 0
        whitener = np.eye(DIMENSIONS + 1, DIMENSIONS, dtype=np.float32) * gains
        return cls(SOFTNESS * mixture, np.tile(whitener, (classes, 1, 1)))

    def sums(self, frames: Floats, stretch: int) -> Floats:
        """(stretches, classes, DIMENSIONS + 1): each class's sum of frames, and then their count.

        The frames are cut evenly into stretches of about `stretch`.
        """
        count = frames.shape[1]
        stretches = max(1, round(count / stretch))
        padded = np.zeros((DIMENSIONS + 1, count + -count % stretches), dtype=np.float32)
        padded[:-1, :count], padded[-1, :count] = frames, 1
        posteriors = _posteriors(self.mixture, _cues(padded))
        by_class = posteriors.reshape(len(posteriors), stretches, -1).transpose(1, 0, 2)
        return by_class @ padded.reshape(len(padded), stretches, -1).transpose(1, 2, 0)

    def offsets(self, sums: Floats, heard: Floats) -> Floats:
        """For each row of `sums`, its whitened offsets from all class means.

        `heard` is how many frames the speaker has in each class, as (classes,) or for each row.
        """
        counts = heard + RELEVANCE
        weights = (counts / counts.mean(axis=-1, keepdims=True)) ** -EVENNESS
        weighted = sums * (weights / sums[..., -1].mean())[..., None]
        return (weighted.swapaxes(0, 1) @ self.whiteners).swapaxes(0, 1)


def class_mixing(offsets: Floats, labels: NDArray[np.intp]) -> Floats:
    """The (classes, classes) matrix that makes the most of (n, classes, DIMENSIONS) offsets.

    A channel shifts all similar classes alike. So it damps the combinations of classes that vary
    within a speaker, and lifts those that vary between speakers.
    """
    labels, shape = np.unique_inverse(labels).inverse_indices, offsets.shape[1:]
    means = label_means(offsets.reshape(len(labels), -1), labels).reshape(-1, *shape)
    within, between = (
        (each @ each.mT).mean(axis=0, dtype=np.float64)
        for each in (offsets - means[labels], means - means.mean(axis=0))
    )
    ridge = (SHRINKAGE * within.diagonal().mean() + 1e-9) * np.eye(len(within))
    root = _power(within + ridge, -0.5)
    lift = LIFT * min(1, (len(means) - 2) / 2)  # two speakers differ in one way alone
    return (_power(root @ (between + ridge / 10) @ root, lift) @ root).astype(np.float32)


def _power(matrix: NDArray[np.float64], exponent: float) -> NDArray[np.float64]:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values**exponent) @ vectors.T


def _derivative(frames: Floats) -> Floats:
    """The least-squares slope over five frames."""
    first, last = frames[:, :1], frames[:, -1:]
    padded = np.concatenate([first, first, frames, last, last], axis=1)
    near, far = padded[:, 3:-1] - padded[:, 1:-3], padded[:, 4:] - padded[:, :-4]
    return (near + far + far) * np.float32(0.1)


def _cues(frames: Floats) -> Floats:
    """The CUES of one recording's frames at unit variance, their squares, and a row of ones."""
    chosen = frames[CUES]
    chosen /= np.sqrt(np.vecdot(chosen, chosen) / chosen.shape[1])[:, None] + 1e-6
    return np.concatenate([chosen, chosen * chosen, np.ones_like(chosen[:1])])


def _posteriors(mixture: Floats, cues: Floats) -> Floats:
    """Each class's share of each frame, as (classes, frames)."""
    shares = mixture @ cues
    shares -= shares.max(axis=0)
    np.maximum(shares, -30, out=shares)  # subnormal numbers are slow
    np.exp(shares, out=shares)
    shares *= 1 / shares.sum(axis=0)
    return shares


def _fit_mixture(cues: Floats, classes: int) -> Floats:
    """Expectation-maximisation with diagonal covariances, from the first frames as means."""
    means = cues[: len(CUES), :classes].T
    mixture = _mixture(np.ones(len(means), dtype=np.float32), means, np.ones_like(means))
    for _ in range(ITERATIONS):
        moments = _posteriors(mixture, cues) @ cues.T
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
