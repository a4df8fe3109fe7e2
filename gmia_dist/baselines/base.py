"""What all baselines share: bounded reading, and scores normalised against a cohort."""

from collections.abc import Sequence
from typing import ClassVar

import msgspec
import numpy as np

from gmia_dist.errors import InputError
from gmia_dist.scoring.cohort import cohort_statistics
from gmia_dist.scoring.method import Background, Floats, Group, Model, Templates, originals_of

SAMPLE_BYTES = 96 << 20  # of segments that a baseline learns from
LABEL_BYTES = 16 << 20  # of one label's segments that it enrols
COHORT = 200  # the most labels that a probe's scores are normalised against


class Baseline(msgspec.Struct, frozen=True, kw_only=True):
    """A `Method` that solves no GMIA problem. Its scores are T-normalised."""

    sample_bytes: int = SAMPLE_BYTES
    label_bytes: int = LABEL_BYTES

    wants_mean: ClassVar[bool] = False

    def fit(self, background: Background) -> Model:
        """What is learned from the background, besides the cohort."""
        raise NotImplementedError

    def references(self, groups: Sequence[Group], model: Model) -> Floats:
        """A row for each label."""
        raise NotImplementedError

    def queries(self, groups: Sequence[Group], model: Model) -> Floats:
        """A row for each probe."""
        raise NotImplementedError

    def similarity(self, queries: Floats, references: Floats) -> Floats:
        """The (probes, labels) scores, before they are normalised."""
        return queries @ references.T

    def learn(self, background: Background) -> Model:
        if not background.groups:
            raise InputError("needs recordings with the role `background` to learn from")
        background = background._replace(groups=_originals(background.groups))
        model = self.fit(background)
        return model | {"cohort": self.references(background.groups[:COHORT], model)}

    def enroll(self, groups: Sequence[Group], model: Model) -> Templates:
        groups = _originals(groups)
        no_norms = np.empty((len(groups), 0), dtype=np.float32)
        return Templates(self.references(groups, model), no_norms, np.full(len(groups), np.nan))

    def probes(self, groups: Sequence[Group], model: Model) -> Floats:
        """The mean and the spread of each probe's scores against the cohort, then its query."""
        queries = self.queries(groups, model)
        others = self.similarity(queries, model["cohort"])
        return np.hstack([cohort_statistics(others, COHORT), queries])

    def score(self, probes: Floats, signatures: Floats, norms: Floats, model: Model) -> Floats:
        return (self.similarity(probes[:, 2:], signatures) - probes[:, :1]) / probes[:, 1:2]


def _originals(groups: Sequence[Group]) -> list[Group]:
    """Less the channel copies, which only harm a method that is not made for them."""
    return list(map(originals_of, groups))
