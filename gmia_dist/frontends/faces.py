"""Mutual faces that tolerate light, expression and pose: GMIA on patches of two kinds.

Texture (the `detail` and `lines` maps) survives the harshest light, but needs faces that agree to
about a pixel. Shape survives expressions and turned heads, but not cast shadows. Each is scored on
its own, and the enrolment images decide which is preferred.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from gmia_dist.frontends.base import Background, Floats, Group, Method, Model, unit_rows
from gmia_dist.frontends.face.descriptors import shade
from gmia_dist.frontends.face.extractor import as_images
from gmia_dist.frontends.face.fusion import fuse, t_norm
from gmia_dist.frontends.face.model import (
    DETAIL,
    LENGTH,
    LINES,
    TEXTURE_LENGTH,
    FaceModel,
    split,
    split_maps,
)
from gmia_dist.frontends.face.patches import end_to_end, shifts
from gmia_dist.solvers import solve_many

SHAPE_REACH = 1  # cells that each patch of a probe's shape may move, each way
TEXTURE_SPREAD, SHAPE_SPREAD = 0.03, 0.06  # usual for impostors' mean correlations
COHORT = 64  # people that the background model is learned from
LEARNED_IMAGES = 384  # shared among them
PROBES_AT_ONCE = 64


class Faces(Method, frozen=True, kw_only=True):
    """GMIA on each whitened patch of a person's texture and shape maps."""

    sample_bytes: ClassVar[int] = 32 * 2**20

    def learn(self, background: Background) -> Model:
        if not len(background.recordings):
            return FaceModel.blank().arrays() | {"cohort": np.empty((0, LENGTH), dtype=np.float32)}
        images, labels = _sample(background)
        learned, parts = FaceModel.learn(images, labels)
        model = learned.arrays()
        solved = [
            solve_many([patches[:, labels == label] for patches in parts], self.lam)
            for label in np.unique(labels)
        ]
        return model | {"cohort": self.assemble(solved, model).signature}

    def problems(self, group: Group, model: Model) -> list[Floats]:
        learned = FaceModel.from_arrays(model)
        return learned.whiten(split_maps(learned.describe(as_images(group))))

    def norms(self, signatures: Floats, model: Model) -> Floats:
        """What scales each signature's patches back to length 1. Blank patches have length 0."""
        longest = np.max([np.vecdot(p, p).max(axis=1) for p in _patches(signatures)], axis=0)
        return 1 / np.sqrt(np.maximum(longest, np.float32(1e-6)))[:, None]

    def probes(self, groups: Sequence[Group], model: Model) -> Floats:
        """Each probe's maps, averaged over its images."""
        images = as_images([recording for group in groups for recording in group])
        maps = FaceModel.from_arrays(model).describe(images)
        ends = np.cumsum([sum(map(len, group)) for group in groups])
        return np.stack([own.mean(axis=0) for own in np.split(maps, ends[:-1])])

    def score(self, probes: Floats, signatures: Floats, norms: Floats, model: Model) -> Floats:
        learned = FaceModel.from_arrays(model)
        cohort = model["cohort"].astype(np.float32, copy=False)
        cohort_norms = self.norms(cohort, model)
        scores = np.empty((len(probes), len(signatures)), dtype=np.float32)
        for at in range(0, len(probes), PROBES_AT_ONCE):
            detail, lines, shape = split_maps(probes[at : at + PROBES_AT_ONCE])
            detail, lines, shape = learned.whiten([detail, lines, shifts(shape, SHAPE_REACH)])
            texture = end_to_end([detail, lines])
            claimed = _correlations(texture, shape, signatures, norms)
            others = _correlations(texture, shape, cohort, cohort_norms)
            scores[at : at + PROBES_AT_ONCE] = fuse(
                t_norm(claimed[0], others[0], TEXTURE_SPREAD),
                t_norm(claimed[1], others[1], SHAPE_SPREAD),
                learned.texture_trust,
            )
        return scores

    def picture(self, signature: Floats, model: Model) -> Floats:
        """The mutual face: the signature's detail, with its whitening undone."""
        patches = unit_rows(_patches(signature[None])[0]).transpose(1, 0, 2)
        whitening = FaceModel.from_arrays(model).whitening[DETAIL]
        return shade(DETAIL.join(whitening.restore(patches))[0, 0])


def _sample(background: Background) -> tuple[Floats, NDArray[np.intp]]:
    """Images of up to `COHORT` people, spread evenly over each one's, and their labels."""
    people, counts = np.unique(background.labels, return_counts=True)
    people = people[np.argsort(counts == 1, kind="stable")][:COHORT]  # one image shows no variation
    chosen: list[int] = []
    for person in people:
        own = np.flatnonzero(background.labels == person)
        count = min(len(own), LEARNED_IMAGES // len(people))
        chosen.extend(own[np.arange(count) * len(own) // count])
    labels = np.unique_inverse(background.labels[chosen]).inverse_indices
    return as_images([background.recordings[at] for at in chosen]), labels


def _patches(signatures: Floats) -> list[Floats]:
    """Each part of some signatures, as (labels, patches, values)."""
    return [
        piece.reshape(-1, part.patches, part.length // part.patches)
        for part, piece in split(signatures)
    ]


def _correlations(
    texture: Floats, shifted: Floats, signatures: Floats, norms: Floats
) -> tuple[Floats, Floats]:
    """The mean correlation of texture patches, and of shape patches, each at its best shift."""
    theirs = _patches(signatures)[-1]
    shape = np.zeros((len(texture), len(signatures)), dtype=np.float32)
    for at, ours in enumerate(shifted):
        by_shift = ours @ theirs[:, at].T
        shape += by_shift.reshape(len(ours) // len(texture), *shape.shape).max(axis=0)
    return (
        texture @ signatures[:, :TEXTURE_LENGTH].T * (norms.T / (DETAIL.patches + LINES.patches)),
        shape * (norms.T / np.float32(len(shifted))),
    )
