"""Where the errors are: for each probe, each label, and each group of probes.

As in `metrics`, the scores come a block at a time, and all groups share each pass over them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from gmia_dist.evaluation.roc import Counts, Rates, Roc, Scores, count_above, curve

Codes = NDArray[np.integer]
Interval = tuple[float, float]
T = TypeVar("T", bound=tuple[Any, ...])

Z = 1.959964  # 95% of a normal variable lie within so many deviations


class Sheet(NamedTuple):
    """Some rows of trials. A row is a probe against every label, or one pair of a list."""

    rows: Codes  # their positions among all rows
    scores: Scores  # (rows, columns)
    own: Codes  # the column of each row's target trial, or -1
    labels: Codes  # who is claimed: (columns,), or (rows, 1) for pairs

    @classmethod
    def of_pairs(cls, scores: Scores, targets: NDArray[np.int8], labels: Codes) -> "Sheet":
        """Without the pairs whose target is -1, for unknown."""
        rows = np.flatnonzero(targets >= 0)
        return cls(rows, scores[rows, None], targets[rows] - 1, labels[rows, None])

    def apply(self, function: Callable[["Sheet"], T]) -> T:
        """The `Apply` of trials that are all on this sheet."""
        return function(self)

    def impostors(self) -> Scores:
        """The scores, with minus infinity in place of the targets'."""
        scores, mated = self.scores.copy(), np.flatnonzero(self.own >= 0)
        scores[mated, self.own[mated]] = -np.inf
        return scores


class Apply(Protocol):
    """Runs a function on every sheet in order, and adds up the results field by field."""

    def __call__(self, function: Callable[[Sheet], T]) -> T: ...


class Outcomes(NamedTuple):
    """How each row fared at a threshold."""

    rows: Codes
    own: Scores  # its target score, or NaN
    label: Codes  # of that target
    rival: Scores  # its highest impostor score, or minus infinity
    rival_label: Codes
    identified: Rates  # 1 if the target is highest, a share of 1 in a tie; NaN without a contest
    impostors: Counts
    accepted: Counts  # of those impostors
    threshold: float
    by_label: Counts  # (2, labels): the impostor trials that claim each, and how many are accepted


class GroupRates(msgspec.Struct):
    """One group's error rates as fractions, with 95% intervals. None without such trials."""

    targets: int
    impostors: int
    miss_rate: float | None  # this and the next at the threshold that all groups share
    miss_interval: Interval | None
    false_accept_rate: float | None
    false_accept_interval: Interval | None
    identification_rate: float | None
    identification_interval: Interval | None
    eer: float | None = None  # at the group's own best threshold
    eer_interval: Interval | None = None


def outcomes(apply: Apply, threshold: float, labels: int) -> Outcomes:
    """One pass. A trial is accepted if its score is above the threshold."""
    found = apply(partial(_judge, threshold, labels))
    rows, own, label, rival, rival_label, identified, impostors, accepted = map(
        np.concatenate, zip(*found.parts, strict=True)
    )
    return Outcomes(
        rows, own, label, rival, rival_label, identified, impostors, accepted, threshold, found.sums
    )


def at_threshold(found: Outcomes, size: int, groups: Codes, people: Codes) -> list[GroupRates]:
    """The rates of so many groups, but for their EERs.

    `groups` gives each row's group, and `people` whose row it is.
    """
    share = partial(_share, size, groups[found.rows], people[found.rows])
    misses = share(found.own <= found.threshold, ~np.isnan(found.own))
    accepts = share(found.accepted, found.impostors)
    named = share(np.nan_to_num(found.identified), ~np.isnan(found.identified))
    counts = zip(misses.trials.tolist(), accepts.trials.tolist(), strict=True)
    return [
        GroupRates(*trials, *misses.of(n), *accepts.of(n), *named.of(n))
        for n, trials in enumerate(counts)
    ]


def group_rates(
    apply: Apply, found: Outcomes, values: Sequence[str], groups: Codes, people: Codes
) -> dict[str, GroupRates]:
    """All rates of each value that has trials, in two more passes."""
    rates = at_threshold(found, len(values), groups, people)
    group, mated = groups[found.rows], ~np.isnan(found.own)
    share = partial(_share, len(values), group, people[found.rows])
    order = np.lexsort((found.own[mated], group[mated]))
    targets = np.split(found.own[mated][order], np.cumsum([each.targets for each in rates])[:-1])
    cuts = [np.unique(each) for each in targets]
    counted = apply(partial(_count, groups, cuts)).sums
    above = np.split(counted, np.cumsum(list(map(len, cuts)))[:-1])
    rocs = {
        n: curve(targets[n], above[n], each.impostors)
        for n, each in enumerate(rates)
        if each.targets and each.impostors
    }
    # How far errors go together depends on the threshold, so it is measured again at each EER's.
    equal = np.zeros(len(values), found.own.dtype)
    for n, roc in rocs.items():
        equal[n] = cuts[n][np.argmax(roc.miss[2::2] >= roc.false_accept[2::2])]
    passed = np.concatenate(apply(partial(_passed, equal[groups])).parts)
    worth = share(found.own <= equal[group], mated).worth, share(passed, found.impostors).worth
    for n, roc in rocs.items():
        bands = (wilson(errors, trials[n]) for errors, trials in zip(roc, worth, strict=True))
        low, high = (Roc(*edge).equal_error_rate() for edge in zip(*bands, strict=True))
        rates[n].eer, rates[n].eer_interval = roc.equal_error_rate(), (low, high)
    named = zip(values, rates, strict=True)
    return {value: each for value, each in named if each.targets or each.impostors}


