"""What every audio decoder gives, and the limits that each applies before it allocates."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.errors import UnusableError
from gmia_dist.media.view import View

Samples = NDArray[np.float32]

MIN_RATE = 2_000  # Hz
MAX_RATE = 768_000  # Hz
MAX_CHANNELS = 64
MAX_HOURS = 48  # of one file
SHORT_BYTES = SHORT_SAMPLES = 2 << 20  # of a file that may be decoded at one go

CONVERT = "Convert it to WAV or FLAC, as with: ffmpeg -i FILE out.flac"
JOINED = "it is several files joined end to end. Join them with an audio editor, or keep them apart"


class Block(NamedTuple):
    """Consecutive frames of a recording."""

    rate: int  # Hz
    samples: Samples  # (frames, channels), never empty

    def within(self, view: View) -> Iterator["Block"]:
        """The view's span of a whole file, if that holds anything."""
        if len(samples := self.samples[slice(*frame_span(view, self.rate))]):
            yield Block(self.rate, samples)


def check_size(rate: int, channels: int, frames: int) -> None:
    """Refuse a file that is past the limits."""
    if not MIN_RATE <= rate <= MAX_RATE:
        raise UnusableError(
            f"its sample rate, {rate:,} Hz, is outside the limits of {MIN_RATE:,} to {MAX_RATE:,}"
        )
    if not 1 <= channels <= MAX_CHANNELS:
        raise UnusableError(f"it claims {channels:,} channels, and the limit is {MAX_CHANNELS}")
    if frames > MAX_HOURS * 3600 * rate:
        raise UnusableError(
            f"it claims {frames / rate / 3600:,.0f} hours of audio, and the limit is {MAX_HOURS}"
        )


def block_frames(channels: int) -> int:
    """How many to decode at a time: few stay in the cache, but comparing channels takes many."""
    return 1 << 17 if channels == 1 else (1 << 20) // channels


def frame_span(view: View, rate: int, frames: int = 2**40) -> tuple[int, int]:
    """The first frame of the view, and the one after its last, in a file of so many frames."""
    first = round(min((view.start or 0) * rate, frames))
    return first, frames if view.end is None else round(min(view.end * rate, frames))


def full_scale(samples: NDArray[Any]) -> Samples:
    """Samples of any type as floats with a full scale of 1."""
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    scaled = np.multiply(samples, 2.0 ** (1 - 8 * samples.itemsize), dtype=np.float32)
    return scaled - 1 if samples.dtype.kind == "u" else scaled


def truncated(frames: int, claimed: int, rate: int) -> UnusableError:
    """The error for a file that ends before its header says."""
    return UnusableError(
        f"truncated: it holds {frames / rate:.2f} s of the {claimed / rate:.2f} s in its header"
    )
