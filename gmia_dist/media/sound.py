"""What every audio decoder gives, and the limits that each applies before it allocates."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.errors import UnusableError
from gmia_dist.media.view import View

Samples = NDArray[np.float32]

MIN_RATE = 2_000  # Hz
MAX_RATE = 768_000  # Hz
MAX_CHANNELS = 64
MAX_HOURS = 48  # of one file
BLOCK_SAMPLES = 1 << 20  # decoded at a time, over all channels
SEEK_LEAD = 1.0  # seconds decoded before a span, for a lossy decoder to settle
UNBOUNDED = 2**63 - 1  # frames; also what libsndfile reports when a header gives no length

CONVERT = "Convert it to WAV or FLAC, as with: ffmpeg -i FILE out.flac"


class Sound(NamedTuple):
    """A span of an open audio file."""

    rate: int  # Hz
    blocks: Iterator[Samples]  # each (frames, channels), and none of them empty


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


def from_int16(block: NDArray[np.int16]) -> Samples:
    """16-bit samples at a full scale of 1."""
    return np.multiply(block, 2.0**-15, dtype=np.float32)


def frame_span(view: View, rate: int) -> tuple[int, int]:
    """The first frame of the view, and the one after its last."""
    first = round(min((view.start or 0) * rate, UNBOUNDED))
    return first, UNBOUNDED if view.end is None else round(min(view.end * rate, UNBOUNDED))


def truncated(frames: int, claimed: int, rate: int) -> UnusableError:
    """The error for a file that ends before its header says."""
    return UnusableError(
        f"truncated: it holds {frames / rate:.2f} s of the {claimed / rate:.2f} s in its header"
    )
