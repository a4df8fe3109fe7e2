"""The `vectors` preset: rows that another tool computed, such as embeddings or spectra."""

from collections.abc import Iterator
from typing import BinaryIO, ClassVar

import numpy as np

from gmia_dist.frontends.base import Extractor, Floats, Group, Method, Model, unit_rows
from gmia_dist.media.vectors import read_vectors
from gmia_dist.media.view import View


class VectorRows(Extractor, frozen=True):
    """Each row of a `.npy` file is a segment, unchanged."""

    medium: ClassVar[str] = "vectors"

    def extract(self, file: BinaryIO, view: View) -> Iterator[Floats]:
        return read_vectors(file, view)


class Vectors(Method, frozen=True):
    """GMIA of a label's rows, and cosine scores."""

    unit_length: bool = False  # scale each row to length 1 first

    def problems(self, group: Group, model: Model) -> list[Floats]:
        rows = group[0] if len(group) == 1 else np.concatenate(group)
        return [unit_rows(rows) if self.unit_length else rows]
