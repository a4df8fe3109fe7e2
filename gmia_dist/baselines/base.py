"""What all baselines share: bounded reading, and scores normalised against a cohort."""

from collections.abc import Sequence
from itertools import groupby, islice
from typing import ClassVar

import numpy as np

from gmia_dist.errors import InputError
from gmia_dist.frontends.base import Background, Floats, Group, Method, Model, Signatures
from gmia_dist.scoring.cohort import cohort_statistics

SAMPLE_BYTES = 96 << 20  # of segments that a baseline learns from
LABEL_BYTES = 16 << 20  # of one label's segments that it enrols
COHORT = 200  # the most labels that a probe's scores are normalised against


class Baseline(Method, frozen=True, kw_only=True):
    """A method that solves no GMIA problem. Its scores are T-normalised."""

    sample_bytes: int = SAMPLE_BYTES  # type: ignore[misc]
    label_bytes: int = LABEL_BYTES  # type: ignore[misc]

    wants_mean: ClassVar[bool] = False
    calibrated: ClassVar[bool] = False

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
        if not background.recordings:
            raise InputError("needs recordings with the role `background` to learn from")
        model = self.fit(background)
        owned = groupby(zip(background.labels, background.recordings, strict=True), lambda p: p[0])
        cohort = [[recording for _, recording in own] for _, own in islice(owned, COHORT)]
        return model | {"cohort": self.references(cohort, model)}

    def signatures(self, groups: Sequence[Group], model: Model) -> Signatures:
        return Signatures(self.references(groups, model), np.full(len(groups), np.nan))

    def probes(self, groups: Sequence[Group], model: Model) -> Floats:
        """The mean and the spread of each probe's scores against the cohort, then its query."""
        queries = self.queries(groups, model)
        others = self.similarity(queries, floats(model, "cohort"))
        return np.hstack([cohort_statistics(others, COHORT), queries])

    def score(self, probes: Floats, signatures: Floats, norms: Floats, model: Model) -> Floats:
        return (self.similarity(probes[:, 2:], signatures) - probes[:, :1]) / probes[:, 1:2]


def floats(model: Model, name: str) -> Floats:
    return model[name].astype(np.float32, copy=False)
