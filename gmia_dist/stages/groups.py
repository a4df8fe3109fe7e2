"""Recordings grouped into labels or probes, in an order that follows from their bytes alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmia_dist.store.index import Index
from gmia_dist.store.segments import Rows, Selection, batches, ranks
from gmia_dist.store.store import fingerprint

TASK_BYTES = (1 << 20, 64 << 20)  # of segments for one task: at least, at most
TASKS = 6  # into which a job between those sizes is split


@dataclass(frozen=True, eq=False)
class Groups:
    index: Index
    names: NDArray[Any]
    rows: Rows  # entries of the index, group after group
    sizes: Rows  # how many of them each group has
    labelled: bool = True  # whether their labels are to be used

    @classmethod
    def by(cls, index: Index, rows: Rows, column: str) -> "Groups":
        """A group for each value of a column, sorted. A recording with none is by itself."""
        names, codes = index.codes(column)
        codes, ids = codes[rows], index["id"][rows]
        if (nameless := (names == "")[codes]).any():
            codes[nameless] = len(names) + np.unique_inverse(ids[nameless]).inverse_indices
        rows = rows[np.lexsort((ids, codes))]
        sizes = np.unique_counts(codes).counts
        return cls(index, index[column][rows[np.cumsum(sizes) - sizes]], rows, sizes)

    @classmethod
    def of(cls, index: Index, names: NDArray[Any], members: Sequence[Rows]) -> "Groups":
        rows = np.concatenate([np.empty(0, np.int64), *members])
        return cls(index, names, rows, np.array(list(map(len, members)), np.int64))

    @classmethod
    def each(cls, index: Index, rows: Rows) -> "Groups":
        """A group for each recording, under its name."""
        return cls(index, index.names(rows), rows, np.ones_like(rows))

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, groups: NDArray[Any]) -> "Groups":
        sizes = self.sizes[groups]
        rows = self.rows[np.repeat(self.bounds[:-1][groups], sizes) + ranks(sizes)]
        return replace(self, names=self.names[groups], rows=rows, sizes=sizes)

    @property
    def bounds(self) -> Rows:
        return np.concatenate([[0], np.cumsum(self.sizes)])

    @property
    def firsts(self) -> Rows:
        return self.rows[self.bounds[:-1]]

    @property
    def members(self) -> list[Rows]:
        return np.split(self.rows, self.bounds[1:-1])

    @property
    def labels(self) -> NDArray[Any]:
        return self.index["label"][self.firsts] if self.labelled else np.full(len(self), "", object)

    def where(self, kept: NDArray[np.bool_]) -> "Groups":
        """With only some of `rows`. Each group must keep one."""
        sizes = np.add.reduceat(kept, self.bounds[:-1], dtype=np.int64)
        return replace(self, rows=self.rows[kept], sizes=sizes)

    def shuffled(self) -> "Groups":
        """In an order that has nothing to do with their names, nor with their sizes."""
        return self[np.argsort(self.index["id"][self.firsts].byteswap(), kind="stable")]

    def with_copies(self) -> "Groups":
        """With each recording followed by its channel copies."""
        entries = 1 + self.index.copies[self.rows]
        sizes = np.diff(np.concatenate([[0], np.cumsum(entries)])[self.bounds])
        return replace(self, rows=np.repeat(self.rows, entries) + ranks(entries), sizes=sizes)

    def select(self) -> Selection:
        return self.index.select(self.rows, self.bounds)


def task_runs(selection: Selection, most: int) -> list[slice]:
    """Split groups among tasks by their bytes. The cluster has no say, so keys outlast it."""
    sizes = selection.sizes
    return batches(sizes, np.clip(sizes.sum() / TASKS * 1.1, *TASK_BYTES), max(1, most))


def key_of(selection: Selection) -> str:
    """A fingerprint of the groups' segments, whatever they are called or wherever stored."""
    return fingerprint(
        [selection.entries[k] for k in ("key", "count", "session")], selection.bounds
    )


def taking_turns(members: Rows, kinds: NDArray[Any]) -> Rows:
    """Recordings with their sessions or folds taking turns, so that any first few span them."""
    counters: dict[object, Iterator[int]] = defaultdict(count)
    turns = [next(counters[kind]) for kind in kinds.tolist()]
    return members[np.argsort(turns, kind="stable")]
