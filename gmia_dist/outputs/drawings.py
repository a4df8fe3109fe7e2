"""Copies of pictures, with each face's box and name drawn on."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from gmia_dist.errors import InputError
from gmia_dist.locations import open_file, reading, replacing
from gmia_dist.media.image import read_picture
from gmia_dist.media.view import Box
from gmia_dist.text import printable

COMMENT = b"Drawn by gmia-dist"  # in each copy, so that a later one may replace it
NAMED, UNNAMED = "#0072b2", "#d55e00"
FONTS = ("DejaVuSans.ttf", "Arial Unicode.ttf", "arial.ttf")  # Pillow's own has only ASCII
TEXT_PER_FACE, TEXT_PER_PICTURE, LEAST_TEXT = 1 / 7, 1 / 100, 11  # heights; the last in pixels
QUALITY = 92


class Mark(NamedTuple):
    box: Box
    text: str
    named: bool


def places_of_copies(urls: Iterable[str], folder: Path) -> dict[str, Path]:
    """Where each picture's copy goes: its path below the folder that they all share.

    Raises `InputError` if that would replace one of them, or any file but an earlier copy.
    """
    sources = {url: PurePosixPath("/", *_parts(url)) for url in urls}
    shared = os.path.commonpath([path.parent for path in sources.values()] or [PurePosixPath("/")])
    places, takers = {}, defaultdict(list)
    for url, path in sources.items():
        place = folder / path.relative_to(shared)
        if place.suffix.lower() not in (".jpg", ".jpeg"):
            place = place.with_name(f"{place.name}.jpg")
        places[url] = place
        takers[os.path.realpath(place)].append(url)
    originals = set(map(os.path.realpath, sources))
    for real, pictures in takers.items():
        if len(pictures) > 1:
            raise InputError(f"{' and '.join(pictures)} would both be drawn as {real}. Rename one.")
        if real in originals or (Path(real).exists() and not _is_copy(real)):
            raise InputError(
                f"{real} is in the way, and is never replaced. Draw in another folder."
            )
    return places


def draw(url: str, marks: Sequence[Mark], place: Path) -> None:
    """Write the upright picture with these marks, and with none of its tags."""
    with reading(url), open_file(url) as file:
        image = read_picture(file).image
    pen = ImageDraw.Draw(image)
    for (left, top, right, bottom), text, named in sorted(marks, key=lambda mark: mark.named):
        size = round(
            max((right - left) * TEXT_PER_FACE, image.width * TEXT_PER_PICTURE, LEAST_TEXT)
        )
        colour, font, line = NAMED if named else UNNAMED, _font(size), max(size // 6, 1)
        pen.rectangle((left, top, right, bottom), outline=colour, width=line)
        width, height = font.getlength(text := printable(text)) + 4 * line, 1.4 * size
        x, y = max(min(left, image.width - width), 0), min(bottom, image.height - height)
        pen.rectangle((x, y, x + width, y + height), fill=colour)
        pen.text((x + 2 * line, y + height / 2), text, "white", font, anchor="lm")
    with replacing(place) as file:
        image.save(file, "JPEG", quality=QUALITY, comment=COMMENT)


def _parts(url: str) -> list[str]:
    """None of them leads out of a folder."""
    return [part for part in url.replace(os.sep, "/").split("/") if part not in ("", ".", "..")]


def _is_copy(path: str) -> bool:
    with suppress(OSError), Image.open(path, formats=["JPEG"]) as image:
        return image.info.get("comment") == COMMENT
    return False


def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    for name in FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)
