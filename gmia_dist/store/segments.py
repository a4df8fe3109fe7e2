"""Reading the segments of groups of recordings."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmia_dist.scoring.method import Floats, Group, Recording
from gmia_dist.store.store import Store, Table

Rows = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Selection:
    """Groups of recordings, and where their segments are. Small enough to send with a task."""

    store: Store
    parts: list[str]
    width: int
    entries: Table  # the index's `part`, `row`, `count`, `key`, and what a `Recording` holds
    bounds: Rows  # group g is entries bounds[g] to bounds[g + 1]

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def count(self) -> Rows:
        return self.entries["count"]

    @property
    def segments(self) -> Rows:
        """How many segments each group has."""
        return np.diff(np.concatenate([[0], np.cumsum(self.count)])[self.bounds])

    @property
    def sizes(self) -> Rows:
        """Bytes in each group."""
        return self.segments * self.width * 4

    def __getitem__(self, groups: slice) -> "Selection":
        first, last, _ = groups.indices(len(self))
        entries = take(self.entries, slice(self.bounds[first], self.bounds[last]))
        used, entries["part"] = np.unique(entries["part"], return_inverse=True)
        bounds = self.bounds[first : last + 1] - self.bounds[first]
        return Selection(self.store, [self.parts[n] for n in used], self.width, entries, bounds)

    def cut(self, count: NDArray[Any]) -> "Selection":
        """With only the first `count` segments of each recording."""
        return replace(self, entries=self.entries | {"count": count.astype(np.int64)})

    def capped(self, size: int) -> "Selection":
        """With each group of more than `size` bytes cut to the same share of every recording."""
        share = np.repeat(np.minimum(1, size / self.sizes), np.diff(self.bounds))
        return self.cut(np.ceil(self.count * share))

    def pieces(self, size: int) -> "Selection":
        """A group for each recording, or for each equal piece of one of more than `size` bytes."""
        pieces = np.minimum(self.count, -(-self.count * self.width * 4 // size))
        entries = take(self.entries, np.repeat(np.arange(len(pieces)), pieces))
        number, of = ranks(pieces), np.repeat(pieces, pieces)
        first, last = (entries["count"] * (number + end) // of for end in (0, 1))
        entries |= {"row": entries["row"] + first, "count": last - first}
        return replace(self, entries=entries, bounds=np.arange(len(number) + 1))

    def groups(self) -> list[Group]:
        """Read the recordings, by group."""
        about = (self.entries[name].tolist() for name in Recording._fields[1:])
        recordings = list(map(Recording, self.read(), *about))
        return [recordings[first:last] for first, last in itertools.pairwise(self.bounds.tolist())]

    def read(self) -> list[Floats]:
        """The segments of each recording. Neighbours are fetched together."""
        part, start = self.entries["part"], self.entries["row"]
        found: list[Any] = [None] * len(part)
        starts, stops = start.tolist(), (start + self.count).tolist()
        for number in np.unique(part):
            array = self.store.array(self.parts[number])
            for run in self._runs(np.flatnonzero(part == number), array.chunk_rows):
                first, last = starts[run[0]], max(stops[member] for member in run)
                rows = array[first:last]
                sparse = 2 * self.count[run].sum() < len(rows)  # a view would keep it all
                for member in run:
                    view = rows[starts[member] - first : stops[member] - first]
                    found[member] = view.copy() if sparse else view
        return found

    def _runs(self, members: Rows, gap: int) -> Iterator[list[int]]:
        start = self.entries["row"]
        members = members[np.argsort(start[members], kind="stable")]
        reach = np.maximum.accumulate(start[members] + self.count[members])
        breaks = np.flatnonzero(start[members][1:] - reach[:-1] > gap) + 1
        return (run.tolist() for run in np.split(members, breaks))


def take(table: Table, rows: NDArray[Any] | slice) -> Table:
    return {name: column[rows] for name, column in table.items()}


def ranks(sizes: Rows) -> Rows:
    """0, 1, 2, ... within each of consecutive runs of these sizes."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def places(names: Iterable[Any], among: Iterable[Any]) -> Rows:
    """The position of each name among these, or -1."""
    positions = dict(zip(among, itertools.count()))
    return np.fromiter(map(positions.get, names, itertools.repeat(-1)), np.int64)


def batches(sizes: Sequence[float] | NDArray[Any], limit: float, most: int) -> list[slice]:
    """Split items, in order, into runs of at most `most` whose sizes add up to at most `limit`.

    An item over the limit gets a run to itself.
    """
    totals = np.concatenate([[0], np.cumsum(sizes)])
    runs, first = [], 0
    while first < len(sizes):
        last = int(np.searchsorted(totals, totals[first] + limit, side="right")) - 1
        runs.append(slice(first, first := min(max(last, first + 1), first + most)))
    return runs
