"""Reading signatures, and scoring probes against them a tile at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from gmia_dist.errors import InputError, StoreError
from gmia_dist.scoring.backend import Backend
from gmia_dist.scoring.calibration import Calibration
from gmia_dist.scoring.method import Floats, Method, Model, Templates
from gmia_dist.settings import Settings
from gmia_dist.store.layout import SEEN, State
from gmia_dist.store.store import Store
from gmia_dist.text import some

PROBE_BYTES = 128 << 20  # of one probe's segments that are used: over an hour of speech
TILE_BYTES = 8 << 20  # small parts are joined up to this, so that matrix products stay large

Tile = tuple[Floats, Floats]  # the signatures and the norms of some labels


@dataclass(frozen=True)
class Scorer:
    """All that scoring needs. The templates are in memory, or a stored gallery's."""

    method: Method
    model: Model
    templates: "Sequence[Templates] | StoredGallery"
    calibration: Calibration | None = None  # only where scores are reported as likelihood ratios

    def reported(self, raw: Floats, probes: Floats) -> Floats:
        """The raw (probes, labels) scores of these rows, as users see them."""
        return raw if self.calibration is None else self.calibration.llr(raw, probes)

    def tiles(self) -> Iterator[Tile]:
        if isinstance(self.templates, StoredGallery):
            return self.templates.tiles()
        return ((each.signature, each.norms) for each in self.templates)

    def raw_scores(self, probes: Floats, labels: NDArray[np.intp] | None = None) -> Floats:
        """The (probes, labels) scores, against every label or against those at sorted positions."""
        first, columns = 0, []
        for signatures, norms in self.tiles():
            last = first + len(signatures)
            if labels is not None:
                rows = labels[(labels >= first) & (labels < last)] - first
                signatures, norms = signatures[rows], norms[rows]
            if len(signatures):
                columns.append(self.method.score(probes, signatures, norms, self.model))
            first = last
        return columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)


class StoredGallery(NamedTuple):
    """A gallery in a store: labels, the parts that hold their templates, and their model."""

    store: Store
    path: str
    attributes: dict[str, Any]

    @classmethod
    def at(cls, store: Store, path: str) -> "StoredGallery":
        return cls(store, path, store.attributes(path))

    @classmethod
    def published(cls, store: Store, state: State) -> "StoredGallery":
        return cls.at(store, store.result(state, "gallery", "enroll"))

    @property
    def medium(self) -> str:
        return Settings.from_dict(self.attributes["settings"]).front_end.medium

    @property
    def calibration(self) -> Calibration | None:
        return _calibration(self.attributes["calibration"])

    @property
    def model_calibration(self) -> Calibration | None:
        """The calibration before recordings with the role `calibration` were fitted to it."""
        return _calibration(self.attributes["model_calibration"])

    @property
    def is_outdated(self) -> bool:
        """Whether another release made it, so that today's code cannot read its model."""
        return bool(self.attributes["version"] != versions(self.attributes["settings"]))

    def backend(self) -> Backend:
        if self.is_outdated:
            raise StoreError(
                f"{self.store.url} was enrolled by another release. Run `gmia-dist enroll` on it."
            )
        return Settings.from_dict(self.attributes["settings"]).front_end.backend()

    def scorer(self) -> Scorer:
        backend, model = self.backend(), read_model(self.store, self.attributes["model"])
        return Scorer(backend, model, self, self.calibration if backend.gives_llr else None)

    def tiles(self) -> Iterator[Tile]:
        held: list[Floats] = []
        features, left = self.attributes["features"], self.attributes["labels"]
        for path, _ in self.attributes["templates"]:
            for block in self.store.array(path).blocks():
                held.append(block)
                left -= len(block)
                if not left or sum(block.nbytes for block in held) >= TILE_BYTES:
                    tile, held = held[0] if len(held) == 1 else np.concatenate(held), []
                    yield tile[:, :features], tile[:, features:]

    def place(self, position: int) -> tuple[str, int]:
        """The part that holds a label's template, and its row there."""
        for path, rows in self.attributes["templates"]:
            if position < rows:
                return path, position
            position -= rows
        raise IndexError(position)

    def part(self, path: str, rows: slice = slice(None)) -> Tile:
        signatures, norms = np.hsplit(self.store.array(path)[rows], [self.attributes["features"]])
        return signatures, norms

    def signature(self, position: int) -> Floats:
        path, row = self.place(position)
        return self.part(path, slice(row, row + 1))[0][0]


def _calibration(stored: dict[str, Any] | None) -> Calibration | None:
    return msgspec.convert(stored, Calibration) if stored else None


def versions(settings: dict[str, Any]) -> list[int]:
    """Those of the code that shapes the signatures of a store with these settings."""
    return [Settings.from_dict(settings).front_end.version, Backend.version]


def no_such_label(store: Store, label: str, known: Sequence[str], outcome: str = "") -> InputError:
    close = some(get_close_matches(label, known[:10_000]) or known, 3)
    return InputError(f"{store.url} has no label {label!r}{outcome}. It has, for instance: {close}")


def read_model(store: Store, path: str) -> Model:
    return {name: values for name, values in store.get(path).items() if name != SEEN}
