"""The index: each recording beside the place of its segments, and the hashes that name them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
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

Hashes = NDArray[np.uint64]
Reasons = dict[str, list[int]]  # each with the `Index.marks` of the recordings that it holds for


class Recordings:
    """Tables of recordings, end to end. A column is read when it is first used."""

    def __init__(self, store: Store, paths: Sequence[str], rows: Rows | None = None) -> None:
        self.store, self.paths, self.rows = store, list(paths), rows
        self._columns: Table = {}

    def __getitem__(self, column: str) -> NDArray[Any]:
        if column not in self._columns:
            found = [self.store.get(path, column)[column] for path in self.paths]
            whole = found[0] if len(found) == 1 else np.concatenate(found)
            self._columns[column] = whole if self.rows is None else whole[self.rows]
        return self._columns[column]

    def where(self, kept: NDArray[np.bool_]) -> "Recordings":
        """Only some rows of whole tables."""
        return self if kept.all() else Recordings(self.store, self.paths, np.flatnonzero(kept))

    def without(self, removed: Sequence[str]) -> "Recordings":
        """Less what the sources have of these labels. What was added since stays."""
        if not removed:
            return self
        return self.where((places(self["label"], removed) < 0) | (self["source"] == ADDED))

    @cached_property
    def trials(self) -> str | None:
        """The path of the trial list that set the roles, if one did."""
        path: str | None = self.store.attributes(self.paths[0])["trials"]
        return path

    def files(self) -> Hashes:
        return hashes(self["url"], self["size"].tolist(), self["stamp"])

    def views(self) -> Hashes:
        numbers = np.stack([self[name] for name in COLUMNS], axis=1)
        numbers[np.isnan(numbers)] = -np.inf  # NaN has many bit patterns
        return np.fromiter(map(xxhash.xxh3_64_intdigest, numbers), np.uint64, len(numbers))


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
            self._columns[column] = self.recordings[column][self["recording"]]
        return self._columns[column]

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
        rows = self["count"] == 0
        return list(dict.fromkeys(zip(self["name"][rows], self["problem"][rows], strict=True)))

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
        return np.flatnonzero(wanted & (self["count"] > 0) & (self.copies >= 0))

    def select(self, rows: Rows, bounds: Rows | None = None) -> Selection:
        """These entries, in groups or else as one."""
        names = ("part", "row", "count", "key", "id", "copy", "session")
        entries = {name: self[name][rows] for name in names}
        parts, width = self.attributes["parts"], self.attributes["width"]
        bounds = np.array([0, len(rows)]) if bounds is None else bounds
        return Selection(self.store, parts, width, entries, bounds)


def coded(texts: NDArray[Any]) -> tuple[NDArray[Any], Rows]:
    """The distinct texts, sorted, and the position of each text among them."""
    distinct = sorted(set(texts))
    return np.array(distinct, object), places(texts, distinct)


def hashed(*values: object) -> int:
    return xxhash.xxh3_64_intdigest(msgspec.msgpack.encode(values))


def hashes(*columns: Iterable[object]) -> Hashes:
    return np.fromiter(map(hashed, *columns), np.uint64)


def extraction_key(settings: Settings, state: State) -> str:
    """All that shapes segments besides the recording. A network enters as its file's hash."""
    networks = {name: state.published.get(name) for name in settings.front_end.networks()}
    shaping = settings.to_dict()["extract"] | networks
    return fingerprint(settings.preset, settings.front_end.version, shaping)
