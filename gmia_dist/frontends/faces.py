"""Mutual faces that tolerate light, expression and pose: GMIA on patches of two kinds.

Texture (the `detail` and `lines` maps) survives the harshest light, but needs faces that agree to
about a pixel. Shape survives expressions and turned heads, but not cast shadows. Each is scored on
its own, and the enrolment images decide which is preferred.
"""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.frontends.base import Background, Floats, Group, Method, Model, unit_rows
from gmia_dist.frontends.face import descriptors, fusion
from gmia_dist.frontends.face.extractor import GRID, FaceExtractor
from gmia_dist.frontends.face.patches import Whitening, common_mean, cut, join, shifts
from gmia_dist.frontends.face.registration import learn_templates, register
from gmia_dist.solvers import solve_many


class Part(NamedTuple):
    """One map of a face, and how it is cut into GMIA problems."""

    name: str
    channels: int
    size: int  # cells along each side of the map
    across: int  # patches along each side of the map

    @property
    def length(self) -> int:
        return self.channels * self.size**2


DETAIL = Part("detail", channels=1, size=GRID, across=8)
LINES = Part("lines", channels=2, size=GRID // 2, across=8)
SHAPE = Part("shape", channels=1 + 2 * descriptors.HARMONICS, size=GRID // 4, across=2)
PARTS = (DETAIL, LINES, SHAPE)
TEXTURE_LENGTH = DETAIL.length + LINES.length
TEXTURE_PATCHES = DETAIL.across**2 + LINES.across**2

SHAPE_REACH = 1  # cells that each patch of a probe's shape may move, each way
TEXTURE_SPREAD, SHAPE_SPREAD = 0.03, 0.06  # usual for impostors' mean correlations
COHORT = 64  # people that the background model is learned from
LEARNED_IMAGES = 384  # shared among them
BATCH = 32  # images that are worked on at once, so that their maps stay in the processor's cache


class FaceFeatures(FaceExtractor, frozen=True, kw_only=True):
    """The cropped image. Its maps are made later, as they depend on the background model."""


class Faces(Method, frozen=True, kw_only=True):
    """GMIA on each whitened patch of a person's texture and shape maps."""

    sample_bytes: ClassVar[int] = 32 * 2**20

    def learn(self, background: Background) -> Model:
        if not len(background.recordings):
            return _blank_model()
        images, labels = _sample(background)
        templates = learn_templates(images)
        registered = register(images, templates)

        # Registration errs by a pixel or more under harsh light, so texture goes without it
        # unless the corpus needs it.
        texture, separation = _learn_texture(images, labels)
        move_texture = False
        if separation is not None and fusion.texture_trust(separation) < 0.5:
            moved_texture, moved = _learn_texture(registered, labels)
            if moved is not None and moved > separation:
                texture, separation, move_texture = moved_texture, moved, True

        # A mirror image stands in for the same head turned, or lit, the other way.
        mirrored = register(images[..., ::-1], templates)
        shape = cut(descriptors.shape(np.concatenate([registered, mirrored])), SHAPE.across)
        whitenings = [Whitening.learn(patches, labels) for patches in texture]
        whitenings.append(Whitening.learn(shape, np.tile(labels, 2)))

        whitened = [
            whitening.apply(patches[:, : len(labels)])
            for whitening, patches in zip(whitenings, [*texture, shape], strict=True)
        ]
        model = _model(templates, whitenings, move_texture, fusion.texture_trust(separation))
        by_label = [[part[:, labels == label] for part in whitened] for label in np.unique(labels)]
        solved = [solve_many(problems, self.lam) for problems in by_label]
        return model | {"cohort": self.assemble(solved, model).signature}

    def problems(self, group: Group, model: Model) -> list[Floats]:
        return _whitened(_maps(_images(group), model), model)

    def norms(self, signatures: Floats, model: Model) -> Floats:
        """What scales each signature's patches back to length 1. Blank patches have length 0."""
        lengths = [np.vecdot(patches, patches).max(axis=1) for patches in _patches(signatures)]
        return 1 / np.sqrt(np.maximum(np.max(lengths, axis=0), np.float32(1e-6)))[:, None]

    def probes(self, groups: Sequence[Group], model: Model) -> Floats:
        """Each probe's maps, end to end, averaged over its images."""
        maps = _maps(_images([image for group in groups for image in group]), model)
        counts = np.array([sum(map(len, group)) for group in groups])
        if len(maps) == len(groups):
            return maps
        return np.add.reduceat(maps, np.cumsum(counts) - counts) / counts[:, None].astype("f4")

    def score(self, probes: Floats, signatures: Floats, norms: Floats, model: Model) -> Floats:
        scores = np.empty((len(probes), len(signatures)), dtype=np.float32)
        members = _floats(model, "cohort")
        member_norms = self.norms(members, model)
        for at in range(0, len(probes), BATCH):
            detail, lines, shape = _split(probes[at : at + BATCH])
            texture = np.hstack(
                [
                    _end_to_end(_whiten(DETAIL, detail, model)),
                    _end_to_end(_whiten(LINES, lines, model)),
                ]
            )
            shifted = _whiten(SHAPE, shifts(shape, SHAPE_REACH), model)
            ours = _correlations(texture, shifted, signatures, norms)
            cohort = _correlations(texture, shifted, members, member_norms)
            scores[at : at + BATCH] = fusion.fuse(
                fusion.t_norm(ours[0], cohort[0], TEXTURE_SPREAD),
                fusion.t_norm(ours[1], cohort[1], SHAPE_SPREAD),
                _floats(model, "texture_trust").item(),
            )
        return scores

    def picture(self, signature: Floats, model: Model) -> Floats:
        """The mutual face: the signature's detail, with the average face put back."""
        patches = signature[: DETAIL.length].reshape(DETAIL.across**2, 1, -1)
        detail = join(_whitening(DETAIL, model).restore(unit_rows(patches)))
        return descriptors.shade(detail)


def _sample(background: Background) -> tuple[Floats, NDArray[np.intp]]:
    """Images of up to `COHORT` people, spread evenly over each one's, and their labels."""
    people, counts = np.unique(background.labels, return_counts=True)
    people = people[np.argsort(counts == 1, kind="stable")][:COHORT]  # one image shows no variation
    chosen = []
    for person in people:
        own = np.flatnonzero(background.labels == person)
        count = min(len(own), LEARNED_IMAGES // len(people))
        chosen.extend(own[np.arange(count) * len(own) // count])
    labels = np.unique_inverse(background.labels[chosen]).inverse_indices
    return _images([background.recordings[at] for at in chosen]), labels


def _learn_texture(images: Floats, labels: NDArray[np.intp]) -> tuple[list[Floats], float | None]:
    """The patches of texture, and how well they tell these people apart before any whitening."""
    patches = [
        cut(descriptors.detail(images), DETAIL.across),
        cut(descriptors.lines(images), LINES.across),
    ]
    rows = np.hstack([_end_to_end(part - common_mean(part, labels)) for part in patches])
    return patches, fusion.separation(rows, labels)


def _model(
    templates: Floats, whitenings: Sequence[Whitening], move_texture: bool, trust: float
) -> Model:
    model: Model = {
        "templates": templates,
        "register_texture": np.array([move_texture]),
        "texture_trust": np.array([trust], dtype=np.float32),
    }
    for part, whitening in zip(PARTS, whitenings, strict=True):
        model[f"{part.name}_mean"], model[f"{part.name}_nuisance"] = whitening
    return model


def _blank_model() -> Model:
    """A model that moves nothing and whitens nothing."""
    zeros = [np.zeros((p.across**2, 1, p.length // p.across**2), dtype=np.float32) for p in PARTS]
    none = np.empty((0, TEXTURE_LENGTH + SHAPE.length), dtype=np.float32)
    whitenings = [Whitening(zero, zero) for zero in zeros]
    return _model(none, whitenings, False, fusion.texture_trust(None)) | {"cohort": none}


def _floats(model: Model, name: str) -> Floats:
    return model[name].astype(np.float32, copy=False)


def _whitening(part: Part, model: Model) -> Whitening:
    return Whitening(_floats(model, f"{part.name}_mean"), _floats(model, f"{part.name}_nuisance"))


def _images(recordings: Group) -> Floats:
    return np.concatenate(recordings).reshape(-1, GRID, GRID)


def _maps(images: Floats, model: Model) -> Floats:
    """Each image's maps, end to end in the order of `PARTS`."""
    rows = np.empty((len(images), TEXTURE_LENGTH + SHAPE.length), dtype=np.float32)
    for at in range(0, len(images), BATCH):
        given = images[at : at + BATCH]
        registered = register(given, _floats(model, "templates"))
        texture = registered if model["register_texture"].item() else given
        maps = (
            descriptors.detail(texture),
            descriptors.lines(texture),
            descriptors.shape(registered),
        )
        rows[at : at + BATCH] = np.hstack([each.reshape(len(given), -1) for each in maps])
    return rows


def _split(rows: Floats) -> list[Floats]:
    pieces = np.split(rows, [DETAIL.length, TEXTURE_LENGTH], axis=1)
    return [
        piece.reshape(-1, part.channels, part.size, part.size)
        for piece, part in zip(pieces, PARTS, strict=True)
    ]


def _whiten(part: Part, maps: Floats, model: Model) -> Floats:
    return _whitening(part, model).apply(cut(maps, part.across))


def _whitened(rows: Floats, model: Model) -> list[Floats]:
    return [_whiten(part, maps, model) for part, maps in zip(PARTS, _split(rows), strict=True)]


def _end_to_end(patches: Floats) -> Floats:
    return patches.transpose(1, 0, 2).reshape(patches.shape[1], -1)


def _patches(signatures: Floats) -> list[Floats]:
    """Each part of some signatures, as (labels, patches, values)."""
    pieces = np.split(signatures, [DETAIL.length, TEXTURE_LENGTH], axis=1)
    return [
        piece.reshape(-1, part.across**2, part.length // part.across**2)
        for piece, part in zip(pieces, PARTS, strict=True)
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
        texture @ signatures[:, :TEXTURE_LENGTH].T * (norms.T / TEXTURE_PATCHES),
        shape * (norms.T / len(shifted)),
    )
