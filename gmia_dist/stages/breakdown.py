"""A store's scores beside its manifest: error rates for each value of a column."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmia_dist.cluster.tasks import Runner
from gmia_dist.errors import InputError
from gmia_dist.evaluation.groups import (
    GroupRates,
    Outcomes,
    Sheet,
    at_threshold,
    group_rates,
    outcomes,
)
from gmia_dist.stages.groups import Groups
from gmia_dist.stages.passes import over
from gmia_dist.store.index import Index, coded
from gmia_dist.store.layout import State
from gmia_dist.store.scores import UNLABELLED, Block, ScoreTable
from gmia_dist.store.segments import Rows, places
from gmia_dist.store.store import Store
from gmia_dist.text import clean_label, some

MIXED = "(mixed)"  # the value of a probe whose recordings disagree
OWN_COLUMNS = ["label", "session", "source", "channel"]


def columns_of(store: Store, tables: Sequence[str]) -> list[str]:
    """The further columns of the manifests behind these tables of recordings."""
    found = (name for path in tables for name in store.attributes(path).get("extras", []))
    return list(dict.fromkeys(found))


def known_columns(store: Store, state: State, asked: Sequence[str]) -> dict[str, str]:
    """The store's name for each column that is asked for, as a manifest would head it."""
    from gmia_dist.corpus.manifests import COLUMNS
    from gmia_dist.corpus.tables import column_name

    table = state.published.get("search_recordings") or store.result(state, "recordings", "run")
    known = list(dict.fromkeys([*columns_of(store, [table]), *OWN_COLUMNS]))
    names = dict.fromkeys(COLUMNS["label"], "label") | {column_name(n): n for n in known}
    for name in asked:
        if column_name(name) not in names:
            raise InputError(
                f"--by: the probes have no column {name!r}. Choose from {some(known, 40)}, "
                "or add it to the manifest and `run` again."
            )
    return {name: names[column_name(name)] for name in asked}


class Breakdown:
    """The published scores, at a threshold. Without a `runner`, this process reads them."""

    def __init__(
        self, store: Store, state: State, threshold: float, runner: Runner | None = None
    ) -> None:
        self.table = table = ScoreTable(store, state.published["scores"])
        self.index = Index(store, state.published.get("search") or state.published["index"])
        self.threshold = threshold
        if table.listed:
            [(self.probe, labels, scores, targets)] = table.pairs()
            self.people = places(table.columns["speaker"], table.speakers)[labels]
            self.apply = Sheet.of_pairs(scores, targets, self.people).apply
        else:
            self.probe, self.people = np.arange(len(table.probes)), coded(table.columns["truth"])[1]
            blocks = table.blocks()
            sizes = [len(block.truth) for block in blocks]
            starts = accumulate(sizes, initial=0)
            readers = [partial(_sheets, block, next(starts)) for block in blocks]
            self.apply = over(readers, [size * len(table.labels) for size in sizes], runner)

    @cached_property
    def outcomes(self) -> Outcomes:
        return outcomes(self.apply, self.threshold, len(self.table.speakers))

    def overall(self) -> GroupRates:
        return at_threshold(self.outcomes, 1, np.zeros_like(self.probe), self.people)[0]

    def by(self, column: str) -> dict[str, GroupRates]:
        """The rates of each value. A trial counts under the value of its probe."""
        values, codes = self.values(column)
        return group_rates(self.apply, self.outcomes, values, codes[self.probe], self.people)

    def values(self, column: str) -> tuple[list[str], Rows]:
        """The distinct values among the probes, and each probe's position among them."""
        rows, names = self._recordings
        found: dict[tuple[str, str], str] = {}
        keys = zip(names, self.index["label"][rows], strict=True)
        for key, cell in zip(keys, map(clean_label, self._cells(column)[rows]), strict=True):
            found[key] = cell if found.get(key, cell) == cell else MIXED
        probes = zip(self.table.probes, self.table.columns["truth"], strict=True)
        values, codes = coded(np.array([found.get(probe, "") for probe in probes], object))
        return values.tolist(), codes

    @cached_property
    def _recordings(self) -> tuple[Rows, NDArray[Any]]:
        """The entries of the index that may be part of a probe, and the name of that probe."""
        index, protocol = self.index, self.table.attributes["protocol"]
        if protocol in ("probes", "trials"):
            return (rows := index.usable("probe")), index["group"][rows]
        if protocol == "alternate":
            labels = Groups.by(index, index.usable("enroll"), "label")
            rows = np.concatenate([np.sort(members)[1::2] for members in labels.members])
            return rows, index["label"][rows] + ":test"
        return (rows := index.usable("enroll")), index["name"][rows]

    def _cells(self, column: str) -> NDArray[Any]:
        store, parts = self.index.store, []
        for path in self.index.recordings.paths:
            if column in (extras := columns_of(store, [path])):
                [cells] = store.get(path, f"extra{extras.index(column)}").values()
            elif column == "channel":
                numbers = store.get(path, column)[column]
                cells = np.where(numbers < 0, "", numbers.astype(str)).astype(object)
            elif column in OWN_COLUMNS:
                cells = store.get(path, column)[column]
            else:
                cells = np.full(store.length(path), "", object)
            parts.append(cells)
        return np.concatenate(parts)[self.index["recording"]]


def _sheets(block: Block, first: int) -> Iterator[Sheet]:
    for truth, scores in block.rows():
        known = np.flatnonzero(truth != UNLABELLED)
        yield Sheet(first + known, scores[known], truth[known], np.arange(scores.shape[1]))
        first += len(truth)
