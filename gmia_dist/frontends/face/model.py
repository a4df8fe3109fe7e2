"""The background model of the `faces` preset: what it holds, and how it is learned."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.frontends.base import Floats, Model
from gmia_dist.frontends.face import descriptors, fusion
from gmia_dist.frontends.face.extractor import GRID
from gmia_dist.frontends.face.patches import Part, Whitening, common_mean, end_to_end
from gmia_dist.frontends.face.registration import Registration

DETAIL = Part("detail", channels=1, size=GRID, across=8)
LINES = Part("lines", channels=2, size=GRID // 2, across=8)
SHAPE = Part("shape", channels=1 + 2 * descriptors.HARMONICS, size=GRID // 4, across=2)
PARTS = (DETAIL, LINES, SHAPE)
TEXTURE_LENGTH = DETAIL.length + LINES.length
LENGTH = TEXTURE_LENGTH + SHAPE.length

ALIGNED = 3.0  # the separation of texture above which a corpus is taken to be aligned
BATCH = 32  # images that are worked on at once, so that their maps stay in the processor's cache


class FaceModel(NamedTuple):
    """How images become whitened patches, and how their scores are weighed."""

    registration: Registration
    register_texture: bool  # shape is always registered
    whitening: dict[Part, Whitening]
    texture_trust: float

    @classmethod
    def blank(cls) -> "FaceModel":
        """A model that moves nothing and whitens nothing."""
        none = np.empty((0, 0), dtype=np.float32)
        whitening = {}
        for part in PARTS:
            zeros = np.zeros((part.patches, 1, part.length // part.patches), dtype=np.float32)
            whitening[part] = Whitening(zeros, zeros)
        return cls(Registration(none, none), False, whitening, fusion.texture_trust(None, None))

    @classmethod
    def learn(cls, images: Floats, labels: NDArray[np.intp]) -> tuple["FaceModel", list[Floats]]:
        """The model of images labelled 0, 1, 2, ..., and each part's whitened patches of them."""
        edges = descriptors.lines(images)
        registration = Registration.learn(images, edges)
        registered = registration.apply(images, edges)

        # Registration errs by a pixel or so under harsh light, which ruins texture. So texture goes
        # without it unless the corpus is unaligned.
        texture = _texture(images, edges)
        separation = _separation(texture, labels)
        register_texture = False
        if separation is not None and separation < ALIGNED:
            moved = _texture(registered, descriptors.lines(registered))
            if (gain := _separation(moved, labels)) is not None and gain > separation:
                texture, separation, register_texture = moved, gain, True

        # A mirror image stands in for the same head turned, or lit, the other way.
        reflected = registration.apply(images[..., ::-1], descriptors.mirror_lines(edges))
        shape, mirrored = (SHAPE.cut(descriptors.shape(each)) for each in (registered, reflected))
        whitening = {
            DETAIL: Whitening.learn(texture[0], labels),
            LINES: Whitening.learn(texture[1], labels),
            SHAPE: Whitening.learn(np.concatenate([shape, mirrored], axis=1), np.tile(labels, 2)),
        }
        trust = fusion.texture_trust(separation, _separation([shape], labels))
        return cls(registration, register_texture, whitening, trust), [
            whitening[part].apply(patches)
            for part, patches in zip(PARTS, [*texture, shape], strict=True)
        ]

    def arrays(self) -> Model:
        arrays: Model = {
            "pose_templates": self.registration.templates,
            "pose_regression": self.registration.regression,
            "register_texture": np.array([self.register_texture]),
            "texture_trust": np.array([self.texture_trust]),
        }
        for part in PARTS:
            arrays[f"{part.name}_mean"], arrays[f"{part.name}_nuisance"] = self.whitening[part]
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Model) -> "FaceModel":
        def floats(name: str) -> Floats:
            return arrays[name].astype(np.float32, copy=False)

        return cls(
            Registration(floats("pose_templates"), floats("pose_regression")),
            bool(arrays["register_texture"].item()),
            {p: Whitening(floats(f"{p.name}_mean"), floats(f"{p.name}_nuisance")) for p in PARTS},
            float(arrays["texture_trust"].item()),
        )

    def describe(self, images: Floats) -> Floats:
        """Each image's maps as one row, in the order of `PARTS`."""
        rows = np.empty((len(images), LENGTH), dtype=np.float32)
        for at in range(0, len(images), BATCH):
            given = images[at : at + BATCH]
            edges = descriptors.lines(given)
            registered = self.registration.apply(given, edges)
            if self.register_texture:
                given, edges = registered, descriptors.lines(registered)
            detail, lines, shape = split_maps(rows[at : at + BATCH])
            detail[:], lines[:] = descriptors.detail(given), edges
            shape[:] = descriptors.shape(registered)
        return rows

    def whiten(self, maps: Sequence[Floats]) -> list[Floats]:
        """The whitened patches of each part's maps."""
        return [self.whitening[p].apply(p.cut(each)) for p, each in zip(PARTS, maps, strict=True)]


def split(rows: Floats) -> list[tuple[Part, Floats]]:
    """Each part, and its columns of some signatures or rows of maps."""
    return list(zip(PARTS, np.split(rows, [DETAIL.length, TEXTURE_LENGTH], axis=1), strict=True))


def split_maps(rows: Floats) -> list[Floats]:
    """Views of rows from `describe`, as each part's maps."""
    return [piece.reshape(-1, part.channels, part.size, part.size) for part, piece in split(rows)]


def _texture(images: Floats, edges: Floats) -> list[Floats]:
    return [DETAIL.cut(descriptors.detail(images)), LINES.cut(edges)]


def _separation(parts: Sequence[Floats], labels: NDArray[np.intp]) -> float | None:
    """Of unwhitened patches, since whitening would flatter the images that it was learned from."""
    centred = [patches - common_mean(patches, labels) for patches in parts]
    return fusion.separation(end_to_end(centred), labels)
