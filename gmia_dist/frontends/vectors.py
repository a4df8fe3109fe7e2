"""The `vectors` preset: rows that another tool computed, such as embeddings or spectra."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np

from gmia_dist.frontends.base import FrontEnd, segments_of
from gmia_dist.frontends.extraction import Source
from gmia_dist.media.vectors import read_vectors
from gmia_dist.scoring.evidence import Evidence, Learned, Samples, Whiten
from gmia_dist.scoring.method import Background, Floats, Group, Model, unit_rows

# A network has whitened its embeddings on far more people than a store holds, so this is gentle.
EMBEDDINGS = Whiten(rank=256, shrinkage=8, prior=50, common=2, between=0.15, what="unit rows")


class Vectors(FrontEnd, frozen=True, kw_only=True):
    """Each row of a `.npy` file is a segment. Scores are cosines."""

    unit_length: bool = False  # scale each row to length 1 first
    whiten: bool = True  # centre the rows, whiten them, and scale them to length 1

    medium: ClassVar[str] = "vectors"
    enroll_settings: ClassVar[tuple[str, ...]] = ("unit_length", "whiten")

    @property
    def evidence(self) -> Sequence[Evidence]:
        return [Evidence(whiten=EMBEDDINGS if self.whiten else None)]

    def segments(self, source: Source) -> Iterable[Floats]:
        return read_vectors(source.file, source.view)

    def learn(self, background: Background) -> Learned:
        if not self.whiten or len(background.groups) < 2:
            return Learned({})
        rows = [self.problems(group, {})[0] for group in background.groups]
        labels = np.repeat(range(len(rows)), list(map(len, rows)))
        return Learned({}, [Samples(np.concatenate(rows), labels)])

    def traits(self, groups: Sequence[Group]) -> Floats:
        means = super().traits(groups)
        return unit_rows(means) if self.unit_length else means

    def problems(self, group: Group, model: Model) -> list[Floats]:
        rows = segments_of(group)
        return [unit_rows(rows) if self.unit_length else rows]
