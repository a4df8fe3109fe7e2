"""The `vectors` preset: rows that another tool computed, such as embeddings or spectra."""

from collections.abc import Iterable
from typing import ClassVar

from gmia_dist.frontends.base import FrontEnd, segments_of
from gmia_dist.frontends.extraction import Source
from gmia_dist.media.vectors import read_vectors
from gmia_dist.scoring.method import Floats, Group, Model, unit_rows


class Vectors(FrontEnd, frozen=True, kw_only=True):
    """Each row of a `.npy` file is a segment. Scores are cosines."""

    unit_length: bool = False  # scale each row to length 1 first

    medium: ClassVar[str] = "vectors"
    enroll_settings: ClassVar[tuple[str, ...]] = ("unit_length",)

    def segments(self, source: Source) -> Iterable[Floats]:
        return read_vectors(source.file, source.view)

    def problems(self, group: Group, model: Model) -> list[Floats]:
        rows = segments_of(group)
        return [unit_rows(rows) if self.unit_length else rows]
