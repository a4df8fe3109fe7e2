"""The index: each recording beside the place of its segments, and the hashes that name them."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, filterfalse
from typing import Any

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from gmia_dist.media.view import COLUMNS
from gmia_dist.settings import Settings
from gmia_dist.store.layout import ADDED, KINDS, State
from gmia_dist.store.segments import Rows, Selection, places
from gmia_dist.store.store import Store, Table, fingerprint
from gmia_dist.text import clean_label

Hashes = NDArray[np.uint64]

AT_ONCE = 1 << 16  # rows that are turned into Python objects
Reasons = dict[str, list[int]]  # each with the `Index.marks` of the recordings that it holds for


class Recordings:
    """Tables of recordings, end to end. A column is read when it is first used."""

    def __init__(self, store: Store, paths: Sequence[str], rows: Rows | None = None) -> None:
        self.store, self.paths, self.rows = store, list(paths), rows
        self._read: list[NDArray[Any]] = []
        self._columns: Table = {}

    def __getitem__(self, column: str) -> NDArray[Any]:
        if column not in self._columns:
            found = [self.store.get(path, column)[column] for path in self.paths]
            self._read += found  # so that the store gives them to others without reading again
            whole = found[0] if len(found) == 1 else np.concatenate(found)
            own = whole if self.rows is None else whole[self.rows]
            if column == "group":  # most are labels, and can share their memory
                own = np.where(own == self["label"], self["label"], own)
            self._columns[column] = own
        return self._columns[column]

    def where(self, kept: NDArray[np.bool_]) -> "Recordings":
        """Only some rows of whole tables."""
        return self if kept.all() else Recordings(self.store, self.paths, np.flatnonzero(kept))

    def without(self, removed: Sequence[str]) -> "Recordings":
        """Less what the sources have of these labels. What was added since stays."""
        if not removed:
            return self
        return self.where(~self.owned_by(set(removed)) | (self["source"] == ADDED))

    def owned_by(self, labels: Collection[str]) -> NDArray[np.bool_]:
        """Which are these labels'. The entry of a trial list goes by its own name too."""
        owned = among(self["label"], labels)
        return owned if self.trials is None else owned | among(self["group"], labels)

    @cached_property
    def added(self) -> Hashes:
        """The hash of the bytes that `add` was given, or 0 for the recording of a source."""
        given = self["source"] == ADDED
        contents = np.zeros(len(given), np.uint64)
        if count := int(given.sum()):  # they come last
            stamps = deque(chain.from_iterable(self.blocks("stamp")), count)
            contents[given] = np.array([int(stamp) for stamp in stamps], np.uint64)
        return contents

    @cached_property
    def trials(self) -> str | None:
        """The path of the trial list that set the roles, if one did."""
        path: str | None = self.store.attributes(self.paths[0])["trials"]
        return path

    def blocks(self, column: str) -> Iterator[NDArray[Any]]:
        """A column that is always stored, in pieces, none of which is kept."""
        first = 0
        for block in (
            b for path in self.paths for b in self.store.array(f"{path}/{column}").blocks()
        ):
            if self.rows is None:
                yield block
            else:
                own = slice(*np.searchsorted(self.rows, [first, first + len(block)]))
                yield block[self.rows[own] - first]
            first += len(block)

    @cached_property
    def stamped(self) -> NDArray[np.bool_]:
        """Whether each file's stamp would tell of a change."""
        return np.concatenate([block != "" for block in self.blocks("stamp")])

    def files(self) -> Hashes:
        return hashes(self["url"], self["size"], chain.from_iterable(self.blocks("stamp")))

    def views(self) -> Hashes:
        def rows(first: int) -> NDArray[np.float64]:
            numbers = np.stack([self[name][first : first + AT_ONCE] for name in COLUMNS], axis=1)
            return np.where(np.isnan(numbers), -np.inf, numbers)  # NaN has many bit patterns

        each = chain.from_iterable(map(rows, range(0, len(self["start"]), AT_ONCE)))
        return np.fromiter(map(xxhash.xxh3_64_intdigest, each), np.uint64)


