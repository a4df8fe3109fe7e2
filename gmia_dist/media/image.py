"""Read an image by its content, and cut the face out of it."""

import io
import math
import struct
from contextlib import suppress
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from gmia_dist.errors import GmiaError, UnusableError, import_extra
from gmia_dist.media.kinds import HEAD_BYTES, kind_of
from gmia_dist.media.view import Box, Eyes

MAX_BYTES = 1_000_000_000
MAX_PIXELS = 80_000_000
MIN_SIDE = 8  # pixels
# Raster formats only: Pillow would hand others, such as EPS, to an outside program.
FORMATS = ("JPEG", "PNG", "PPM", "GIF", "BMP", "TIFF", "WEBP", "JPEG2000", "AVIF")
HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx")
JFIF_72_DPI = b"\xff\xe0\0\x10JFIF\0\1\1\1\0\x48\0\x48\0\0"
# By EXIF orientation. Pillow's `exif_transpose` also rewrites the tags, and fails on mistyped ones.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# The frame that eye positions give, in distances between the eyes.
FRAME_WIDTH = 2.0
FRAME_HEIGHT = 2.4
FRAME_ABOVE_EYES = 0.8

MIN_CONTRAST = 1e-6  # of the brightest pixel; anything less is rounding error


class Picture(NamedTuple):
    """An image as it is displayed, after its EXIF rotation."""

    image: Image.Image
    full_size: tuple[int, int]  # pixels: width and height, before any reduction


def read_picture(file: BinaryIO, side: int | None = None) -> Picture:
    """The upright picture in 8-bit RGB. Alpha is ignored, and deeper grey is scaled to its peak.

    Given `side`, a JPEG is decoded at a half, a quarter or an eighth of its size, as long as its
    longer side keeps that many pixels. Other formats come whole.

    Raises
    ------
    UnusableError
        If it is no image, damaged or past a limit. What `file` raises passes unchanged.
    MissingExtraError
        If it is HEIC, and the library for that is not installed.
    """
    image, full_size = _decode(file, side)
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(np.rint(255 * _brightness(image, "")).astype(np.uint8))
    return Picture(image if image.mode == "RGB" else image.convert("RGB"), full_size)


def read_face(
    file: BinaryIO, size: int, crop: Box | None = None, eyes: Eyes | None = None
) -> NDArray[np.float32]:
    """The face's brightness on a (size, size) grid, between 0 and 1 with the brightest at 1.

    The face is the frame around `eyes` if they are given, or else `crop`, or else the whole image.
    Both refer to the image as it is displayed. It raises what `read_picture` does.
    """
    image, box = _decode(file).image, None
    if eyes is not None:
        image = _frame_eyes(image.convert("F"), eyes, size)
    elif crop is not None:
        image, box = _cut(image, crop)
    # Floats keep the range of 16-bit and float files.
    face = image.convert("F").resize((size, size), Image.Resampling.BILINEAR, box)
    return _brightness(face, "" if crop is None and eyes is None else " where the face should be")


def _brightness(grey: Image.Image, where: str) -> NDArray[np.float32]:
    pixels = np.asarray(grey, dtype=np.float32)
    low, high = float(pixels.min()), float(pixels.max())
    black = min(low, 0)
    if not high - black <= float(np.finfo(np.float32).max):
        raise UnusableError("the image holds NaN or infinite values")
    if high - low <= MIN_CONTRAST * (high - black):
        raise UnusableError(f"the image is constant{where}")
    return (pixels - black) / (high - black)


def _decode(file: BinaryIO, side: int | None = None) -> Picture:
    # Decoders get bytes, so that a failure of the storage is never taken for damage.
    if (length := file.seek(0, io.SEEK_END)) > MAX_BYTES:
        raise UnusableError(f"it has {length:,} bytes, and the limit for an image is {MAX_BYTES:,}")
    file.seek(0)
    content = file.read()
    try:
        return _load(content, side)
    except (MemoryError, GmiaError):
        raise
    except Image.DecompressionBombError as error:
        raise UnusableError(
            f"the image is over the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
        ) from error
    except UnidentifiedImageError as error:
        kind = kind_of(content[:HEAD_BYTES]) or f"none of {', '.join(FORMATS)}, HEIC"
        if kind == "an image":
            raise UnusableError("the image is truncated or damaged in its header") from error
        raise UnusableError(f"not an image in a known format: it is {kind}") from error
    except Exception as error:  # Pillow's decoders raise many kinds, down to SyntaxError
        raise UnusableError(f"the image is truncated or damaged: {error}".strip()) from error


