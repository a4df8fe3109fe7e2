"""What a gallery is given, as recordings to read: files, folders, manifests, or data in memory."""

import io
import os
import re
from collections.abc import Iterator
from numbers import Real
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from gmia_dist.errors import InputError
from gmia_dist.locations import Listed, is_url, locate, open_file, reading
from gmia_dist.media.sound import MAX_CHANNELS
from gmia_dist.media.view import COLUMNS, View
from gmia_dist.stages.reading import views
from gmia_dist.text import clean_label, some

Given = Any  # a path, bytes, a (samples, rate) pair, an image or an array; or several of these
# How the name of a list of recordings ends.
LISTS = (".csv", ".tsv", ".jsonl", ".json", ".gz", ".scp", ".ark", ".npz", ".parquet")
PART = re.compile(r"(.+)#((?:t|channel|box|eyes)=[^#/]*)", re.DOTALL)


class Input(NamedTuple):
    name: str
    url: str  # empty for data in memory
    view: View
    content: bytes = b""

    def open(self) -> BinaryIO:
        if is_url(self.url):  # whose file system has errors of its own
            try:
                with reading(self.url):
                    return open_file(self.url)
            except InputError as error:
                raise OSError(str(error)) from error
        return open_file(self.url) if self.url else io.BytesIO(self.content)


def as_label(given: object) -> str:
    label = "" if given is None else clean_label(str(given))
    if not label:
        raise InputError("a label cannot be empty")
    if re.search("[\0\ud800-\udfff]", label):
        raise InputError(f"the label {label!r} is not UTF-8 text")
    return label


def inputs(given: Given, medium: str | None, view: View, owner: str = "") -> Iterator[Input]:
    """Each recording that is given: probes, or those that are to be enrolled under `owner`.

    `view` fills in what a name or a manifest leaves open.
    """
    if isinstance(given, str | os.PathLike) or hasattr(given, "columns"):
        for each in _named(given, medium, owner):
            filled = (b if a is None else a for a, b in zip(each.view, view, strict=True))
            yield each._replace(view=View._make(filled))
    elif isinstance(given, bytes | bytearray | memoryview):
        yield Input("<bytes>", "", view, bytes(given))
    elif isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], Real):
        yield Input("<samples>", "", view, _wave(np.asarray(given[0]), given[1]))
    elif isinstance(given, Image.Image):
        yield Input("<image>", "", view, _tiff(given))
    elif hasattr(given, "__array__") and (array := np.asarray(given)).dtype.kind in "fiub":
        yield Input("<array>", "", view, _array(array, medium))
    elif np.iterable(given) and not hasattr(given, "read"):
        for each in given:
            yield from inputs(each, medium, view, owner)
    else:
        kinds = "a path, bytes, a (samples, rate) pair, an image or an array"
        raise InputError(f"a recording is {kinds}, and not {type(given).__name__}")


def _named(given: Listed, medium: str | None, owner: str) -> Iterator[Input]:
    name = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    if name is None or name.lower().endswith(LISTS):
        yield from _listed(given, "", medium, owner)
    elif (part := PART.fullmatch(name)) and not os.path.exists(name):  # noqa: PTH110
        yield Input(name, locate(part[1]), _view(name, part[2]))
    elif _is_folder(name):
        yield from _listed(name, name if is_url(name) else f"{Path(name)}/", medium, owner)
    else:
        yield Input(name, locate(name), View())


def _listed(source: Listed, folder: str, medium: str | None, owner: str) -> Iterator[Input]:
    from gmia_dist.corpus import read_corpus

    role = None if owner else "probe"
    rows = read_corpus(source, medium=medium, role=role, needs_labels=False).recordings
    labels = sorted(set(rows["label"]) - {""})
    # The folders within one person's folder look like labels too.
    if owner and len(labels) > 1 and (owner in labels or not folder):
        raise InputError(
            f"{source if isinstance(source, str | os.PathLike) else 'the table'} has recordings of "
            f"several labels ({some(labels)}). Give only those of {owner}, or use `run --add`."
        )
    parts = views({column: rows[column].to_numpy() for column in COLUMNS})
    for own, url, view in zip(rows["name"], rows["url"], parts, strict=True):
        yield Input(folder + own, url, view)


def _is_folder(name: str) -> bool:
    """A URL says so by its last slash, which saves a request for each file."""
    return name.endswith("/") if is_url(locate(name)) else os.path.isdir(locate(name))  # noqa: PTH112


def _view(name: str, text: str) -> View:
    """The view that follows the # of a recording's id."""
    fields: dict[str, Any] = {}
    try:
        for key, _, value in (field.partition("=") for field in text.split("&")):
            if key == "t":
                start, end = (float(each) if each else None for each in f"{value},".split(",")[:2])
                fields |= {"start": start, "end": end}
                valid = value.count(",") < 2 and 0 <= (start or 0) < (
                    np.inf if end is None else end
                )
            elif key == "channel":
                valid = 0 <= fields.setdefault(key, int(value)) < MAX_CHANNELS
            else:
                fields[key] = tuple(map(float, value.split(",")))
                valid = len(fields[key]) == 4 and bool(np.isfinite(fields[key]).all())
            if not valid:
                raise ValueError(value)
        return View(**fields)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{name}: no such part of a file. Write #t=START,END in seconds, #channel=0, "
            "#box=LEFT,TOP,RIGHT,BOTTOM or #eyes=X,Y,X,Y, and join them with &."
        ) from error


def _wave(samples: Any, rate: Any) -> bytes:
    import soundfile

    if samples.dtype.kind not in "fiu" or samples.ndim not in (1, 2) or not 1 <= rate < 2**31:
        raise InputError("give samples as numbers, (frames,) or (frames, channels), and their rate")
    frames = samples.T if samples.ndim == 2 and len(samples) < samples.shape[1] else samples
    if frames.ndim == 2 and not 0 < frames.shape[1] <= MAX_CHANNELS:
        raise InputError(f"samples of shape {samples.shape} have too many channels, or none")
    full = 1 if samples.dtype.kind == "f" else np.float32(2.0 ** (8 * samples.itemsize - 1))
    if samples.dtype == np.int64:  # Python's integers, whose full scale nobody knows
        full = np.abs(samples).max(initial=1)
    scaled = frames.astype(np.float32) / full - (samples.dtype.kind == "u")
    soundfile.write(file := io.BytesIO(), scaled, round(rate), "FLOAT", format="AU")
    return file.getvalue()


def _tiff(image: Image.Image) -> bytes:
    ImageOps.exif_transpose(image).save(file := io.BytesIO(), "TIFF", compression="raw")
    return file.getvalue()


def _array(array: Any, medium: str | None) -> bytes:
    if medium == "audio":
        raise InputError("samples need their rate: give the pair (samples, rate)")
    if medium != "image":
        np.save(file := io.BytesIO(), array)
        return file.getvalue()
    if not array.size or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(f"an image is (height, width) or (height, width, 3), not {array.shape}")
    array = array[..., 0] if array.shape[2:] == (1,) else array
    if array.dtype != np.uint8 and array.ndim == 2:
        array = array.astype(np.float32)
    elif array.dtype != np.uint8:  # Pillow's colours have 8 bits
        full = next((top for top in (1, 255) if array.max() <= top), array.max())
        array = (np.clip(array / full, 0, 1) * 255).round().astype(np.uint8)
    return _tiff(Image.fromarray(array))
