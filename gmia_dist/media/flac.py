"""Short 16-bit FLAC files, which most speech corpora are made of, through dr_flac.

It takes 0.6 of libsndfile's time, but only whole files, and it does not say what is wrong with one.
"""

from __future__ import annotations

from typing import BinaryIO

import numpy as np

from gmia_dist.media.sound import BLOCK_SAMPLES, Sound, check_size, from_int16
from gmia_dist.media.view import View

MAX_BYTES = 4 * BLOCK_SAMPLES  # twice what its samples would take uncompressed


def read_short(file: BinaryIO, head: bytes, view: View) -> Sound | None:
    """The whole of a file that begins with `head`, or None unless it is such a file, and intact."""
    if not head.startswith(b"fLaC") or view.start or view.end is not None:
        return None
    # The stream's first block packs 20 bits of rate, 3 of channels, 5 of depth and 36 of length.
    info = int.from_bytes(head[18:26])
    rate, channels, depth = info >> 44, (info >> 41 & 7) + 1, (info >> 36 & 31) + 1
    frames = info & (1 << 36) - 1
    if depth != 16 or not 0 < frames * channels <= BLOCK_SAMPLES:
        return None
    check_size(rate, channels, frames)

    import miniaudio

    file.seek(0)
    try:
        samples = miniaudio.flac_read_s16(file.read(MAX_BYTES)).samples
    except miniaudio.DecodeError:
        return None
    if len(samples) != frames * channels:  # a frame that fails its checksum is left out
        return None
    return Sound(rate, iter([from_int16(np.frombuffer(samples, np.int16).reshape(-1, channels))]))
