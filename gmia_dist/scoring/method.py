"""What the stages ask of a way to recognise labels: a preset's back end, or a baseline."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Model = dict[str, NDArray[Any]]  # the background model: named arrays, stored as they are


class Recording(NamedTuple):
    """The segments of one recording, or of a channel copy of one."""

    segments: Floats  # (n, D)
    id: int = 0  # from its file's bytes and its view. A copy has its original's
    copy: str = ""  # the kind of channel copy; empty for the recording as it was made
    session: str = ""  # empty if unknown


Group = Sequence[Recording]  # of one label or one probe, by id, each original before its copies


class Background(NamedTuple):
    """What a background model is learned from. It holds no probe, and may hold nothing."""

    groups: Sequence[Group]  # a sample of bounded size, a group for each label
    owners: NDArray[np.uint64]  # a hash of each group's label
    mean: Floats  # (D,), over every segment, sampled or not; zeros without two labels


class Templates(NamedTuple):
    """What a gallery keeps of some labels, a row each."""

    signature: Floats  # (labels, E), of unit length
    norms: Floats  # (labels, K): what else `score` needs, such as cohort statistics
    lam: NDArray[np.float64]  # (labels,), the absolute lambda that each was solved with


class Method(Protocol):
    """Learns a background model, enrols labels and scores probes. A frozen `msgspec.Struct`."""

    @property
    def sample_bytes(self) -> int:
        """Of segments that `learn` wants in `Background.groups`."""

    @property
    def label_bytes(self) -> int:
        """Of a label's segments that `enroll` is given. With 0 it gets all, perhaps in pieces."""

    @property
    def wants_mean(self) -> bool:
        """If not, `Background.mean` is zeros, which saves a pass."""

    def learn(self, background: Background) -> Model: ...

    def enroll(self, groups: Sequence[Group], model: Model) -> Templates:
        """No row depends on another group."""

    def probes(self, groups: Sequence[Group], model: Model) -> Floats:
        """What `score` needs of each probe, a row each. No row depends on another group."""

    def score(self, probes: Floats, signatures: Floats, norms: Floats, model: Model) -> Floats:
        """A (probes, labels) matrix, higher for more alike. Each depends on its own pair alone."""


def originals_of(group: Group) -> Group:
    """Less the channel copies. One that stands alone is a probe, and takes its original's place."""
    return [each for each in group if not each.copy] or group


def unit_rows(rows: NDArray[np.floating], least: float = 0) -> Floats:
    """Scale vectors along the last axis to length 1. Those shorter than `least` stay short."""
    lengths = np.maximum(np.sqrt(np.vecdot(rows, rows)), least)[..., None]
    return (rows / np.where(lengths > 0, lengths, 1)).astype(np.float32, copy=False)
