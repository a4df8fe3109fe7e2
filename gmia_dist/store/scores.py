"""Reading scores, a block at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmia_dist.evaluation.metrics import Trials
from gmia_dist.scoring.method import Floats
from gmia_dist.store.segments import Rows, places
from gmia_dist.store.store import Store

TRIALS_AT_ONCE = 1 << 20
UNLABELLED = -2  # a probe's `truth` is its label's position in the gallery, -1 if none, or this

Pairs = tuple[Rows, Rows, Floats, NDArray[np.int8]]  # probe, label, score, target (-1: unknown)


@dataclass(frozen=True, eq=False)
class Block:
    """Some probes against every label. Small enough to send with a task."""

    store: Store
    path: str
    truth: Rows

    def rows(self) -> Iterator[tuple[Rows, Floats]]:
        """Runs of probes: their truth, and their (probes, labels) scores."""
        first = 0
        for scores in self.store.array(self.path).blocks():
            step = max(1, TRIALS_AT_ONCE // scores.shape[1])
            for start in range(0, len(scores), step):
                run = scores[start : start + step]
                yield self.truth[first : first + len(run)], run
                first += len(run)

    def trials(self) -> Iterator[Trials]:
        for truth, scores in self.rows():
            known = truth != UNLABELLED
            probes, labels = (np.arange(n, dtype=np.int32) for n in (known.sum(), scores.shape[1]))
            yield Trials(
                scores[known].ravel(),
                (truth[known, None] == labels).ravel(),
                np.tile(labels, len(probes)),
                np.repeat(probes, len(labels)) if len(labels) > 1 else None,
            )


class ScoreTable:
    """A scores object: every probe against every label, or the pairs of a trial list."""

    def __init__(self, store: Store, path: str) -> None:
        self.store = store
        self.attributes = store.attributes(path)
        self.columns: dict[str, NDArray[Any]] = store.get(path)
        self.listed: bool = self.attributes["listed"]
        self.probes: list[str] = self.columns["probe"].tolist()
        self.labels: list[str] = self.columns["label"].tolist()
        self.speakers: list[str] = list(dict.fromkeys(self.columns["speaker"].tolist()))

    def blocks(self) -> list[Block]:
        """The blocks of a table of all pairs."""
        truth = places(self.columns["truth"], self.labels)
        truth[self.columns["truth"] == ""] = UNLABELLED
        blocks = self.attributes["blocks"]
        ends = np.cumsum([probes for _, probes in blocks])
        return [
            Block(self.store, path, truth[end - probes : end])
            for (path, probes), end in zip(blocks, ends, strict=True)
        ]

    def pairs(self) -> Iterator[Pairs]:
        """Every scored pair. Those of a trial list come in its order."""
        if self.listed:
            yield self._listed()
            return
        first, labels = 0, np.arange(len(self.labels))
        for block in self.blocks():
            for truth, scores in block.rows():
                target = (truth[:, None] == labels).astype(np.int8)
                target[truth == UNLABELLED] = -1
                probes = np.repeat(np.arange(first, first := first + len(truth)), len(labels))
                yield probes, np.tile(labels, len(truth)), scores.ravel(), target.ravel()

    def listed_trials(self) -> Trials:
        probes, labels, scores, targets = self._listed()
        speakers = places(self.columns["speaker"], self.speakers)
        return Trials.known(scores, targets, probes, labels, speakers[labels])

    def _listed(self) -> Pairs:
        probes = self.columns["trial_probe"]
        scores = np.empty(len(probes), np.float32)
        blocks = [self.store.array(path)[:][0] for path, _ in self.attributes["blocks"]]
        scores[np.argsort(probes, kind="stable")] = np.concatenate([scores[:0], *blocks])
        return probes, self.columns["trial_label"], scores, self.columns["trial_target"]
