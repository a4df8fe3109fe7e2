"""What the report points at: groups, the weakest labels and the worst files."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.evaluation.groups import GroupRates, wilson
from gmia_dist.stages.breakdown import Breakdown

NAMED = 10  # labels or files in each list
COLUMNS, VALUES = 6, 12  # unasked, so many columns are shown, of those with at most so many values


class Weak(NamedTuple):
    label: str
    errors: int
    trials: int


class Mistake(NamedTuple):
    probe: str
    truth: str
    claimed: str  # for a miss, the best other label, if there was a contest
    score: float
    own: float  # the probe's score with its own label, or NaN


class Weaknesses(NamedTuple):
    overall: GroupRates
    groups: dict[str, dict[str, GroupRates]]
    missed: list[Weak]
    imitated: list[Weak]
    misses: list[Mistake]
    false_accepts: list[Mistake]


def weaknesses(scores: Breakdown, asked: Mapping[str, str], columns: Sequence[str]) -> Weaknesses:
    """`asked` names the columns to compare. With none, they are chosen among `columns`."""
    if not asked:
        few = [n for n in [*columns, "session"] if 1 < len(scores.values(n)[0]) <= VALUES]
        asked = {name: name for name in few[:COLUMNS]}
    found, table = scores.outcomes, scores.table
    mated, missed = ~np.isnan(found.own), found.own <= found.threshold
    by_label = [np.bincount(found.label[n], minlength=len(table.speakers)) for n in (mated, missed)]

    def mistakes(wrong: NDArray[np.bool_], badness: NDArray[Any]) -> list[Mistake]:
        listed = []
        for n in _worst(wrong, badness):
            probe = scores.probe[row := found.rows[n]]
            entry = table.columns["trial_label"][row] if table.listed else found.rival_label[n]
            named = table.probes[probe], table.columns["truth"][probe], table.labels[entry]
            listed.append(Mistake(*named, float(found.rival[n]), float(found.own[n])))
        return listed

    def weakest(trials: NDArray[Any], errors: NDArray[Any]) -> list[Weak]:
        """By the lower end of the rate's interval, so that 9 of 10 comes before 1 of 1."""
        least, _ = wilson(errors / np.maximum(trials, 1), np.maximum(trials, 1))
        return [Weak(table.speakers[n], errors[n], trials[n]) for n in _worst(errors > 0, least)]

    return Weaknesses(
        scores.overall(),
        {name: scores.by(column) for name, column in asked.items()},
        weakest(*by_label),
        weakest(*found.by_label),
        mistakes(missed, -found.own),
        mistakes(found.accepted > 0, found.rival),
    )


def _worst(wrong: NDArray[np.bool_], badness: NDArray[Any]) -> list[int]:
    places = np.flatnonzero(wrong)
    return list(places[np.argsort(-badness[places], kind="stable")[:NAMED]])
