"""Cut turned and scaled frames out of a photo, decoding no more detail than they need.

Points are complex numbers, x + iy, in pixels of the whole upright photo.
"""

import math
from functools import cache
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gmia_dist.media.image import read_picture

Points = NDArray[np.complex128]

# Where ArcFace's crops have the eyes, the nose and the corners of the mouth, leftmost first.
CROP_SIDE = 112  # pixels
LANDMARKS = np.array(
    [
        38.2946 + 51.6963j,
        73.5318 + 51.5014j,
        56.0252 + 71.7366j,
        41.5493 + 92.3655j,
        70.7299 + 92.2041j,
    ]
)
HIGHLIGHT, MAX_GAIN = 150, 20  # the level, of 255, that a well lit face's highlights reach
OVERVIEW_SIDE = 960  # pixels that a JPEG's longer side keeps when it is first decoded
MAX_ENLARGEMENT = 1.5  # of the overview, beyond which a frame is cut from a finer decoding


class Frame(NamedTuple):
    """A square of the photo, whose own point z, from 0 to 1 each way, lies at corner + top * z."""

    corner: complex
    top: complex  # the upper edge: its length is the frame's side, and its angle the tilt

    @classmethod
    def about(cls, centre: complex, top: complex) -> "Frame":
        return cls(centre - top * (0.5 + 0.5j), top)

    @classmethod
    def aligned(cls, points: Points) -> "Frame":
        """The frame that puts the first few `LANDMARKS` nearest to these, by least squares."""
        return cls(*(_fit(len(points)) @ points).tolist())

    @property
    def centre(self) -> complex:
        return self.corner + self.top * (0.5 + 0.5j)

    def times(self, factor: complex) -> "Frame":
        """Scaled and turned about its centre."""
        return self.about(self.centre, self.top * factor)


def brighten(planes: NDArray[np.float32], highlight: float) -> None:
    """Undo an underexposure, in place. The networks have seldom met one, and fail on it."""
    if highlight < HIGHLIGHT:
        np.minimum(planes * (HIGHLIGHT / max(highlight, HIGHLIGHT / MAX_GAIN)), 255, out=planes)


@cache
def _fit(count: int) -> NDArray[np.inexact]:
    return np.linalg.pinv(np.stack([np.ones(count), LANDMARKS[:count] / CROP_SIDE], axis=1))


class Photo:
    """A picture file. Only a face that is small in a large JPEG has it decoded a second time."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.overview, (self.width, self.height) = read_picture(file, OVERVIEW_SIDE)
        self._finer: dict[int, Image.Image] = {}

    def whole(self, side: int) -> Image.Image:
        """All of it, scaled so that its longer side has so many pixels."""
        scale = side / max(self.width, self.height)
        size = (max(round(self.width * scale), 1), max(round(self.height * scale), 1))
        return self._decoded(1 / scale).resize(size, Image.Resampling.BILINEAR, reducing_gap=1)

    def cut(self, frame: Frame, side: int) -> Image.Image:
        """What the frame holds, on `side` pixels each way. It is black outside the photo."""
        image = self._decoded(abs(frame.top) / side)
        corner, top = (point * image.width / self.width for point in frame)
        # `transform` neither smooths what it shrinks nor keeps what it enlarges sharp.
        shrink = min(round(abs(top) / side), max(image.size))
        if shrink > 1:
            centre, reach = corner + top * (0.5 + 0.5j), (abs(top.real) + abs(top.imag)) / 2 + 1
            middle, size = np.array([centre.real, centre.imag]), np.array(image.size)
            x, y = np.clip(middle - reach, 0, size - 1).astype(int).tolist()
            right, bottom = np.clip(middle + reach, 1, size).astype(int).tolist()
            image = image.reduce(shrink, (x, y, right, bottom))
            corner, top = (corner - complex(x, y)) / shrink, top / shrink
        step = top / side
        return image.transform(
            (side, side),
            Image.Transform.AFFINE,
            (step.real, -step.imag, corner.real, step.imag, step.real, corner.imag),
            Image.Resampling.BICUBIC if abs(step) < 0.5 else Image.Resampling.BILINEAR,
        )

    def _decoded(self, step: float) -> Image.Image:
        """A decoding fine enough for samples that lie `step` pixels apart."""
        coarsest = max(step * MAX_ENLARGEMENT, 1)
        if round(self.width / self.overview.width) <= coarsest:
            return self.overview
        reduction = 2 ** int(math.log2(coarsest))
        if reduction not in self._finer:
            side = max(self.width, self.height) // reduction
            self._finer[reduction] = read_picture(self.file, side).image
        return self._finer[reduction]
