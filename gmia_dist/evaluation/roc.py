"""The ROC of scores that need never be in memory together, and what is read off it.

The curve bends only at target scores, which are few. So it is enough to count, block by block,
the impostors at and above each of them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.floating]
Rates = NDArray[np.float64]
Counts = NDArray[np.int64]


class Roc(NamedTuple):
    """Error rates as the threshold rises. Tied scores share a threshold, and so one segment."""

    miss: Rates
    false_accept: Rates

    def equal_error_rate(self) -> float:
        """Where the curve, straight between its points, has equal misses and false accepts."""
        return float(crossing(self.miss[None], self.false_accept[None])[0])

    def min_cost(self, miss_weight: float, false_accept_weight: float) -> float:
        """The least weighted error, over that of the better of always and never accepting."""
        cost = miss_weight * self.miss + false_accept_weight * self.false_accept
        return float(cost.min() / min(miss_weight, false_accept_weight))


def count_above(scores: Scores, thresholds: Scores) -> Counts:
    """How many scores are at least, and how many more than, each sorted threshold, as (T, 2)."""
    ordered = np.sort(scores[scores >= thresholds[0]])
    places = [np.searchsorted(ordered, thresholds, side=side) for side in ("left", "right")]
    return len(ordered) - np.stack(places, axis=1)


def curve(targets: Scores, impostors_above: Counts, impostors: int) -> Roc:
    """The ROC, from the impostors' `count_above` at the distinct target scores."""
    accepted = count_above(targets, np.unique(targets)).ravel()
    miss = np.concatenate([[0], 1 - accepted / len(targets), [1]])
    return Roc(miss, np.concatenate([[1], impostors_above.ravel() / impostors, [0]]))


def crossing(miss: Rates, false_accept: Rates) -> Rates:
    """The equal error rate of each row's curve, which runs from (0, 1) to (1, 0)."""
    gap = miss - false_accept
    rows, after = np.arange(len(gap)), (gap >= 0).argmax(axis=1)
    share = gap[rows, after] / (gap[rows, after] - gap[rows, after - 1])
    return np.asarray(miss[rows, after] + share * (miss[rows, after - 1] - miss[rows, after]))
