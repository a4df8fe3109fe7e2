"""Short FLAC and MP3 files, which most speech corpora are made of, through miniaudio.

It takes 0.6 to 0.8 of libsndfile's time. But it reads only whole files, as 16-bit samples, and does
not say what is wrong with one.
"""

from __future__ import annotations

import os
from typing import BinaryIO

import numpy as np

from gmia_dist.media import ends
from gmia_dist.media.sound import BLOCK_SAMPLES, Sound, check_size, from_int16
from gmia_dist.media.view import View

MAX_SAMPLES = 2 * BLOCK_SAMPLES  # over all channels
MAX_BYTES = 2 << 20
QUIET_MP3 = 1 << 10  # a lower peak would lose too much to 16 bits


def read_short(file: BinaryIO, start: int, head: bytes, view: View) -> Sound | None:
    """The whole of a file with `head` at `start`, or None unless it is such a file, and intact."""
    import miniaudio  # which the client of a cluster need not wait for

    # FLAC's first block packs the depth less one into 5 bits, between the channels and the length.
    if head.startswith(b"fLaC") and int.from_bytes(head[20:22]) >> 4 & 31 == 15:
        describe, decode = miniaudio.flac_get_info, miniaudio.flac_read_s16
    elif ends.mp3_length_tag(head):
        describe, decode = miniaudio.mp3_get_info, miniaudio.mp3_read_s16
    else:
        return None
    if view.start or view.end is not None or file.seek(0, os.SEEK_END) - start > MAX_BYTES:
        return None
    file.seek(start)
    content = file.read()
    try:
        stated = describe(content)
        if not 0 < stated.num_frames * stated.nchannels <= MAX_SAMPLES:
            return None
        samples = np.frombuffer(decode(content).samples, np.int16)
    except (miniaudio.MiniaudioError, ZeroDivisionError):  # the latter at a rate of 0
        return None
    if len(samples) != stated.num_frames * stated.nchannels:  # a damaged frame is left out
        return None
    if decode is miniaudio.mp3_read_s16 and samples.max() < QUIET_MP3:
        return None
    check_size(stated.sample_rate, stated.nchannels, stated.num_frames)
    return Sound(stated.sample_rate, iter([from_int16(samples.reshape(-1, stated.nchannels))]))