class Index:
    """An entry for each recording and each channel copy, with its recording's columns too."""

    def __init__(self, store: Store, path: str) -> None:
        self.store, self.path = store, path
        self.attributes = store.attributes(path)
        self.recordings = Recordings(store, self.attributes["tables"])
        self._columns: Table = {}
        self._codes: dict[str, tuple[NDArray[Any], Rows]] = {}

    def __getitem__(self, column: str) -> NDArray[Any]:
        if column in KINDS["index"].variables and column not in self._columns:
            self._columns |= self.store.get(self.path, column)
        elif column not in self._columns:
            whole, rows = self.recordings[column], self["recording"]
            self._columns[column] = (
                whole[rows] if whole.strides[0] else np.broadcast_to(whole[0], len(rows))
            )
        return self._columns[column]

    def names(self, entries: Rows) -> NDArray[Any]:
        """The names of a few entries, without holding those of all."""
        rows, which = np.unique_inverse(self["recording"][entries])
        return np.concatenate(
            [*Recordings(self.store, self.recordings.paths, rows).blocks("name")]
        )[which]

    def codes(self, column: str) -> tuple[NDArray[Any], Rows]:
        if column not in self._codes:
            self._codes[column] = coded(self[column])
        return self._codes[column]

    @cached_property
    def copies(self) -> Rows:
        """How many channel copies follow each entry. That of a copy is -1."""
        copies = np.full(len(self["copy"]), -1)
        originals = np.flatnonzero(self["copy"] == "")
        copies[originals] = np.diff(originals, append=len(copies)) - 1
        return copies

    def skipped(self) -> list[tuple[str, str]]:
        """The name and the problem of each recording that gave no segments."""
        if not self.attributes["skipped"]:
            return []
        rows = np.flatnonzero(self["count"] == 0)
        return list(dict.fromkeys(zip(self.names(rows), self["problem"][rows], strict=True)))

    def marks(self, rows: Rows) -> Hashes:
        """What a result keeps to point at recordings, so that it holds nobody's name."""
        return hashes(self["id"][rows].tolist(), self["label"][rows])

    def marked(self, reasons: Reasons, role: str) -> list[tuple[str, str, str]]:
        """The name, the label and the reason of each such recording that is still listed."""
        if not reasons:
            return []
        why = {mark: reason for reason, marks in reasons.items() for mark in marks}
        rows = self.usable(role)
        listed = zip(
            self["name"][rows], self["label"][rows], self.marks(rows).tolist(), strict=True
        )
        return [(name, label, why[mark]) for name, label, mark in listed if mark in why]

    def usable(self, *roles: str) -> Rows:
        """The recordings of these roles that gave segments, without their copies."""
        wanted = np.logical_or.reduce([self["role"] == role for role in roles])
        return np.flatnonzero(wanted & (self["count"] > 0) & (self.copies >= 0) & ~self["repeat"])

    def select(self, rows: Rows, bounds: Rows | None = None) -> Selection:
        """These entries, in groups or else as one."""
        names = ("part", "row", "count", "key", "id", "copy", "session")
        entries = {name: self[name][rows] for name in names}
        parts, width = self.attributes["parts"], self.attributes["width"]
        bounds = np.array([0, len(rows)]) if bounds is None else bounds
        return Selection(self.store, parts, width, entries, bounds)


def among(texts: NDArray[Any], labels: Collection[str]) -> NDArray[np.bool_]:
    """Which texts are one of these labels. Format 1 kept labels as their sources spelled them."""
    odd = [each for each in set(filterfalse(str.isascii, texts)) if clean_label(each) in labels]
    return places(map(str.strip, texts), [*labels, *map(str.strip, odd)]) >= 0


def coded(texts: NDArray[Any]) -> tuple[NDArray[Any], Rows]:
    """The distinct texts, sorted, and the position of each text among them."""
    if not texts.strides[0]:
        return texts[:1], np.zeros(len(texts), np.int64)
    plain = texts.tolist()
    order = np.array(sorted(range(len(plain)), key=plain.__getitem__), np.int64)
    new = np.append(True, texts[order[1:]] != texts[order[:-1]])[: len(texts)]
    codes = np.empty(len(texts), np.int64)
    codes[order] = np.cumsum(new) - 1
    return texts[order[new]], codes


def hashed(*values: object) -> int:
    return xxhash.xxh3_64_intdigest(msgspec.msgpack.encode(values))


def hashes(*columns: Iterable[object]) -> Hashes:
    def plain(column: Iterable[object]) -> Iterable[object]:
        if not isinstance(column, np.ndarray):
            return column
        starts = range(0, len(column), AT_ONCE)
        return chain.from_iterable(column[at : at + AT_ONCE].tolist() for at in starts)

    return np.fromiter(map(hashed, *map(plain, columns)), np.uint64)


def extraction_key(settings: Settings, state: State) -> str:
    """All that shapes segments besides the recording. A network enters as its file's hash."""
    networks = {name: state.published.get(name) for name in settings.front_end.networks()}
    shaping = settings.to_dict()["extract"] | networks
    return fingerprint(settings.preset, settings.front_end.version, shaping)
