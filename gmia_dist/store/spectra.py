"""Finding and reading the segments of recordings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmia_dist.frontends.base import Floats
from gmia_dist.store.store import Store

Rows = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Selection:
    """Groups of recordings, and where their segments are. Small enough to send with a task."""

    store: Store
    parts: list[str]
    width: int
    part: Rows  # of each recording, as a position in `parts`
    start: Rows
    count: Rows
    bounds: Rows  # group g is recordings bounds[g] to bounds[g + 1]

    def __len__(self) -> int:
        return len(self.bounds) - 1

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
        rows = slice(self.bounds[first], self.bounds[last])
        used, part = np.unique(self.part[rows], return_inverse=True)
        bounds = self.bounds[first : last + 1] - self.bounds[first]
        parts = [self.parts[number] for number in used]
        return Selection(
            self.store, parts, self.width, part, self.start[rows], self.count[rows], bounds
        )

    def capped(self, size: int) -> "Selection":
        """With each group of more than `size` bytes cut to the same share of every recording."""
        share = np.repeat(np.minimum(1, size / self.sizes), np.diff(self.bounds))
        return replace(self, count=np.ceil(self.count * share).astype(np.int64))

    def pieces(self, size: int) -> "Selection":
        """A group for each recording, or for each equal piece of one of more than `size` bytes."""
        pieces = np.minimum(self.count, -(-self.count * self.width * 4 // size))
        owner = np.repeat(np.arange(len(pieces)), pieces)
        number = np.arange(len(owner)) - np.repeat(np.cumsum(pieces) - pieces, pieces)
        first, last = (self.count[owner] * (number + end) // pieces[owner] for end in (0, 1))
        return replace(
            self,
            part=self.part[owner],
            start=self.start[owner] + first,
            count=last - first,
            bounds=np.arange(len(owner) + 1),
        )

    def groups(self) -> list[list[Floats]]:
        """Read the segments, by group and then by recording."""
        recordings = self.recordings()
        return [recordings[first:last] for first, last in pairwise(self.bounds.tolist())]

    def recordings(self) -> list[Floats]:
        """Read the segments of each recording. Neighbours are fetched together."""
        found: list[Any] = [None] * len(self.part)
        starts, stops = self.start.tolist(), (self.start + self.count).tolist()
        for number, path in enumerate(self.parts):
            members = np.flatnonzero(self.part == number)
            if not len(members):
                continue
            array = self.store.array(path)
            for run in self._runs(members, array.chunk_rows):
                first, last = starts[run[0]], max(stops[member] for member in run)
                rows = array[first:last]
                sparse = 2 * self.count[run].sum() < len(rows)  # a view would keep it all
                for member in run:
                    view = rows[starts[member] - first : stops[member] - first]
                    found[member] = view.copy() if sparse else view
        return found

    def _runs(self, members: Rows, gap: int) -> Iterator[list[int]]:
        members = members[np.argsort(self.start[members], kind="stable")]
        reach = np.maximum.accumulate(self.start[members] + self.count[members])
        breaks = np.flatnonzero(self.start[members][1:] - reach[:-1] > gap) + 1
        return (run.tolist() for run in np.split(members, breaks))


class Index:
    """The scanned recordings beside their places in the parts, a row each."""

    def __init__(self, store: Store, path: str) -> None:
        self.store, self.path = store, path
        self.attributes = store.attributes(path)
        self._columns: dict[str, NDArray[Any]] = {}

    def __getitem__(self, column: str) -> NDArray[Any]:
        if column not in self._columns:
            own = column in self.attributes["arrays"]
            path = self.path if own else self.attributes["recordings"]
            self._columns |= self.store.get(path, column)
        return self._columns[column]

    @cached_property
    def trials(self) -> str | None:
        """The path of the trial list that set the roles, if one did."""
        path: str | None = self.store.attributes(self.attributes["recordings"])["trials"]
        return path

    def skipped(self) -> list[tuple[str, str]]:
        """The name and the problem of each recording that gave no segments."""
        if not self.attributes["skipped"]:
            return []
        rows = self["count"] == 0
        return list(dict.fromkeys(zip(self["name"][rows], self["problem"][rows], strict=True)))

    def usable(self, *roles: str) -> Rows:
        """The recordings of these roles that gave segments."""
        wanted = np.logical_or.reduce([self["role"] == role for role in roles])
        return np.flatnonzero(wanted & (self["count"] > 0))

    def select(self, groups: Sequence[Rows]) -> Selection:
        rows = np.concatenate([np.empty(0, np.int64), *groups])
        bounds = np.cumsum([0, *map(len, groups)])
        part, start, count = (self[column][rows] for column in ("part", "row", "count"))
        parts, width = self.attributes["parts"], self.attributes["width"]
        return Selection(self.store, parts, width, part, start, count, bounds)


def places(names: Iterable[str], among: Iterable[str]) -> Rows:
    """The position of each name among these, or -1."""
    positions = {name: position for position, name in enumerate(among)}
    return np.fromiter((positions.get(name, -1) for name in names), np.int64)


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
