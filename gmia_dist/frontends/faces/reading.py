"""Turn a photo into a row for each of its faces."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from PIL import Image

from gmia_dist.errors import UnusableError
from gmia_dist.frontends.extraction import Source
from gmia_dist.frontends.faces.embedding import Embedder
from gmia_dist.frontends.faces.finding import Face, face_in, find_faces
from gmia_dist.frontends.faces.frames import CROP_SIDE, Frame, Photo, Points
from gmia_dist.frontends.faces.grid import GRID
from gmia_dist.frontends.faces.yunet import YuNet
from gmia_dist.media.image import read_face
from gmia_dist.media.view import Box, View
from gmia_dist.scoring.method import Floats

# What is shaped like a face crop.
CROP_ASPECTS = (0.6, 1.25)  # width over height
CROP_PIXELS = 960  # at most, along the longer side
CROP_FILLED = 0.6  # of its width, at least, by the face's box

# The landmarks as fractions of a detector's box, and of a crop from brow to chin.
IN_BOX = np.array([0.27 + 0.39j, 0.73 + 0.39j, 0.5 + 0.57j, 0.31 + 0.73j, 0.69 + 0.73j])
IN_CROP = np.array([0.2 + 0.29j, 0.8 + 0.29j, 0.5 + 0.59j, 0.25 + 0.8j, 0.75 + 0.8j])


def read_rows(source: Source, detector: YuNet, network: Embedder) -> Iterator[Floats]:
    """One block, in the layout of `rows`. A copy's kind ends in the pixels that its faces keep."""
    photo, view = Photo(source.file), source.view
    framed = read_face(source.file, GRID, eyes=view.eyes) if view.eyes else None
    faces = list(islice(_faces(photo, view, detector), 1 if source.main_only else None))
    crops = np.zeros((len(faces) or 1, GRID, GRID), dtype=np.float32)
    seen = bool(faces)
    if not seen:
        box = view.box or (0, 0, photo.width, photo.height)
        if not view.box and not _is_crop(photo):
            raise UnusableError("no face was found in it")
        crops[0] = read_face(source.file, GRID, view.box)
        faces = [Face(0, box, _frame(IN_CROP, box))]
    elif framed is not None:
        crops[0] = framed
    elif _is_crop(photo) and _width(faces[0]) >= CROP_FILLED * photo.width:
        crops[0] = read_face(source.file, GRID)

    aligned = [photo.cut(face.frame, CROP_SIDE) for face in faces]
    if source.copy:
        side = int(source.copy.partition(":")[2])
        aligned = [_from_afar(each, side) for each in aligned]
        crops[0] = np.asarray(_from_afar(Image.fromarray(crops[0]), side)).clip(0, 1)
    places = [(*map(round, face.box), seen) for face in faces]
    embeddings = [network.embed(each) for each in aligned]
    yield np.hstack([embeddings, crops.reshape(len(faces), -1), places], dtype=np.float32)


def _faces(photo: Photo, view: View, detector: YuNet) -> Iterator[Face]:
    if view.eyes:
        frame = Frame.aligned(np.array(view.eyes, dtype=float).view(complex))
        centre, reach = frame.centre, abs(frame.top) * (0.35 + 0.45j)
        first, last = centre - reach, centre + reach
        given = Face(1, (first.real, first.imag, last.real, last.imag), frame)
        yield face_in(frame, photo, detector) or given
    elif not view.box:
        yield from find_faces(photo, detector)
    elif face := face_in(_frame(IN_BOX, view.box), photo, detector):
        yield face


def _frame(places: Points, box: Box) -> Frame:
    left, top, right, bottom = box
    return Frame.aligned(
        left + places.real * (right - left) + 1j * (top + places.imag * (bottom - top))
    )


def _is_crop(photo: Photo) -> bool:
    narrowest, widest = CROP_ASPECTS
    small = max(photo.width, photo.height) <= CROP_PIXELS
    return small and narrowest <= photo.width / photo.height <= widest


def _width(face: Face) -> float:
    return face.box[2] - face.box[0]


def _from_afar(image: Image.Image, side: int) -> Image.Image:
    """A square image as it would be if the camera had given it only so many pixels each way."""
    small = image.resize((side, side), Image.Resampling.LANCZOS)
    return small.resize(image.size, Image.Resampling.BICUBIC)
