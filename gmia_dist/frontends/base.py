"""What a preset is: one class, whose fields are its settings."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from gmia_dist.frontends.extraction import Extraction
from gmia_dist.scoring.backend import Backend
from gmia_dist.scoring.evidence import Evidence, Expected, Learned, Samples
from gmia_dist.scoring.method import Background, Floats, Group, Model, unit_rows


class FrontEnd(Extraction, frozen=True, kw_only=True):
    """As it stands: GMIA of a label's segments, and cosine scores. Only `segments` is required."""

    lam: float | str = "relative:1"

    enroll_settings: ClassVar[tuple[str, ...]] = ()  # fields that, like `lam`, shape no segment
    sample_bytes: ClassVar[int] = 0  # of segments for `learn`. With 0, what `evidence` calls for
    # Of a label's segments that are used. With 0 all are, and `problems` must make one row of each
    # segment alone: it may be given part of a label, or many labels together.
    label_bytes: ClassVar[int] = 0
    wants_mean: ClassVar[bool] = False  # else `Background.mean` is zeros, which saves a pass
    gives_llr: ClassVar[bool] = True  # report scores as log-likelihood ratios where possible
    turn_rows: ClassVar[int] = 0  # segments that hold about 6 s, where a file may have many voices
    hertz: ClassVar[float | None] = None  # where the axis of a curve from `picture` ends

    @property
    def evidence(self) -> Sequence[Evidence]:
        """The kinds of evidence, and what the back end is to do with each."""
        return [Evidence()]

    def backend(self) -> Backend:
        return Backend(self)

    def own(self, group: Group) -> Group:
        """A label's recordings, cut down to what is that label's where they show others too."""
        return group

    def doubts(self, group: Group, model: Model) -> dict[int, str]:
        """Why `own` was not sure of a recording, by its id. Asked if there may be `several`."""
        return {}

    def refusal(self, group: Group, model: Model) -> str:
        """Why a probe is unusable under this model, if it is. `run` asks only with `several`."""
        return ""

    def problems(self, group: Group, model: Model) -> list[Floats]:
        """For each kind of evidence, an (N, D) GMIA problem or a stack of them, (P, N, D)."""
        return [segments_of(group)]

    def learn(self, background: Background) -> Learned:
        """The arrays that `problems` needs, and samples: by default each recording's mean row."""
        each = [self.problems([one], {}) for group in background.groups for one in group]
        labels = np.repeat(np.arange(len(background.groups)), list(map(len, background.groups)))
        kinds = ([rows.mean(axis=-2) for rows in kind] for kind in zip(*each, strict=True))
        return Learned({}, [Samples(unit_rows(np.stack(kind, axis=-2)), labels) for kind in kinds])

    def signatures(self, solutions: Floats) -> Floats:
        """What a gallery keeps of labels' solutions, which come end to end, a row each."""
        return solutions

    def similarity(self, kind: int, probes: Floats, signatures: Floats) -> Floats:
        """The (probes, labels) cosines of one kind of evidence, given its columns of both."""
        return probes @ signatures.T

    def expected(self, model: Model) -> Expected:
        """What is known of scores under this model, to steady its calibration."""
        return Expected()

    def traits(self, groups: Sequence[Group]) -> Floats:
        """A row for each group that shows how it was recorded: the line, the room, the camera."""
        return np.stack([segments_of(group).mean(axis=0) for group in groups])

    def novelty(self, group: Group, model: Model) -> float:
        """From 1, it is recorded unlike the background, in a way that `traits` may not show."""
        return -np.inf

    def picture(self, signature: Floats, model: Model) -> Floats:
        """A signature for people to look at: a curve, or an image."""
        return signature


def segments_of(group: Group) -> Floats:
    """The segments of some recordings, as one matrix that must not be written to."""
    return group[0].segments if len(group) == 1 else np.concatenate([r.segments for r in group])
