"""Adaptive symmetric score normalisation against a cohort of other labels."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

MIN_COHORT = 5  # fewer scores than this give no usable spread


def cohort_statistics(scores: Floats, closest: int) -> Floats:
    """The mean and spread of each row's `closest` highest scores against the cohort, as (n, 2).

    With too small a cohort they are 0 and 1, which leave scores as they are.
    """
    if scores.shape[1] < MIN_COHORT:
        return np.tile(np.array([0, 1], dtype=np.float32), (len(scores), 1))
    top = np.sort(scores, axis=1)[:, -closest:]
    return np.stack([top.mean(axis=1), np.maximum(top.std(axis=1), 1e-4)], axis=1)


def normalise(scores: Floats, probes: Floats, labels: Floats) -> Floats:
    """The mean of each (probe, label) score's z-values under the two sides' cohort statistics."""
    # ((s - m_p) / s_p + (s - m_l) / s_l) / 2, with the terms of each side gathered
    probe_gain, label_gain = 0.5 / probes[:, 1], 0.5 / labels[:, 1]
    scaled = scores * (probe_gain[:, None] + label_gain)
    scaled -= (probes[:, 0] * probe_gain)[:, None]
    scaled -= labels[:, 0] * label_gain
    return scaled
