"""Score normalisation against a cohort of other labels."""

import numpy as np

from gmia_dist.scoring.method import Floats

MIN_COHORT = 5  # fewer scores than this give no usable statistics
SPREAD_PRIOR = 10  # members of the cohort that a usual spread counts as


def cohort_statistics(scores: Floats, closest: int, usual: float = 0, skipped: int = 0) -> Floats:
    """The mean and spread of each row's `closest` highest scores against the cohort, as (n, 2).

    The `skipped` very highest are left out, and the spread is drawn towards a `usual` one.
    """
    top = np.sort(scores, axis=1)[:, : scores.shape[1] - skipped][:, -closest:]
    if top.shape[1] < MIN_COHORT:
        return np.tile(np.array([0, usual or 1], dtype=np.float32), (len(scores), 1))
    trust = top.shape[1] / (top.shape[1] + SPREAD_PRIOR * (usual > 0))
    variance = trust * top.var(axis=1) + (1 - trust) * usual**2
    return np.stack([top.mean(axis=1), np.maximum(np.sqrt(variance), 1e-4)], axis=1)


def normalise(scores: Floats, probes: Floats, labels: Floats, offset: float = 0) -> Floats:
    """Overwrite scores by the mean of their z-values under both sides' statistics, less offset."""
    # ((s - m_p) / s_p + (s - m_l) / s_l) / 2, with the terms of each side gathered
    probe_gain, label_gain = 0.5 / probes[:, 1], 0.5 / labels[:, 1]
    scores *= probe_gain[:, None] + label_gain
    scores -= (probes[:, 0] * probe_gain + offset)[:, None]
    scores -= labels[:, 0] * label_gain
    return scores
