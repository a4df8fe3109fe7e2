"""Put texture and shape scores on one scale, and decide how far each can be trusted."""

import numpy as np
from numpy.typing import NDArray

from gmia_dist.frontends.base import Floats
from gmia_dist.scoring.cohort import MIN_COHORT

# The cohort is made of enrolled people, so the probe's own person may be in it. A best score this
# many spreads above the rest is taken to be theirs, and fades out of the statistics.
OWN_SCORE = (2.5, 3.5)
SPREAD_PRIOR = 10  # cohort members that the usual spread of impostor scores counts as
# Texture goes from no trust to full trust as its `separation` crosses either range.
TRUSTED = (2.0, 4.0)  # faces aligned by their eyes lie above it, and turned ones below
TRUSTED_OVER_SHAPE = (1.0, 2.0)  # as a multiple of shape's
MAX_LOG_ODDS = 3.0  # by which one kind of evidence can be preferred to the other


def t_norm(scores: Floats, cohort: Floats, usual_spread: float) -> Floats:
    """Each row of scores as z-values among that probe's scores against the cohort."""
    if cohort.shape[1] < MIN_COHORT:
        return scores / np.float32(usual_spread)
    cohort = np.sort(cohort, axis=1)
    weights = np.ones_like(cohort)

    def statistics() -> tuple[Floats, Floats]:
        count = weights.sum(axis=1, keepdims=True)
        mean = (weights * cohort).sum(axis=1, keepdims=True) / count
        squares = (weights * (cohort - mean) ** 2).sum(axis=1, keepdims=True)
        return mean, np.sqrt((squares + SPREAD_PRIOR * usual_spread**2) / (count + SPREAD_PRIOR))

    weights[:, -1] = 0
    mean, spread = statistics()
    weights[:, -1:] = np.interp((cohort[:, -1:] - mean) / spread, OWN_SCORE, (1, 0))
    mean, spread = statistics()
    return (scores - mean) / spread


def separation(rows: Floats, labels: NDArray[np.intp]) -> float | None:
    """The gap between target and impostor scores, over the sum of their spreads.

    Each row is compared with each label's mean, less itself. None if there are too few to tell.
    """
    own = labels[:, None] == np.unique(labels)
    targets = own & (own.sum(axis=0) > 1)
    if own.shape[1] < 2 or targets.sum() < MIN_COHORT:
        return None
    sums = own.T.astype(np.float32) @ rows
    products = rows @ sums.T
    square = np.vecdot(rows, rows)[:, None]
    # |sum - row|^2 = |sum|^2 - 2 sum.row + |row|^2
    lengths = (np.vecdot(sums, sums) - own * (2 * products - square)) * square
    scores = (products - own * square) / np.sqrt(np.maximum(lengths, 1e-6))
    # These quantiles lie one standard deviation from a Gaussian's mean, and ignore a few outliers.
    low, target = np.quantile(scores[targets], [0.16, 0.5])
    impostor, high = np.quantile(scores[~own], [0.5, 0.84])
    return float((target - impostor) / (target - low + high - impostor + 1e-6))


def texture_trust(texture: float | None, shape: float | None) -> float:
    """From 0 to 1, given each one's `separation`, and halfway where nothing is known."""
    if texture is None or shape is None:
        return 0.5
    over_shape = np.interp(texture / max(shape, 1e-6), TRUSTED_OVER_SHAPE, (0, 1))
    return float(max(np.interp(texture, TRUSTED, (0, 1)), over_shape))


def fuse(texture: Floats, shape: Floats, trust: float) -> Floats:
    """A soft maximum, so that a strong match of either kind survives the other's failure."""
    return np.logaddexp(texture - MAX_LOG_ODDS * (1 - trust), shape - MAX_LOG_ODDS * trust)
