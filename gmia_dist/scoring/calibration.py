"""From trials of strangers: thresholds for a false-accept rate, and log-likelihood ratios.

Both are learned for each channel and length of probe. Scores are first standardised by the
impostors' centre and spread there, so that all lengths share one tail.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from gmia_dist.scoring.conditions import (
    CHANNELS,
    KNOWN,
    LENGTH,
    MAX_CHANNELS,
    NOVELTY,
    OF_LABELS,
    OF_PROBES,
    UNIQUE,
    is_odd,
)
from gmia_dist.scoring.evidence import Expected
from gmia_dist.scoring.heldout import JOINED, SHORT, SINGLE, Trials
from gmia_dist.scoring.method import Floats

Values = NDArray[Any]

MIN_PEOPLE = 5  # whose probes were tried
ENOUGH_STRANGERS = 15  # to lower an earlier threshold. Fewer can only raise it
MIN_TARGETS = 5
MIN_IMPOSTORS = 20  # trials of one channel and length
TAIL_PAIRS = 10  # pairs of people that make up the tail, from which rarer rates are extrapolated
TAIL_RATES = (0.001, 0.15)  # the bounds of its share of the trials
SHAPE_PAIRS = 100  # pairs of people that the usual shape of a tail counts as
USUAL_EXCESS = 0.6  # in spreads. A Gaussian has 0.5
SPREAD_ERROR = 1.3  # over the number of people: the relative error of their spread
DOUBT = 3.4  # people: the tail is steepened by the cube of this over their number
UNKNOWN_DOUBT = 4.5  # likewise, squared, for labels not met: only a third of the people try those
TWIN = 4.5  # robust deviations of two labels' mean score, from which they are taken for one person
NOVEL_RANGE = (0.25, 0.9)  # of novelties: from ordinary to clearly not
NOVEL_MARGIN = 2  # spreads that a threshold rises by, at most, as probe and label grow novel
REACH = 1.5  # times the novelty of the people tried, up to which their trials speak for a label
TEST_RATE, TOLERATED_RATE = 0.01, 0.1  # asked of an earlier calibration, and what it may give


class Fit(msgspec.Struct, frozen=True):
    """The impostors of one channel. The first three lists have an item for each length tried."""

    lengths: list[float]  # in segments
    centres: list[float]
    spreads: list[float]
    usual: float  # the length of one recording
    lines: list[tuple[float, float]]  # from standard scores to ratios; none without targets
    rates: list[float]  # of false accepts, falling
    quantiles: list[float]  # the standard scores that are exceeded at those rates
    excess: float  # the mean by which the last of them is exceeded
    bend: float
    unknown: tuple[float, float]  # the centre and spread of standard scores for labels not met

    def at(self, lengths: Values, values: Sequence[float]) -> Values:
        """Values for probes of other lengths. Noise falls as 1 / length, and so do they."""
        knots = [self.usual / (self.usual + length) for length in self.lengths]
        return np.interp(self.usual / (self.usual + lengths), knots[::-1], values[::-1])

    def threshold(self, rate: float, lengths: Values, known: Values, margins: Values) -> Values:
        rarity = math.log(self.rates[-1] / rate)
        standard = np.interp(-math.log(rate), -np.log(self.rates), self.quantiles)
        standard += self.excess * ((1 + max(rarity, 0)) ** self.bend - 1) / self.bend
        standard = np.where(known, standard, self.unknown[0] + self.unknown[1] * standard)
        return self.at(lengths, self.centres) + self.at(lengths, self.spreads) * (
            standard + margins
        )

    def line(self, lengths: Values) -> Values:
        """The gain and the shift that take raw scores to ratios, as (2, probes)."""
        slopes, offsets = (self.at(lengths, each) for each in zip(*self.lines, strict=True))
        gains = slopes / self.at(lengths, self.spreads)
        return np.stack([gains, offsets - gains * self.at(lengths, self.centres)])


class Calibration(msgspec.Struct, frozen=True):
    """It belongs to a background model, and holds nothing of any one person."""

    fits: list[list[Fit]]  # for each channel. The strictest sets thresholds; the first, ratios
    trials: int  # of impostors
    odd: list[Fit]  # of pairs in which both are novel, if there were enough
    reach: float  # the novelty of a label, up to which those speak for it

    def supports(self, false_accept_rate: float) -> bool:
        """Whether there were impostor trials enough to expect one false accept at this rate."""
        return self.trials * false_accept_rate >= 1

    def llr(self, scores: Floats, probes: Floats) -> Floats:
        """Natural-log likelihood ratios of (probes, labels) scores, given the probes' rows."""
        lines = [next(f for f in fits if f.lines).line(probes[:, LENGTH]) for fits in self.fits]
        gains, shifts = np.vecdot(np.stack(lines, -1), probes[:, CHANNELS]).astype(np.float32)
        return scores * gains[:, None] + shifts[:, None]

    def thresholds(self, rate: float, labels: int, probes: Floats, norms: Floats) -> Floats:
        """For each probe, the raw score that a stranger passes at `rate` with any of `labels`.

        `norms` are those of the label that each probe would be given.
        """
        each = -math.expm1(math.log1p(-rate) / labels)
        shared = np.prod(
            [np.interp(e[:, NOVELTY], NOVEL_RANGE, (0, 1)) for e in (probes, norms)], 0
        )
        given = each, probes[:, LENGTH], norms[:, KNOWN] > 0
        found = [
            np.max([fit.threshold(*given, NOVEL_MARGIN * shared) for fit in fits], axis=0)
            for fits in self.fits
        ]
        usual = np.vecdot(np.stack(found, -1), probes[:, CHANNELS])
        strictest = np.max([usual, *(fit.threshold(*given, shared) for fit in self.odd)], axis=0)
        odd = is_odd(probes[:, NOVELTY], norms[:, NOVELTY])
        return np.where(odd, strictest, usual).astype(np.float32)

    def usual(self) -> tuple[Floats, Floats]:
        """The conditions of a probe like the recordings enrolled, and those of a label."""
        probe, norms = np.zeros((1, OF_PROBES), np.float32), np.zeros((1, OF_LABELS), np.float32)
        probe[0, CHANNELS.start] = norms[0, KNOWN] = 1
        probe[0, LENGTH] = self.fits[0][0].usual
        return probe, norms

    def is_beyond(self, probes: Floats, norms: Floats) -> NDArray[np.bool_]:
        """Where probe and label are both unlike those tried. What they share may be no person."""
        return is_odd(probes[:, NOVELTY], norms[:, NOVELTY]) & (norms[:, NOVELTY] > self.reach)


