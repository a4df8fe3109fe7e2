"""Whether two recordings are one, though re-encoded, trimmed or resized.

Signatures cannot tell: two sentences of one session are as close as a sentence and its half. So
the files themselves are laid over each other.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any, BinaryIO, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import fft

from gmia_dist.errors import MissingExtraError, UnusableError
from gmia_dist.frontends.speech.fourier import magnitude_spectra
from gmia_dist.locations import open_file
from gmia_dist.media.audio import read_audio
from gmia_dist.media.image import read_picture
from gmia_dist.media.view import Box, View
from gmia_dist.scoring.method import Floats
from gmia_dist.stages.reading import views
from gmia_dist.store.segments import Rows, take
from gmia_dist.store.store import Table

T = TypeVar("T")

HELD = 32  # recordings whose sketches a task keeps

RATE, FRAME, HOP = 8000, 512, 128  # Hz, samples, samples
EDGES = np.geomspace(19, 218, 21).round().astype(int)  # of bands, in bins: 300 to 3,400 Hz
PIECES = 12  # of a recording that are compared: ten minutes
FLOOR = 0.02  # of the mean magnitude. Codecs do not keep what is fainter
SHARED = 0.5  # of the shorter recording, at least
SAME_SOUND = 0.6  # the correlation of two sketches of it

SIDE = 64  # pixels that a face is compared at, at most
KEPT_SIDE = 128  # that it keeps meanwhile
MARGIN = 0.06  # of a face's box, left out on each side, so that it can move
STEPS = 4  # of alignment
SAME_PICTURE = 0.98  # the correlation of two aligned faces' detail


@dataclass(frozen=True)
class Originals:
    """Where some recordings' files are."""

    urls: NDArray[Any]
    views: Table
    boxes: Floats  # (n, 4): of the face in each photo, or NaN

    def __getitem__(self, rows: Rows) -> "Originals":
        return Originals(self.urls[rows], take(self.views, rows), self.boxes[rows])

    def read(self, row: int, reader: Callable[[BinaryIO, View], T]) -> T | None:
        """What a reader makes of a recording, or None if its file cannot be read."""
        [view], box = views(take(self.views, slice(row, row + 1))), self.boxes[row]
        try:
            with open_file(self.urls[row]) as file:
                return reader(file, view if np.isnan(box[0]) else View(box=tuple(box.tolist())))
        except (UnusableError, MissingExtraError, OSError):
            return None


def compare(medium: str, originals: Originals, pairs: Rows) -> Floats:
    """For each pair of rows: above 0 if the two are one, NaN if either cannot be read."""
    sketch, alike, least = _WAYS[medium]
    sketched = lru_cache(HELD)(lambda row: originals.read(row, sketch))

    def margin(first: Any, second: Any) -> float:
        return np.nan if first is None or second is None else alike(first, second) - least

    return np.array([margin(*map(sketched, pair)) for pair in pairs.tolist()], np.float32)


def _sound(file: BinaryIO, view: View) -> Floats:
    """How the balance of neighbouring bands changes over time. No steady filter alters that."""
    samples = np.concatenate(
        [*islice(read_audio(file, view, RATE), PIECES), np.zeros(2 * FRAME, "f4")]
    )
    frames = np.lib.stride_tricks.sliding_window_view(samples, FRAME)[::HOP]
    bands = np.add.reduceat(magnitude_spectra(frames, EDGES[-1]), EDGES[:-1], axis=1)
    balance = np.diff(np.log(bands + FLOOR * bands.mean() + 1e-20), axis=1)
    return (balance[2:] - balance[:-2]).T


def _sounds_alike(first: Floats, second: Floats) -> float:
    """The highest correlation at any shift that leaves enough of them over each other."""
    one, other = first.shape[1], second.shape[1]
    size, least = fft.next_fast_len(one + other, real=True), int(SHARED * min(one, other))
    products = fft.irfft(np.vecdot(fft.rfft(second, size).T, fft.rfft(first, size).T), size)
    shifts = np.arange(least - other, one - least + 1)

    def energy(sketch: Floats, starts: Rows, length: int) -> Floats:
        totals = np.cumsum(np.r_[0, np.vecdot(sketch.T, sketch.T)])
        start, end = (np.clip(starts + offset, 0, len(totals) - 1) for offset in (0, length))
        return np.maximum(
            totals[end] - totals[start], 0.1 * totals[-1] * least / len(totals) + 1e-9
        )

    energies = energy(first, shifts, other) * energy(second, -shifts, one)
    return float((products[shifts] / np.sqrt(energies)).max())


class _Face(NamedTuple):
    image: Image.Image  # grey, with some of its surroundings
    pixels: float  # across the face in the file


def surroundings(picture: Image.Image, box: Box) -> Image.Image:
    """A box, and a quarter as much again on each side."""
    left, top, right, bottom = box
    across, down = (right - left) / 4, (bottom - top) / 4
    return picture.crop((left - across, top - down, right + across, bottom + down))


def _face(file: BinaryIO, view: View) -> _Face:
    picture = read_picture(file).image
    box = view.box or (0, 0, *picture.size)
    grey = surroundings(picture, box).convert("F")
    kept = grey.resize((KEPT_SIDE * 3 // 2,) * 2, Image.Resampling.BILINEAR)
    return _Face(kept, min(box[2] - box[0], box[3] - box[1]))


def _faces_alike(first: _Face, second: _Face) -> float:
    """The correlation of their detail, once Lucas-Kanade steps have moved one over the other."""
    side = int(np.clip(min(first.pixels, second.pixels) / 2, SIDE / 4, SIDE))
    start = KEPT_SIDE * (0.25 + np.array([MARGIN, MARGIN, 1 - MARGIN, 1 - MARGIN]))

    def seen(face: _Face, box: np.ndarray) -> Floats:
        edges: Any = tuple(box.tolist())
        return np.asarray(face.image.resize((side, side), Image.Resampling.BILINEAR, edges))

    target, box = seen(first, start), start.copy()
    y, x = (np.indices((side, side)) + 0.5) / side
    for _ in range(STEPS):
        down, across = np.gradient(moved := seen(second, box))
        terms = [across * (1 - x), down * (1 - y), across * x, down * y, moved, np.ones_like(x)]
        design = np.reshape(terms, (len(terms), -1))
        *moves, gain, _ = np.linalg.lstsq(design @ design.T, design @ target.ravel())[0]
        box += np.array(moves) / max(gain, 0.2) * KEPT_SIDE / side
        box = np.clip(box, start - KEPT_SIDE / 5, start + KEPT_SIDE / 5)
    one, other = (np.ravel(np.gradient(each)) for each in (target, seen(second, box)))
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-9))


_WAYS: dict[str, tuple[Callable[..., Any], Callable[..., float], float]] = {
    "audio": (_sound, _sounds_alike, SAME_SOUND),
    "image": (_face, _faces_alike, SAME_PICTURE),
}
