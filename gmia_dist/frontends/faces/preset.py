"""Mutual faces that tolerate light, expression and pose: GMIA on patches of two kinds.

Texture (the `detail` and `lines` maps) survives the harshest light, but needs faces that agree to
about a pixel. Shape survives expressions and turned heads, but not cast shadows. Each is scored on
its own, and the enrolment images decide which is preferred.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from gmia_dist.frontends.faces import patches
from gmia_dist.frontends.faces.descriptors import lines, mirror_lines, shade, smooth
from gmia_dist.frontends.faces.grid import FaceGrid, as_images
from gmia_dist.frontends.faces.registration import Registration
from gmia_dist.presets import UNSUITED
from gmia_dist.scoring.backend import whitening_of
from gmia_dist.scoring.evidence import Evidence, Expected, Learned, Samples, Whiten
from gmia_dist.scoring.method import Background, Floats, Group, Model, unit_rows

PEOPLE = 64  # that the background model is learned from
IMAGES = 384  # shared among them
ALIGNED = 3.0  # the separation of texture above which a corpus is taken to be aligned
# Texture goes from no trust to full trust as its separation crosses either range.
TRUSTED = (2.0, 4.0)  # faces aligned by their eyes lie above it, and turned ones below
TRUSTED_OVER_SHAPE = (1.0, 2.0)  # as a multiple of shape's
SUITED = 0.9  # the better separation: over 1.4 on laboratory images, and under 0.7 on news photos
ALIKE = 0.22  # the median cosine of registered lines: 0.25 to 0.5 on those, and 0.15 on these
MAX_LOG_ODDS = 3.0  # by which one kind of evidence can be preferred to the other

TEXTURE = Evidence(
    np.s_[: patches.TEXTURE_LENGTH],
    patches.TEXTURE_ACROSS**2,
    Whiten(rank=32, shrinkage=0.6, prior=patches.MEAN_PRIOR, what="unit rows"),
    spread=0.03,
    closest=PEOPLE,
)
SHAPE = Evidence(
    np.s_[patches.TEXTURE_LENGTH :],
    patches.SHAPE_ACROSS**2,
    Whiten(rank=32, shrinkage=2, prior=patches.MEAN_PRIOR, what="unit rows"),
    spread=0.06,
    closest=PEOPLE,
    fusion="either",
)


class Faces(FaceGrid, frozen=True, kw_only=True):
    """GMIA on each whitened patch of a person's texture and shape maps."""

    sample_bytes: ClassVar[int] = 32 << 20

    @property
    def evidence(self) -> Sequence[Evidence]:
        return TEXTURE, SHAPE

    def learn(self, background: Background) -> Learned:
        if not background.groups:
            return Learned({})
        images, labels = _sample(background.groups)
        edges = lines(images)
        registration = Registration.learn(images, edges)
        texture = patches.texture(images, edges)
        of_texture = patches.separation(texture, labels)
        registered = registration.apply(images, edges, finely=of_texture < ALIGNED)
        shape = patches.shape(registered)
        of_shape = patches.separation(shape, labels)

        # Registration errs by a pixel or so under harsh light, which ruins texture. So texture goes
        # without it unless the corpus is unaligned.
        unaligned = False
        if of_texture < ALIGNED:
            moved = patches.texture(registered, lines(registered))
            if unaligned := (of_moved := patches.separation(moved, labels)) > of_texture:
                texture, of_texture = moved, of_moved
        trust = 0.5
        if not np.isnan(of_texture):
            over_shape = np.interp(of_texture / max(of_shape, 1e-6), TRUSTED_OVER_SHAPE, (0, 1))
            trust = float(max(np.interp(of_texture, TRUSTED, (0, 1)), over_shape))

        model = registration._asdict() | {"register_texture": np.array([unaligned])}
        if max(of_texture, of_shape) < SUITED or (np.isnan(of_shape) and _unalike(registered)):
            model[UNSUITED] = np.array([True])

        # A mirror image stands in for the same head turned, or lit, the other way.
        mirrored = patches.shape(
            registration.apply(images[..., ::-1], mirror_lines(edges), unaligned)
        )
        return Learned(
            model,
            [Samples(texture, labels), Samples(np.hstack([shape, mirrored]), np.tile(labels, 2))],
            [MAX_LOG_ODDS * (1 - trust), MAX_LOG_ODDS * trust],
        )

    def problems(self, group: Group, model: Model) -> list[Floats]:
        images = registered = as_images(group)
        edges = lines(images)
        if "templates" in model:
            registration = Registration(model["templates"], model["regression"])
            registered = registration.apply(
                images, edges, unaligned := model["register_texture"].item()
            )
            if unaligned:
                images, edges = registered, lines(registered)
        return [patches.texture(images, edges), patches.shape(registered)]

    def similarity(self, kind: int, probes: Floats, signatures: Floats) -> Floats:
        return patches.best_shifts(probes, signatures) if kind else probes @ signatures.T

    def expected(self, model: Model) -> Expected:
        return Expected(drift=0.5, bend=1)

    def traits(self, groups: Sequence[Group]) -> Floats:
        """The coarse lines of each one's first image, which show how it is framed."""
        images = as_images([group[0] for group in groups])
        return unit_rows(smooth(lines(images), width=2.5, step=4).reshape(len(groups), -1))

    def picture(self, signature: Floats, model: Model) -> Floats:
        """The mutual face: the signature's detail, with its whitening undone."""
        texture = unit_rows(signature[TEXTURE.columns].reshape(TEXTURE.problems, 1, -1))
        whitening = whitening_of(model, 0)
        return shade(patches.detail_of(whitening.restore(texture) if whitening else texture))


def _unalike(images: Floats) -> bool:
    """Whether they share too little to be faces framed alike. It needs no labels."""
    rows = unit_rows(lines(images).reshape(len(images), -1))
    return len(rows) > 2 and bool(np.median((rows @ rows.T)[np.triu_indices(len(rows), 1)]) < ALIKE)


def _sample(groups: Sequence[Group]) -> tuple[Floats, NDArray[np.intp]]:
    """Images of up to `PEOPLE`, spread evenly over each one's, and their labels."""
    # One image shows no variation, so those who have more come first.
    people = np.argsort([len(group) == 1 for group in groups], kind="stable")[:PEOPLE]
    counts = [min(len(groups[person]), IMAGES // len(people)) for person in people]
    chosen = [
        groups[person][at * len(groups[person]) // count]
        for person, count in zip(people, counts, strict=True)
        for at in range(count)
    ]
    return as_images(chosen), np.repeat(people, counts)