class _Pairs(NamedTuple):
    """Trials, an item for each pair of a probe and a label."""

    score: Values
    owner: Values
    label: Values
    known: Values
    channel: Values
    length: Values
    novelty: Values
    odd: Values
    kind: Values
    copied: Values
    apart: Values
    stranger: Values

    def where(self, chosen: Values) -> "_Pairs":
        return _Pairs(*(column[chosen] for column in self))


def calibrate(
    rounds: Sequence[Trials], expected: Expected, earlier: Calibration | None = None
) -> Calibration | None:
    """Fit a calibration, or None if the trials are too few or their scores tell nothing.

    An `earlier` one serves for what these trials lack: other channels, targets, or strangers.
    """
    pairs = _without_twins(_Pairs(*map(np.concatenate, zip(*map(_pairs, rounds), strict=True))))
    own, strangers = pairs.owner == pairs.label, len(np.unique(pairs.owner[pairs.stranger]))
    if strangers >= MIN_PEOPLE:
        pairs = pairs.where(pairs.stranger | own)
    odd, reach = _fit_odd(pairs.where(pairs.odd & ~pairs.copied))
    if pairs.odd.mean() < 0.5:
        pairs = pairs.where(~pairs.odd | (pairs.owner == pairs.label))
    fits: list[list[Fit]] = []
    for channel in range(MAX_CHANNELS):
        new = _fit(
            pairs.where(pairs.channel == channel),
            expected._replace(spread=0) if channel else expected,
        )
        replaces = new and new.lines and strangers >= ENOUGH_STRANGERS
        fits.append(
            ([new] if new else []) + (earlier.fits[channel] if earlier and not replaces else [])
        )
    if not (whole := [each for each in fits if any(fit.lines for fit in each)]):
        # Where copies are much like their originals, few trials scatter among the channels.
        if not ((pooled := _fit(pairs, expected)) and pooled.lines):
            return None
        whole = [[pooled]]
    trials = int(np.count_nonzero(pairs.owner != pairs.label))
    if earlier and fits == earlier.fits and not odd:  # too few to learn from, but not to refute it
        return earlier if all(_holds(earlier, each) for each in rounds) else None
    if earlier:
        trials, odd, reach = trials + earlier.trials, odd + earlier.odd, max(reach, earlier.reach)
    return Calibration(
        [each if each in whole else each + whole[0] for each in fits], trials, odd, reach
    )


