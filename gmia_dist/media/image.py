"""Read an image by its content, and cut the face out of it."""

import math
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from gmia_dist.errors import UnusableError

Box = tuple[int, int, int, int]  # pixels: left, top, right, bottom
Eyes = tuple[float, float, float, float]  # pixels: x, y of each, leftmost first

MAX_PIXELS = 80_000_000
MIN_SIDE = 8  # pixels
# Raster formats only: Pillow would hand others, such as EPS, to an outside program.
FORMATS = ("JPEG", "PNG", "PPM", "GIF", "BMP", "TIFF", "WEBP", "JPEG2000", "AVIF")

# The frame that eye positions give, in distances between the eyes.
FRAME_WIDTH = 2.0
FRAME_HEIGHT = 2.4
FRAME_ABOVE_EYES = 0.8

MIN_CONTRAST = 1e-6  # of the brightest pixel; anything less is rounding error


def read_face(
    file: BinaryIO, size: int, crop: Box | None = None, eyes: Eyes | None = None
) -> NDArray[np.float32]:
    """The face's brightness on a (size, size) grid, between 0 and 1 with the brightest at 1.

    The face is the frame around `eyes` if they are given, or else `crop`, or else the whole image.
    Both refer to the image as it is displayed, after its EXIF rotation. Alpha is ignored.
    """
    image = _decode(file)
    if min(image.size) < MIN_SIDE:
        raise UnusableError(f"too small for a face: it is {image.width} x {image.height} pixels")
    if eyes is not None:
        image = _frame_eyes(image, eyes, size)
    elif crop is not None:
        if crop[2] > image.width or crop[3] > image.height:
            raise UnusableError(
                f"the crop box {list(crop)} reaches outside the image, "
                f"which is {image.width} x {image.height} pixels"
            )
        image = image.crop(crop)
    face = np.asarray(image.resize((size, size), Image.Resampling.BILINEAR), dtype=np.float64)
    if not np.isfinite(face).all():
        raise UnusableError("the image holds NaN or infinite values")
    face -= min(face.min(), 0)
    if np.ptp(face) <= MIN_CONTRAST * face.max():
        part = "" if crop is None and eyes is None else " where the face should be"
        raise UnusableError(f"the image is constant{part}")
    return (face / face.max()).astype(np.float32)


def _decode(file: BinaryIO) -> Image.Image:
    """The upright image as floats, which keep the range of 16-bit and float files."""
    too_large = f"the image is over the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
    try:
        image = Image.open(file, formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        ImageOps.exif_transpose(image, in_place=True)
        return image.convert("F")
    except Image.DecompressionBombError as error:
        raise UnusableError(too_large) from error
    except UnidentifiedImageError as error:
        raise UnusableError(f"not an image in a known format ({', '.join(FORMATS)})") from error
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds, down to SyntaxError
        raise UnusableError(f"the image is truncated or damaged: {error}") from error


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
