"""What the stages ask of a front end. The fields of each class are its settings."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO, ClassVar, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from gmia_dist.errors import UnusableError
from gmia_dist.media.view import View
from gmia_dist.solvers import Solution, solve_many
from gmia_dist.solvers.blocks import cut

GROUPS_AT_ONCE = 32  # whose problems are held, since they may be larger than their segments

Floats = NDArray[np.float32]
Group = Sequence[Floats]  # the (segments, D) matrix of each recording of one label or one probe
Model = dict[str, NDArray[np.generic]]  # the background model: named arrays, stored as they are


class Background(NamedTuple):
    """What a background model is learned from. It holds no probe, and may hold nothing."""

    mean: Floats  # (D,), over every segment, sampled or not; zeros without two labels
    recordings: Sequence[Floats]  # a sample of bounded size, in which labels stay together
    labels: NDArray[np.intp]  # of each sampled recording, as 0, 1, 2, ...


class Signatures(NamedTuple):
    """The signatures of some labels, a row each."""

    signature: Floats  # (labels, E), of unit length
    lam: NDArray[np.float64]  # (labels,), the absolute lambda that each was solved with


class Extractor(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Turns a recording into segments. Its fields are the `[extract]` settings."""

    medium: ClassVar[str]  # "audio", "image" or "vectors"

    def extract(self, file: BinaryIO, view: View) -> Iterator[Floats]:
        """Yield the recording's segments, in (n, D) blocks of bounded size.

        Raises `UnusableError`, perhaps after some blocks, if the recording cannot be used.
        """
        raise NotImplementedError

    def checked(self, file: BinaryIO, view: View) -> Iterator[Floats]:
        """The blocks of `extract`: at least one, and all finite."""
        rows = 0
        for block in filter(len, self.extract(file, view)):
            if not np.isfinite(block).all():
                raise UnusableError("its features are not finite")
            rows += len(block)
            yield np.ascontiguousarray(block, np.float32)
        if not rows:
            raise UnusableError("too short to give a segment")


class Method(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Turns segments into signatures and scores. Its fields are the `[enroll]` settings.

    As it stands this is plain GMIA with cosine scores. Front ends override the steps that differ.
    Any run of consecutive segments may be passed in place of a whole recording.
    """

    lam: float | str = "relative:1"

    sample_bytes: ClassVar[int] = 0  # of segments that `learn` wants in `Background.recordings`
    label_bytes: ClassVar[int] = 0  # if not 0, a label is enrolled from a sample of this size
    wants_mean: ClassVar[bool] = False  # else `Background.mean` is zeros, which saves a pass
    calibrated: ClassVar[bool] = True  # report scores as log-likelihood ratios where possible

    def learn(self, background: Background) -> Model:
        """Learn the background model."""
        return {}

    def problems(self, group: Group, model: Model) -> list[Floats]:
        """The GMIA problems of a label, each of shape (N, D) or a stack (..., N, D).

        A label too large for one task comes in several groups, whose problems are joined along N.
        """
        return [np.concatenate(group)]

    def combine(self, solutions: Sequence[Solution], model: Model) -> Floats:
        """Join the solutions of a label's problems into one vector, of any length."""
        return np.concatenate([solution.signature.ravel() for solution in solutions])

    def assemble(self, solved: Sequence[Sequence[Solution]], model: Model) -> Signatures:
        """The signatures of labels whose problems are solved."""
        return Signatures(
            unit_rows(np.stack([self.combine(solutions, model) for solutions in solved])),
            np.array([np.median(solutions[0].lam) for solutions in solved], dtype=np.float64),
        )

    def signatures(self, groups: Sequence[Group], model: Model) -> Signatures:
        """The signature of each group."""
        solved: list[tuple[Solution, ...]] = []
        for run in cut(len(groups), GROUPS_AT_ONCE):
            by_kind = zip(*(self.problems(group, model) for group in groups[run]), strict=True)
            solved += zip(*(solve_many(problems, self.lam) for problems in by_kind), strict=True)
        return self.assemble(solved, model)

    def norms(self, signatures: Floats, model: Model) -> Floats:
        """What `score` needs of each signature besides itself, such as its cohort statistics."""
        return np.empty((len(signatures), 0), dtype=np.float32)

    def probes(self, groups: Sequence[Group], model: Model) -> Floats:
        """What `score` needs of each probe, a row each. No row depends on another group."""
        return self.signatures(groups, model).signature

    def score(self, probes: Floats, signatures: Floats, norms: Floats, model: Model) -> Floats:
        """A (probes, labels) matrix, higher for more alike. Each depends on its own pair alone."""
        return probes @ signatures.T

    def picture(self, signature: Floats, model: Model) -> NDArray[np.floating]:
        """A signature for people to look at: a curve, or an image."""
        return signature


def unit_rows(rows: NDArray[np.floating]) -> Floats:
    """Scale each vector along the last axis to length 1. A zero vector stays zero."""
    lengths = np.sqrt(np.einsum("...i,...i->...", rows, rows))[..., None]
    return (rows / np.where(lengths > 0, lengths, 1)).astype(np.float32, copy=False)