def _fit_odd(pairs: _Pairs) -> tuple[list[Fit], float]:
    """Their fit, if any, and the novelty that it reaches."""
    if not (fit := _fit(pairs, Expected(bend=1))):
        return [], 0
    # A short probe may only seem novel. Unique conditions count if these strangers share theirs.
    shared = fit.centres[-1] > fit.spreads[-1] / 2
    whole = pairs.where((pairs.kind != SHORT) & (shared | (pairs.novelty < UNIQUE)))
    person = np.unique_inverse(whole.owner).inverse_indices
    novelties = np.sort(np.bincount(person, whole.novelty) / np.bincount(person))
    return [fit], REACH * float(novelties[-MIN_PEOPLE]) if len(novelties) >= MIN_PEOPLE else 0


def _holds(calibration: Calibration, trials: Trials) -> bool:
    """Whether it keeps these people apart. To a model of other lines, all may sound alike."""
    row, column = np.nonzero(trials.owners[:, None] != trials.label_owners)
    probes, norms = trials.probes[row], trials.norms[column]
    passed = trials.scores[row, column] > calibration.thresholds(TEST_RATE, 1, probes, norms)
    passed &= ~calibration.is_beyond(probes, norms)
    return bool(passed.sum() <= TOLERATED_RATE * len(passed))


def _pairs(trials: Trials) -> _Pairs:
    row, column = np.nonzero(np.isfinite(trials.scores))
    probes = trials.probes[row]
    return _Pairs(
        trials.scores[row, column].astype(np.float64),
        trials.owners[row],
        trials.label_owners[column],
        trials.norms[column, KNOWN] > 0,
        probes[:, CHANNELS].argmax(axis=1),
        probes[:, LENGTH],
        probes[:, NOVELTY],
        is_odd(probes[:, NOVELTY], trials.norms[column, NOVELTY]),
        trials.kinds[row],
        trials.copied[row],
        trials.apart[row],
        trials.strangers[row],
    )


