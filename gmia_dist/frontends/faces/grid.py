"""What both face presets keep of an image: its brightness on a square grid."""

from collections.abc import Iterator
from typing import ClassVar

from gmia_dist.errors import InputError
from gmia_dist.frontends.base import FrontEnd, segments_of
from gmia_dist.frontends.extraction import Source
from gmia_dist.media.image import read_face
from gmia_dist.scoring.method import Floats, Group

GRID = 64  # pixels along each side


class FaceGrid(FrontEnd, frozen=True, kw_only=True):
    """An image as one segment, its rows end to end.

    `crop` is the box that holds the face, in pixels: left, top, right, bottom. Eye positions in
    the manifest take its place. Maps are made later, as they depend on the background model.
    """

    crop: tuple[int, int, int, int] | None = None

    medium: ClassVar[str] = "image"

    def __post_init__(self) -> None:
        if self.crop is not None:
            left, top, right, bottom = self.crop
            if not (0 <= left < right and 0 <= top < bottom):
                raise InputError(
                    f"crop is left, top, right, bottom in pixels, with 0 <= left < right and "
                    f"0 <= top < bottom; got {list(self.crop)}"
                )

    def segments(self, source: Source) -> Iterator[Floats]:
        yield read_face(source.file, GRID, self.crop, source.view.eyes).reshape(1, -1)


def as_images(recordings: Group) -> Floats:
    """The segments of some recordings, as (n, GRID, GRID)."""
    return segments_of(recordings).reshape(-1, GRID, GRID)
