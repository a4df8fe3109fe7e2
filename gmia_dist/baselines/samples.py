"""The vectors that a subspace method sees of a recording."""

from collections.abc import Sequence
from math import isqrt
from typing import ClassVar

import msgspec
import numpy as np
from scipy.ndimage import gaussian_filter

from gmia_dist.frontends.base import segments_of
from gmia_dist.scoring.backend import Backend
from gmia_dist.scoring.method import Background, Floats, Group, Model, Recording, unit_rows

EXCERPT = 16  # segments that make one sample of speech, at most: about a sentence

# Tan and Triggs, "Enhanced local texture feature sets for face recognition under difficult
# lighting conditions" (2010)
GAMMA = 0.2
BLURS = (1 / 128, 2 / 128)  # standard deviations of the two Gaussians, as fractions of the width
ROBUST_POWER = 0.1
CEILING = 10  # in units of the robust mean contrast


class Segments(msgspec.Struct, frozen=True, tag=True):
    """The stored segments, as they are."""

    name: ClassVar[str] = "segments"

    def learn(self, background: Background) -> Model:
        return {}

    def of(self, groups: Sequence[Group], model: Model) -> Sequence[Floats]:
        """Each group's samples, a row each."""
        return list(map(segments_of, groups))


class Embeddings(Segments, frozen=True):
    """The embedding with which each segment begins, at length 1."""

    width: int
    rows: int | None = None  # the most that are taken of a recording: of a photo, its main face

    name: ClassVar[str] = "embeddings"

    def of(self, groups: Sequence[Group], model: Model) -> Sequence[Floats]:
        cuts = ([each.segments[: self.rows, : self.width] for each in group] for group in groups)
        return [unit_rows(np.concatenate(cut)) for cut in cuts]


class Pixels(Segments, frozen=True):
    """Images at one brightness and contrast."""

    name: ClassVar[str] = "pixels"

    def of(self, groups: Sequence[Group], model: Model) -> Sequence[Floats]:
        return [_standardised(segments_of(group)) for group in groups]


class TanTriggs(Segments, frozen=True):
    """Images with most of their lighting filtered out."""

    name: ClassVar[str] = "Tan-Triggs images"

    def of(self, groups: Sequence[Group], model: Model) -> Sequence[Floats]:
        return [_standardised(_tan_triggs(segments_of(group))) for group in groups]


class Means(Segments, frozen=True):
    """The front end's mean vector of each excerpt, where segments alone are not comparable."""

    mean: Backend  # the store's, at infinite lambda

    name: ClassVar[str] = "mean signatures"

    def learn(self, background: Background) -> Model:
        return {f"front_{name}": array for name, array in self.mean.learn(background).items()}

    def of(self, groups: Sequence[Group], model: Model) -> Sequence[Floats]:
        own = {name[6:]: array for name, array in model.items() if name.startswith("front_")}
        return [self.mean.enroll(_excerpts(group), own).signature for group in groups]


def _excerpts(group: Group) -> list[Group]:
    parts = (np.array_split(rows, -(-len(rows) // EXCERPT)) for rows, *_ in group)
    return [[Recording(rows)] for each in parts for rows in each]


def _standardised(rows: Floats) -> Floats:
    return unit_rows(rows - rows.mean(axis=1, keepdims=True))


def _tan_triggs(rows: Floats) -> Floats:
    """Gamma correction, a difference of Gaussians, and contrast equalisation, of square images."""
    side = isqrt(rows.shape[1])
    images = np.maximum(rows, 0).reshape(-1, side, side) ** GAMMA
    narrow, wide = (gaussian_filter(images, blur * side, axes=(1, 2)) for blur in BLURS)
    detail = (narrow - wide).reshape(rows.shape)
    for limit in (np.inf, CEILING):
        powers = np.minimum(np.abs(detail), limit) ** ROBUST_POWER
        contrast = powers.mean(axis=1, keepdims=True) ** (1 / ROBUST_POWER)
        detail /= np.where(contrast > 0, contrast, 1)
    return np.asarray(np.tanh(detail / CEILING), np.float32)