def _without_twins(pairs: _Pairs) -> _Pairs:
    """Less the trials between labels that are one person, by all appearances."""
    people, (first, second) = np.unique_inverse(np.stack([pairs.owner, pairs.label]))
    couples, couple = np.unique_inverse(
        np.minimum(first, second) * len(people) + np.maximum(first, second)
    )
    means, own = (
        np.bincount(couple, pairs.score) / np.bincount(couple),
        couples % (len(people) + 1) == 0,
    )
    if own.all() or not own.any():
        return pairs
    middle, high = np.quantile(means[~own], [0.5, 0.84])
    limit = max(middle + TWIN * (high - middle), (middle + np.median(means[own])) / 2)
    # Where most pairs pass, it is the channel that they share, and thresholds must know of it.
    twins = np.argsort(-np.where(own, -np.inf, means))[: max(1, len(people) // 10)]
    return pairs.where(~np.isin(couple, twins[means[twins] > limit]) | own[couple])


def _fit(pairs: _Pairs, expected: Expected) -> Fit | None:
    own = pairs.owner == pairs.label
    people = len(np.unique(pairs.owner[~own]))
    usual = ~own & (pairs.known if pairs.known.sum() > len(own) / 4 else True)
    kinds = np.flatnonzero(
        np.bincount(pairs.kind[usual], minlength=3) >= (MIN_IMPOSTORS, MIN_IMPOSTORS, MIN_PEOPLE)
    )
    if people < MIN_PEOPLE or SINGLE not in kinds or not np.ptp(pairs.score[usual]):
        return None

    standard, cells = np.full(len(own), np.nan), []
    for kind in kinds:
        these = pairs.kind == kind
        centre = pairs.score[these & usual].mean()
        spread = _upper_spread(pairs.score[these & usual] - centre)
        standard[these] = (pairs.score[these] - centre) / spread
        cells.append([float(1 / np.mean(1 / pairs.length[these])), float(centre), spread])
    if JOINED in kinds:  # an endless probe, in which the trend goes on if it is for the worse
        (near, *_), (far, *_) = single, joined = cells[-2:]
        onward = np.maximum(np.subtract(joined, single), 0) * 2 * near / max(far - near, near)
        cells.append([1e9, *(joined + onward)[1:].tolist()])

    if expected.spread:  # few people's spread is noisy: move it that way, by no more than its error
        gap = math.log(expected.spread / cells[kinds.tolist().index(SINGLE)][2])
        factor = math.exp(np.clip(gap, -SPREAD_ERROR / people, SPREAD_ERROR / people))
        cells = [[length, centre, spread * factor] for length, centre, spread in cells]
    impostors = np.sort(standard[usual & np.isfinite(standard)])[::-1]
    couples = people * len(np.unique(pairs.label[usual])) / 2
    rates = np.geomspace(0.9, np.clip(TAIL_PAIRS / couples, *TAIL_RATES), 16)
    tail = impostors[: max(3, round(rates[-1] * len(impostors)))]
    # Few pairs say little of a tail's shape, so it is drawn towards a usual one.
    trust = couples / (couples + SHAPE_PAIRS)
    excess = trust * float(tail.mean() - tail[-1]) + (1 - trust) * USUAL_EXCESS
    quantiles = trust * np.quantile(impostors, 1 - rates)
    quantiles -= (1 - trust) * np.array(list(map(NormalDist().inv_cdf, rates)))
    unknown = standard[~own & ~usual & np.isfinite(standard)]
    shift, stretch = 0.0, 1.0
    if len(unknown):
        shift = max(0, float(unknown.mean()))
        stretch = max(1, _upper_spread(unknown - shift)) * (1.1 + (UNKNOWN_DOUBT / people) ** 2)

    lines = []
    for kind in np.minimum([*kinds, JOINED][: len(cells)], SINGLE):
        targets = own & (
            pairs.kind == (kind if (own & (pairs.kind == kind)).sum() >= MIN_TARGETS else SINGLE)
        )
        if targets.sum() >= MIN_TARGETS and standard[targets].mean() > 0:
            kept = 1 - np.outer(expected.drift * ~pairs.apart[targets], np.linspace(0, 1, 5))
            lines.append(_logistic(standard[targets, None] * kept, impostors))
    lengths, centres, spreads = map(list, zip(*cells, strict=True))
    return Fit(
        np.maximum.accumulate(lengths).tolist(),
        centres,
        spreads,
        lengths[kinds.tolist().index(SINGLE)],
        lines if len(lines) == len(cells) and min(lines)[0] > 0 else [],
        rates.tolist(),
        quantiles.tolist(),
        excess * (1 + (DOUBT / people) ** 3),
        expected.bend,
        (shift, stretch),
    )


def _upper_spread(centred: Values) -> float:
    """A standard deviation from the upper half alone, where thresholds lie."""
    return math.sqrt(2 * np.square(np.maximum(centred, 0)).mean()) + 1e-9


def _logistic(targets: Values, impostors: Values) -> tuple[float, float]:
    """The line of least Cllr, by Newton's method, given the impostors from the highest down."""
    ranks = np.unique(np.geomspace(1, len(impostors), 200).round().astype(int))
    counts = np.diff(ranks, prepend=0)  # each of these scores stands for those around it
    scores = np.concatenate([targets.ravel(), impostors[ranks - 1 - counts // 2]])
    weights = np.concatenate([np.full(targets.size, 1 / targets.size), counts / len(impostors)])
    doubt = 1 / (len(targets) + 2)  # Platt's soft labels keep the slope finite without overlap
    truth = np.repeat([1 - doubt, doubt], [targets.size, len(ranks)])
    design, line = np.stack([scores, np.ones(len(scores))], axis=1), np.zeros(2)
    for _ in range(100):
        belief = (1 + np.tanh(design @ line / 2)) / 2
        curvature = design.T * (weights * belief * (1 - belief)) @ design
        step = np.linalg.solve(curvature, design.T @ (weights * (truth - belief)))
        line += step / max(1, np.abs(step).max() / 2)
        if np.abs(step).max() < 1e-9:
            break
    return float(line[0]), float(line[1])
