"""Reading signatures, and scoring probes against them a tile at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import msgspec
import numpy as np
from numpy.typing import NDArray

from gmia_dist.frontends.base import Floats, Method, Model
from gmia_dist.scoring.calibration import Calibration
from gmia_dist.store.layout import SEEN
from gmia_dist.store.store import Store

PROBE_BYTES = 128 << 20  # of one probe's segments that are used: over an hour of speech
TILE_BYTES = 16 << 20  # small drafts are joined up to this, so that matrix products stay large


@dataclass(frozen=True)
class Gallery:
    """Signatures in a store, with all that is needed to score against them."""

    store: Store
    method: Method
    model_path: str
    templates: Sequence[str]  # arrays that together hold a row for each label
    calibration: Calibration | None = None

    @classmethod
    def published(cls, store: Store, path: str, method: Method) -> "Gallery":
        attributes = store.attributes(path)
        calibration = msgspec.convert(attributes["calibration"], Calibration | None)
        return cls(store, method, attributes["model"], [f"{path}/template"], calibration)

    @property
    def model(self) -> Model:
        return read_model(self.store, self.model_path)

    @property
    def gives_llr(self) -> bool:
        return self.method.calibrated and self.calibration is not None

    def reported(self, raw: Floats) -> Floats:
        """Raw scores as users see them."""
        if self.calibration is None or not self.gives_llr:
            return raw
        return np.asarray(self.calibration.llr(raw), np.float32)

    def raw_scores(self, probes: Floats, labels: NDArray[np.intp] | None = None) -> Floats:
        """The (probes, labels) scores, against every label or against those at sorted positions."""
        model, first, columns = self.model, 0, []
        for signatures, norms in self.tiles():
            last = first + len(signatures)
            if labels is not None:
                rows = labels[(labels >= first) & (labels < last)] - first
                signatures, norms = signatures[rows], norms[rows]
            if len(signatures):
                columns.append(self.method.score(probes, signatures, norms, model))
            first = last
        return columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)

    def tiles(self) -> Iterator[tuple[Floats, Floats]]:
        """The signatures and their norms, some labels at a time."""
        held: list[Floats] = []
        for number, path in enumerate(self.templates, 1):
            array = self.store.array(path)
            features, left = array.attributes["features"], array.shape[0]
            for block in array.blocks():
                held.append(block)
                left -= len(block)
                finished = number == len(self.templates) and not left
                if finished or sum(block.nbytes for block in held) >= TILE_BYTES:
                    tile, held = held[0] if len(held) == 1 else np.concatenate(held), []
                    yield tile[:, :features], tile[:, features:]


def read_model(store: Store, path: str) -> Model:
    """A background model. Its key fixes its content, so a worker reads it once for many tasks."""
    return _read_model(store.url, path)


@lru_cache(maxsize=2)
def _read_model(url: str, path: str) -> Model:
    store = Store(url)
    names = [name for name in store.names(path) if name != SEEN]
    return store.get(path, *names) if names else {}
