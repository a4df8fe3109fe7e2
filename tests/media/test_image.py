import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageDraw

from gmia_dist.errors import UnusableError
from gmia_dist.media.image import read_face

PIXELS = np.random.default_rng(0).integers(0, 256, (48, 40), dtype=np.uint8)
PLAIN = Image.fromarray(PIXELS)


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return io.BytesIO(file.getvalue())


def palette():
    image = Image.fromarray(255 - PIXELS)
    image.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    return encoded(image)


def rotated():
    exif = Image.Exif()
    exif[0x0112] = 6  # display it a quarter turn clockwise
    return encoded(PLAIN.transpose(Image.Transpose.ROTATE_90), exif=exif)


VARIANTS = {
    "16-bit PNG": lambda: encoded(Image.fromarray(PIXELS.astype(np.uint16) * 257)),
    "16-bit PGM": lambda: encoded(Image.fromarray(PIXELS.astype(np.uint16) * 16), "PPM"),
    "big-endian TIFF": lambda: encoded(Image.fromarray(PIXELS.astype(">u2") * 1), "TIFF"),
    "float": lambda: encoded(Image.fromarray(PIXELS / np.float32(255)), "TIFF"),
    "very dark": lambda: encoded(Image.fromarray(PIXELS * np.float32(1e-12)), "TIFF"),
    "palette": palette,
    "GIF": lambda: encoded(PLAIN, "GIF"),
    "colour": lambda: encoded(PLAIN.convert("RGB"), "BMP"),
    "CMYK": lambda: encoded(PLAIN.convert("CMYK"), "TIFF"),
    "grey and alpha": lambda: encoded(Image.merge("LA", [PLAIN, PLAIN.rotate(180)])),
    "colour and alpha": lambda: encoded(PLAIN.convert("RGBA")),
    "EXIF rotation": rotated,
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_encoding_gives_the_same_crop(variant):
    expected = PIXELS[5:37, 3:35] / PIXELS[5:37, 3:35].max()
    face = read_face(VARIANTS[variant](), 32, crop=(3, 5, 35, 37))
    assert face.dtype == np.float32
    np.testing.assert_allclose(face, expected, atol=1e-6)


def test_negative_values_are_raised_to_zero():
    image = Image.fromarray(np.tile(np.float32([[-2, 0], [2, 6]]), (4, 4)))
    np.testing.assert_allclose(read_face(encoded(image, "TIFF"), 8)[:2, :2], [[0, 0.25], [0.5, 1]])


@pytest.mark.parametrize("eyes", [(100, 120, 160, 120), (80, 150, 130, 110), (300, 200, 700, 280)])
def test_eyes_land_at_fixed_places(eyes):
    image = Image.new("L", (1000, 1000))
    radius = np.hypot(eyes[2] - eyes[0], eyes[3] - eyes[1]) / 10
    for centre in (eyes[:2], eyes[2:]):
        ImageDraw.Draw(image).circle(centre, radius, fill=255)
    face = read_face(encoded(image), 60, crop=(0, 0, 5, 5), eyes=eyes)
    rows, columns = np.mgrid[:60, :60] + 0.5
    for half, column in ((columns < 30, 15), (columns > 30, 45)):
        weights = (face > 0.5) * half
        found = [np.average(axis, weights=weights) for axis in (rows, columns)]
        np.testing.assert_allclose(found, [20, column], atol=0.7)


def png_claiming(width, height):
    whole = encoded(PLAIN).getvalue()
    header = b"IHDR" + struct.pack(">II", width, height) + whole[24:29]
    return io.BytesIO(whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:])


def with_value(value):
    pixels = PIXELS.astype(np.float32)
    pixels[7, 9] = value
    return encoded(Image.fromarray(pixels), "TIFF")


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (io.BytesIO(b""), "not an image"),
        (io.BytesIO(b"subject01 is the first subject"), "not an image"),
        (encoded(PLAIN, "EPS"), "not an image"),
        *[
            (io.BytesIO(encoded(PLAIN, kind).getvalue()[:900]), "truncated")
            for kind in ("PNG", "JPEG", "PPM", "GIF", "TIFF")
        ],
        (encoded(Image.new("L", (37, 91), 0)), "constant"),
        (encoded(Image.new("RGB", (370, 91), (9, 200, 31))), "constant"),
        (encoded(Image.effect_noise((3000, 1), 50)), "too small"),
        (with_value(np.nan), "NaN"),
        (with_value(np.inf), "infinite"),
        (png_claiming(9_000, 9_000), "80 megapixels"),
        (png_claiming(100_000, 100_000), "80 megapixels"),
    ],
)
def test_unusable_images_give_their_cause(file, cause):
    with pytest.raises(UnusableError, match=cause):
        read_face(file, 64)


@pytest.mark.parametrize(
    "place", [{"crop": (0, 0, 41, 48)}, {"eyes": (5, 5, 5, 5)}, {"eyes": (5, 5, 90, 5)}]
)
def test_a_face_outside_the_image_is_refused(place):
    with pytest.raises(UnusableError, match="40 x 48"):
        read_face(encoded(PLAIN), 64, **place)
