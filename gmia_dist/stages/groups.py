"""Recordings grouped into labels or probes, in an order that no file name affects."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmia_dist.store.spectra import Index, Rows, Selection, batches, places
from gmia_dist.store.store import fingerprint

TASK_BYTES = (1 << 20, 64 << 20)  # of segments for one task: at least, at most
TASKS = 6  # into which a job between those sizes is split


@dataclass(frozen=True)
class Groups:
    index: Index
    names: NDArray[Any]
    members: Sequence[Rows]  # rows of the index
    labelled: bool = True  # whether their labels are to be used

    @classmethod
    def by(cls, index: Index, rows: Rows, names: NDArray[Any], sort: bool = True) -> "Groups":
        """Group rows by their names, which are sorted or else in the order of first appearance.

        A group's recordings are in the order of their hashes.
        """
        unique = sorted(set(names)) if sort else list(dict.fromkeys(names))
        codes = places(names, unique)
        order = np.lexsort((index["digest"][rows].astype("S16"), codes))
        ends = np.cumsum(np.bincount(codes)).tolist()
        ordered = rows[order]
        members = [ordered[first:last] for first, last in zip([0, *ends], ends, strict=False)]
        return cls(index, np.array(unique, object), members)

    @classmethod
    def each(cls, index: Index, rows: Rows) -> "Groups":
        """A group for each recording, under its name."""
        return cls(index, index["name"][rows], list(rows[:, None]))

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, groups: slice) -> "Groups":
        return Groups(self.index, self.names[groups], self.members[groups])

    @property
    def rows(self) -> Rows:
        return np.concatenate([np.empty(0, np.int64), *self.members])

    @property
    def labels(self) -> NDArray[Any]:
        if not self.labelled:
            return np.full(len(self), "", object)
        return self.index["label"][[members[0] for members in self.members]]

    def select(self) -> Selection:
        return self.index.select(self.members)

    def key(self) -> str:
        """A fingerprint of the groups' segments, whatever they are called or wherever stored."""
        return fingerprint(self.index["digest"][self.rows], list(map(len, self.members)))


def task_runs(selection: Selection, most: int) -> list[slice]:
    """Split groups among tasks by their bytes. The cluster has no say, so keys outlast it."""
    sizes = selection.sizes
    return batches(sizes, np.clip(sizes.sum() / TASKS * 1.1, *TASK_BYTES), max(1, most))


def taking_turns(members: Rows, kinds: NDArray[Any]) -> Rows:
    """Recordings with their sessions or folds taking turns, so that any first few span them."""
    counters: dict[object, Iterator[int]] = defaultdict(count)
    turns = [next(counters[kind]) for kind in kinds.tolist()]
    return members[np.argsort(turns, kind="stable")]