def wilson(rate: Any, trials: Any) -> tuple[Rates, Rates]:
    """Wilson's 95% interval for a rate that was seen in so many independent trials."""
    pull = Z**2 / trials
    centre, reach = rate + pull / 2, np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    low, high = (centre - reach) / (1 + pull), (centre + reach) / (1 + pull)
    return np.clip(low, 0, rate), np.clip(high, rate, 1)


class _Pass(NamedTuple):
    parts: list[Any]
    sums: Any


class _Share(NamedTuple):
    rate: Rates
    trials: Counts
    worth: Rates  # the number of independent trials that would tell as much

    def of(self, group: int) -> tuple[float | None, Interval | None]:
        if not self.trials[group]:
            return None, None
        low, high = wilson(self.rate[group], self.worth[group])
        return float(self.rate[group]), (float(low), float(high))


def _share(size: int, group: Codes, person: Codes, hits: Any, trials: Any) -> _Share:
    """Each group's rate. One person's errors go together, so people count, more than trials."""
    from scipy.special import stdtrit

    group, person, hits, trials = (each[trials > 0] for each in (group, person, hits, trials))
    span = int(person.max(initial=0)) + 1
    cells, unit = np.unique(group.astype(np.int64) * span + person, return_inverse=True)
    # In a group of one person, the rows are all that can vary.
    alone = (np.bincount(cells // span, minlength=size) == 1)[group]
    unit[alone] = len(cells) + np.arange(np.count_nonzero(alone))
    owner = np.concatenate([cells // span, group[alone]])
    hits, trials = (np.bincount(unit, each, len(owner)) for each in (hits, trials))
    count, units = (np.bincount(owner, each, size) for each in (trials, trials > 0))
    rate = np.bincount(owner, hits, size) / np.maximum(count, 1)
    scatter = np.bincount(owner, (hits - rate[owner] * trials) ** 2, size)
    freedom, binomial = np.maximum(units - 1, 1), count * rate * (1 - rate)
    effect = np.divide(scatter * units / freedom, binomial, np.ones(size), where=binomial > 0)
    worth = count / np.maximum(effect, 1) * (Z / stdtrit(freedom, 0.975)) ** 2
    return _Share(rate, count.astype(np.int64), np.maximum(worth, units))


def _judge(threshold: float, size: int, sheet: Sheet) -> _Pass:
    others, each, mated = sheet.impostors(), np.arange(len(sheet.rows)), sheet.own >= 0
    labels, best = np.broadcast_to(sheet.labels, others.shape), others.argmax(axis=1)
    own, rival = np.where(mated, sheet.scores[each, sheet.own], np.nan), others[each, best]
    identified = np.where(mated & (others.shape[1] > 1), own >= rival, np.nan)
    tied = np.flatnonzero(own == rival)
    identified[tied] /= 1 + (others[tied] == own[tied, None]).sum(axis=1)
    accepted, label = others > threshold, labels[each, sheet.own]
    claims = np.bincount(sheet.labels.ravel(), minlength=size)
    claims = claims * (len(each) if sheet.labels.ndim == 1 else 1)
    sums = [
        claims - np.bincount(label[mated], minlength=size),
        np.bincount(labels[accepted], minlength=size),
    ]
    counts = others.shape[1] - mated, np.count_nonzero(accepted, axis=1)
    part = sheet.rows, own, label, rival, labels[each, best], identified, *counts
    return _Pass([part], np.stack(sums))


def _count(groups: Codes, cuts: list[Scores], sheet: Sheet) -> _Pass:
    """Each group's impostors at and above each of its cuts, group after group."""
    ends, group = np.cumsum(list(map(len, cuts))), groups[sheet.rows]
    above, others = np.zeros((ends[-1], 2), np.int64), sheet.impostors()
    present, sizes = np.unique_counts(group)
    members = np.split(np.argsort(group, kind="stable"), np.cumsum(sizes))
    for n, rows in zip(present.tolist(), members, strict=False):
        if len(cuts[n]):
            above[ends[n] - len(cuts[n]) : ends[n]] = count_above(others[rows], cuts[n])
    return _Pass([], above)


def _passed(thresholds: Scores, sheet: Sheet) -> _Pass:
    reached = sheet.impostors() >= thresholds[sheet.rows, None]
    return _Pass([np.count_nonzero(reached, axis=1)], 0)