def _load(content: bytes, side: int | None) -> Picture:
    if content[4:8] == b"ftyp" and any(brand in content[8:32] for brand in HEIC_BRANDS):
        # Registering it as a plugin would change what Pillow opens for the whole process.
        heic = import_extra("pillow_heif", "neural").open_heif(io.BytesIO(content))
        _check_size(*heic.size)
        return Picture(heic.to_pillow(), heic.size)  # libheif has turned it upright
    try:
        image: Image.Image = Image.open(io.BytesIO(content), formats=FORMATS)
    except UnidentifiedImageError:
        # Pillow fails on a JPEG whose EXIF resolution is mistyped, unless it finds another first.
        image = Image.open(io.BytesIO(content[:2] + JFIF_72_DPI + content[2:]), formats=["JPEG"])
    width, height = image.size
    _check_size(width, height)
    if side:
        image.draft(None, (side, 1) if width > height else (1, side))
    image.load()
    orientation = 1
    with suppress(SyntaxError, ValueError, TypeError, struct.error):  # viewers ignore such tags too
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    image.info.pop("transparency", None)  # which would draw a warning from `convert`
    if image.mode == "LAB":  # which converts to nothing else
        image = image.convert("RGB")
    if orientation not in TURNS:
        return Picture(image, (width, height))
    turned = image.transpose(TURNS[orientation])
    return Picture(turned, (height, width) if orientation > 4 else (width, height))


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if min(width, height) < MIN_SIDE:
        raise UnusableError(f"too small for a face: it is {width} x {height} pixels")


def _cut(image: Image.Image, crop: Box) -> tuple[Image.Image, Box]:
    """The whole pixels that hold `crop`, and its place among them."""
    left, top, right, bottom = crop
    if not (0 <= left < right <= image.width and 0 <= top < bottom <= image.height):
        raise UnusableError(
            f"the crop box {list(crop)} is empty or reaches outside the image, "
            f"which is {image.width} x {image.height} pixels"
        )
    x, y = math.floor(left), math.floor(top)
    held = image.crop((x, y, math.ceil(right), math.ceil(bottom)))
    return held, (left - x, top - y, right - x, bottom - y)


def _frame_eyes(image: Image.Image, eyes: Eyes, size: int) -> Image.Image:
    """The frame in which the eyes are level and at fixed places."""
    x0, y0, x1, y1 = eyes
    inside = all(0 <= x <= image.width and 0 <= y <= image.height for x, y in (eyes[:2], eyes[2:]))
    distance = math.hypot(x1 - x0, y1 - y0)
    if not inside or distance < 1:
        raise UnusableError(
            f"the eyes {list(eyes)} are not two different points of the image, "
            f"which is {image.width} x {image.height} pixels"
        )
    # `transform` does not smooth, so shrink first and leave the last step down to `resize`.
    shrink = max(1, int(distance / size))
    image = image.reduce(shrink)
    eye, across = complex(x0, y0) / shrink, complex(x1 - x0, y1 - y0) / shrink
    corner = eye - across * complex((FRAME_WIDTH - 1) / 2, FRAME_ABOVE_EYES)
    side = math.ceil(FRAME_HEIGHT * abs(across))
    right, down = across * FRAME_WIDTH / side, across * 1j * FRAME_HEIGHT / side
    return image.transform(
        (side, side),
        Image.Transform.AFFINE,
        (right.real, down.real, corner.real, right.imag, down.imag, corner.imag),
        Image.Resampling.BILINEAR,
        fillcolor=float(np.asarray(image).mean()),
    )
