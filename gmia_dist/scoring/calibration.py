"""From held-out enrolment scores: log-likelihood ratios, and thresholds for a false-accept rate."""

import math

import msgspec
import numpy as np

from gmia_dist.evaluation.roc import Scores

MIN_LABELS = 5
MIN_TARGETS = 10
MIN_IMPOSTORS = 100
TAIL = 30  # the highest impostor scores, to which rarer rates are extrapolated
QUANTILES = 400


class Calibration(msgspec.Struct, frozen=True):
    """A line from raw scores to log-likelihood ratios, and the impostors' raw scores by rank."""

    slope: float
    offset: float
    ranks: list[int]  # 1 for the highest impostor score; the last is their number
    quantiles: list[float]
    tail_scale: float  # mean excess of the highest scores over the next

    def llr(self, scores: Scores) -> Scores:
        """Natural-log likelihood ratios, in the type of the scores."""
        return scores * self.slope + self.offset

    def supports(self, false_accept_rate: float) -> bool:
        """Whether there were impostor trials enough to expect one false accept at this rate."""
        return self.ranks[-1] * false_accept_rate >= 1

    def threshold(self, false_accept_rate: float, labels: int = 1) -> float:
        """The raw score that a stranger exceeds at this rate, with any of so many labels."""
        rate = -math.expm1(math.log1p(-false_accept_rate) / labels)  # for each label
        rank = rate * (self.ranks[-1] + 1)
        anchor = float(np.interp(max(rank, TAIL + 1), self.ranks, self.quantiles))
        # Few scores say little by their ranks, so beyond the anchor the tail is an exponential.
        return anchor + self.tail_scale * math.log(max(1, (TAIL + 1) / rank))


def calibrate(targets: Scores, impostors: Scores, labels: int) -> Calibration | None:
    """Fit a calibration, or None if the trials are too few or their scores tell nothing."""
    if labels < MIN_LABELS or len(targets) < MIN_TARGETS or len(impostors) < MIN_IMPOSTORS:
        return None
    ordered = np.sort(impostors)[::-1].astype(np.float64)
    if not targets.mean() > ordered.mean() or ordered[0] == ordered[-1]:
        return None
    ranks = np.unique(np.geomspace(1, len(ordered), QUANTILES).round().astype(int))
    weights = np.diff(ranks, prepend=0)
    middles = ordered[ranks - 1 - weights // 2]  # each stands for the scores around it
    slope, offset = _logistic(targets.astype(np.float64), middles, weights / len(ordered))
    tail_scale = float(ordered[:TAIL].mean() - ordered[TAIL])
    quantiles = ordered[ranks - 1].tolist()
    return Calibration(slope, offset, ranks.tolist(), quantiles, tail_scale) if slope > 0 else None


def _logistic(targets: Scores, impostors: Scores, shares: Scores) -> tuple[float, float]:
    """The line of least Cllr, by Newton's method: both kinds of trial weigh the same in all."""
    scores = np.concatenate([targets, impostors])
    weights = np.concatenate([np.full(len(targets), 1 / len(targets)), shares])
    doubt = 1 / (len(targets) + 2)  # Platt's soft labels keep the slope finite without overlap
    truth = np.concatenate([np.full(len(targets), 1 - doubt), np.full(len(impostors), doubt)])
    centre, spread = np.average(scores, weights=weights), scores.std()
    design = np.stack([(scores - centre) / spread, np.ones(len(scores))], axis=1)
    line = np.zeros(2)
    for _ in range(100):
        belief = (1 + np.tanh(design @ line / 2)) / 2
        curvature = design.T * (weights * belief * (1 - belief)) @ design
        step = np.linalg.solve(curvature, design.T @ (weights * (truth - belief)))
        line += step / max(1, np.abs(step).max() / 2)
        if np.abs(step).max() < 1e-9:
            break
    return float(line[0] / spread), float(line[1] - line[0] * centre / spread)
