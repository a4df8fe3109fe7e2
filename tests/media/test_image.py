import io
import os
import random
import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageDraw

from gmia_dist.errors import MissingExtraError, UnusableError
from gmia_dist.media.image import read_face, read_picture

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
        (encoded(PLAIN, "EPS"), "it is a PDF or PostScript"),
        (io.BytesIO(b"\0\0\0\x14ftypqt  " + bytes(50)), "it is audio or video"),
        (io.BytesIO(b"<svg></svg>"), "SVG"),
        (io.BytesIO(b"\xff\x0a\xfa\x7f" + bytes(50)), "JPEG XL"),
        (io.BytesIO(encoded(PLAIN, "JPEG").getvalue()[:20]), "truncated"),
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
    "place",
    [
        {"crop": (0, 0, 41, 48)},
        {"crop": (-0.5, 0, 9, 9)},
        {"crop": (0, 0, np.nan, 9)},
        {"eyes": (5, 5, 5, 5)},
        {"eyes": (5, 5, 90, 5)},
    ],
)
def test_a_face_outside_the_image_is_refused(place):
    with pytest.raises(UnusableError, match="40 x 48"):
        read_face(encoded(PLAIN), 64, **place)


def test_a_box_may_lie_between_pixels():
    ramp = Image.fromarray(np.tile(np.arange(40, dtype=np.float32), (48, 1)))
    face = read_face(encoded(ramp, "TIFF"), 16, crop=(3.25, 5.5, 19.25, 21.5))
    np.testing.assert_allclose(face[0], (np.arange(16) + 3.25) / 18.25, atol=1e-6)


def exif(*entries):
    """An EXIF block of (tag, type, count, four bytes) entries."""
    table = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + table + bytes(4)


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("tag", [0x010F, 0x011A, 0x0128, 0x0132, 0x8769, 0x8825])
def test_a_mistyped_exif_tag_does_no_harm(tag):
    expected = np.rot90(Image.open(encoded(PLAIN, "JPEG")), -1)
    for kind in range(1, 13):
        for value in b"\x08", b"72", b"":
            block = exif((0x0112, 3, 1, b"\6"), (tag, kind, 1, value))
            picture = read_picture(encoded(PLAIN, "JPEG", exif=block))
            np.testing.assert_equal(np.asarray(picture.image)[..., 0], expected)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_unreadable_exif_is_passed_over(kind):
    face = read_face(encoded(PLAIN, kind, exif=b"Exif\0\0nonsense"), 32)
    np.testing.assert_equal(face, read_face(encoded(PLAIN, kind), 32))


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_upright(orientation, kind):
    a = PIXELS  # where the stored rows and columns begin, as the EXIF standard lists them
    stored = [a, a[:, ::-1], a[::-1, ::-1], a[::-1], a.T, a.T[::-1], a.T[::-1, ::-1], a.T[:, ::-1]]
    tags = Image.Exif()
    tags[0x0112] = orientation
    picture = read_picture(encoded(Image.fromarray(stored[orientation - 1]), kind, exif=tags))
    assert picture.full_size == (40, 48)
    np.testing.assert_equal(np.asarray(picture.image), np.dstack([PIXELS] * 3))


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_encoding_gives_the_same_picture(variant):
    picture = read_picture(VARIANTS[variant]()).image
    np.testing.assert_equal(np.asarray(picture), np.dstack([PIXELS] * 3))


def test_a_50_megapixel_photo_is_decoded_at_a_reduced_size():
    file = encoded(Image.new("L", (8160, 6144), 90), "JPEG", exif=exif((0x0112, 3, 1, b"\6")))
    for side, size in (1020, (768, 1020)), (1021, (1536, 2040)):
        picture = read_picture(file, side)
        assert (picture.image.size, picture.full_size) == (size, (6144, 8160))


SMOOTH = PLAIN.resize((5, 6)).resize((80, 96), Image.Resampling.BICUBIC).convert("RGB")


def photo(kind, image=SMOOTH, **options):
    if kind != "HEIC":
        return encoded(image, kind, **options)
    file = io.BytesIO()
    pytest.importorskip("pillow_heif").from_pillow(image).save(file, **options)
    return file


@pytest.mark.parametrize("kind", ["HEIC", "AVIF"])
def test_phone_formats_are_turned_once(kind):
    stored = SMOOTH.transpose(Image.Transpose.ROTATE_90)
    picture = read_picture(photo(kind, stored, quality=95, exif=exif((0x0112, 3, 1, b"\6"))))
    assert picture.full_size == (80, 96)
    np.testing.assert_allclose(np.float32(picture.image), np.float32(SMOOTH), atol=6)


def test_heic_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[neural\]"'):
        read_face(io.BytesIO(b"\0\0\0\x18ftypheic" + bytes(90)), 32)


@pytest.mark.parametrize("method", ["read", "seek"])
@pytest.mark.parametrize("error", [OSError(5, "lost"), ValueError("closed"), MemoryError()])
def test_failing_storage_is_not_blamed_on_the_image(method, error):
    def fail(*_):
        raise error

    failing = type("Failing", (io.BytesIO,), {method: fail})
    with pytest.raises(type(error)) as raised:
        read_face(failing(encoded(PLAIN).getvalue()), 32)
    assert raised.value is error


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize(
    "kind", ["JPEG", "PNG", "PPM", "GIF", "BMP", "TIFF", "WEBP", "JPEG2000", "AVIF", "HEIC"]
)
def test_damaged_images_are_read_or_refused(kind):
    whole, rng = photo(kind, exif=exif((0x0112, 3, 1, b"\6"))).getvalue(), random.Random(kind)
    for _ in range(int(os.environ.get("GMIA_FUZZ_CASES", 15))):
        content = bytearray(whole)
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(min(rng.choice([64, 400, len(whole)]), len(whole)))
            content[at] = rng.choice([0, 255, rng.randrange(256)])
        try:
            assert read_face(io.BytesIO(content), 16).max() == 1
            assert read_picture(io.BytesIO(content), 16).image.mode == "RGB"
        except UnusableError as error:
            assert str(error)
