"""Score normalisation against a cohort of other labels."""

import numpy as np

from gmia_dist.scoring.method import Floats

MIN_COHORT = 5  # fewer scores than this give no usable statistics
MEAN_PRIOR, SPREAD_PRIOR = 6, 10  # members that a mean of 0, and a usual spread, count as


def cohort_statistics(scores: Floats, closest: int, usual: float = 0, skipped: int = 0) -> Floats:
    """The mean and spread of each row's `closest` highest scores against the cohort, as (n, 2).

    The `skipped` very highest are left out, and a `usual` spread steadies a small cohort.
    """
    top = np.sort(scores, axis=1)[:, : max(0, scores.shape[1] - skipped)][:, -closest:]
    count = top.shape[1]
    if not usual and count < MIN_COHORT:
        return np.tile(np.array([0, 1], dtype=np.float32), (len(scores), 1))
    mean = top.sum(axis=1) / (count + MEAN_PRIOR * (usual > 0))
    squares = np.square(top - mean[:, None]).sum(axis=1)
    variance = (squares + SPREAD_PRIOR * usual**2) / (count + SPREAD_PRIOR * (usual > 0))
    return np.stack([mean, np.maximum(np.sqrt(variance), 1e-4)], axis=1)


def normalise(
    scores: Floats, probes: Floats, labels: Floats, offset: float = 0, probe_side: float = 0.5
) -> Floats:
    """Overwrite scores by a mean of their z-values under both sides' statistics, less `offset`."""
    # a (s - m_p) / s_p + (1 - a) (s - m_l) / s_l, with the terms of each side gathered
    probe_gain, label_gain = probe_side / probes[:, 1], (1 - probe_side) / labels[:, 1]
    scores *= probe_gain[:, None] + label_gain
    scores -= (probes[:, 0] * probe_gain + offset)[:, None]
    scores -= labels[:, 0] * label_gain
    return scores
