"""Find a photo's faces, coarse to fine, and look at each one again, upright and from close by.

The second look costs far less than an embedding. It rejects what only resembled a face from afar,
and its landmarks, unlike the first's, are as exact for a small or tilted face as for any other.
"""

import cmath
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gmia_dist.frontends.faces.frames import Frame, Photo
from gmia_dist.frontends.faces.yunet import Detection, YuNet
from gmia_dist.media.view import Box

# Searches, by the pixels along the photo's longer side.
FIRST_SIDE = 128
FINER = 4  # from one search to the next
LAST_SIDE = 1024  # or a quarter of the photo's own, if that is more
TURNED_SIDE = 512  # at most. A smaller photo that has an upright face is not turned
SURELY_SEEN = 24  # pixels of a search: it finds the faces of this size or more
MIN_FACE = 12  # pixels of the photo

CLOSE_SIDE = 96  # pixels of the second look
CLOSE_MARGIN = 1.3  # its frame, as a multiple of the aligned face's
LOOKS = 4  # at most, until the face is upright
RESIZED = 0.2  # in log scale, beyond which a look was too far or too near
UPRIGHT = math.radians(3)  # of the landmarks
TILT_GAIN = 2.2  # the landmarks show under half of a face's tilt, and little beyond 30 degrees
ACCEPTED, SURE = 0.75, 0.9  # confidence in the second look
TURNS = [cmath.rect(1, math.radians(angle)) for angle in (45, -45, 90, -90, 180)]
LYING = [cmath.rect(1, math.radians(angle)) for angle in (70, -70)]  # tried beside upright faces
CENTRAL = 0.25  # of the photo's sides: the deviation of a main face from its middle


class Face(NamedTuple):
    confidence: float
    box: Box
    frame: Frame  # which aligns it for the network

    @property
    def side(self) -> float:
        """Pixels: the geometric mean of its box's width and height."""
        left, top, right, bottom = self.box
        return math.sqrt((right - left) * (bottom - top))

    @property
    def centre(self) -> complex:
        left, top, right, bottom = self.box
        return complex(left + right, top + bottom) / 2


def find_faces(photo: Photo, detector: YuNet) -> Iterator[Face]:
    """The main face, and then the others from left to right. Only those asked for cost time."""

    def prominence(face: Face) -> float:
        off = complex(face.centre.real / photo.width, face.centre.imag / photo.height) - 0.5 - 0.5j
        return face.side * math.exp(-0.5 * (abs(off) / CENTRAL) ** 2)

    faces: list[Face] = []
    main = None
    for side in _sides(photo):
        step = max(photo.width, photo.height) / side
        found = [_placed(each, photo, 0, step) for each in detector.detect(photo.whole(side))]
        for glimpse in sorted(found, key=prominence, reverse=True):
            if _is_new(glimpse, faces) and (face := face_in(glimpse.frame, photo, detector)):
                faces += [face] * _is_new(face, faces)
            # No face that a finer search adds could be more prominent than this one.
            if not main and max(map(prominence, faces), default=0) >= SURELY_SEEN * step:
                yield (main := max(faces, key=prominence))
    turned = not faces
    if turned:  # the whole photo may lie on its side or its head, with no tag that says so
        faces = _with_turned([], TURNS, photo, detector)
    if not main and faces:
        yield (main := max(faces, key=prominence))
    if not turned and max(photo.width, photo.height) >= TURNED_SIDE:
        faces = _with_turned(faces, LYING, photo, detector)
    yield from sorted((face for face in faces if face is not main), key=lambda face: face.box)


def _sides(photo: Photo) -> list[int]:
    own = max(photo.width, photo.height)
    last = min(own, max(LAST_SIDE, own // FINER))
    sides = [own // round(own / FIRST_SIDE) if own > FIRST_SIDE else FIRST_SIDE]  # a fast ratio
    while sides[-1] < last:
        sides.append(min(sides[-1] * FINER, last))
    return sides


def _with_turned(
    known: list[Face], turns: Sequence[complex], photo: Photo, detector: YuNet
) -> list[Face]:
    """These faces, and those that show when the photo is turned."""
    middle, side = complex(photo.width, photo.height) / 2, max(photo.width, photo.height)
    faces, pixels = list(known), min(max(side, FIRST_SIDE), TURNED_SIDE)
    for turn in turns:
        for glimpse in _look(Frame.about(middle, side * turn), pixels, photo, detector):
            face = _is_new(glimpse, faces) and _upright(glimpse.frame, photo, detector)
            if face and face.confidence >= SURE and _is_new(face, faces):
                faces.append(face)
    return faces


def face_in(frame: Frame, photo: Photo, detector: YuNet) -> Face | None:
    """The face that a frame roughly aligns, if the detector sees one there."""
    face = _upright(frame, photo, detector)
    # The detector takes a strongly tilted face for an upright, doubtful one.
    if not face or face.confidence < SURE:
        turned = (_upright(frame.times(turn), photo, detector) for turn in TURNS)
        sure = [each for each in turned if each and each.confidence >= SURE]
        face = max(sure, key=lambda each: each.confidence, default=face)
    return face if face and face.confidence >= ACCEPTED and face.side >= MIN_FACE else None


def _upright(frame: Frame, photo: Photo, detector: YuNet) -> Face | None:
    face = None
    for _ in range(LOOKS):
        seen = _look(frame.times(CLOSE_MARGIN), CLOSE_SIDE, photo, detector)
        face = next((each for each in seen if _holds(each.box, frame.centre)), None)
        if not face:
            break
        change = cmath.log(face.frame.top / frame.top)  # log scale + i tilt
        if abs(change.real) < RESIZED and abs(change.imag) < UPRIGHT:
            break
        frame = face.frame.times(cmath.rect(1, (TILT_GAIN - 1) * change.imag))
    return face


def _look(frame: Frame, side: int, photo: Photo, detector: YuNet) -> list[Face]:
    found = detector.detect(photo.cut(frame, side))
    return [_placed(each, photo, frame.corner, frame.top / side) for each in found]


def _placed(found: Detection, photo: Photo, corner: complex, step: complex) -> Face:
    """A detection in the photo's pixels. Its box bounds the face's oval, however it is turned."""
    centre, across, down = corner + step * found.centre, found.size.real / 2, found.size.imag / 2
    dx = math.hypot(across * step.real, down * step.imag)
    dy = math.hypot(across * step.imag, down * step.real)
    left, right = (min(max(centre.real + d, 0), photo.width) for d in (-dx, dx))
    top, bottom = (min(max(centre.imag + d, 0), photo.height) for d in (-dy, dy))
    frame = Frame.aligned(corner + step * found.landmarks)
    return Face(found.confidence, (left, top, right, bottom), frame)


def _holds(box: Box, point: complex) -> bool:
    left, top, right, bottom = box
    return left <= point.real <= right and top <= point.imag <= bottom


def _is_new(face: Face, known: Sequence[Face]) -> bool:
    return not any(
        _holds(each.box, face.centre) and _holds(face.box, each.centre) for each in known
    )
