"""Whole FLAC files of a few seconds, which most speech corpora are made of, through dr_flac.

It takes little over half of libFLAC's time, but cannot say what is wrong with a file.
"""

from contextlib import suppress

import numpy as np

from gmia_dist.media.sound import SHORT_BYTES, SHORT_SAMPLES, Block, check_size, full_scale
from gmia_dist.media.source import Source


def whole(source: Source) -> Block | None:
    """All its samples, or None unless it is short 16-bit FLAC, and exactly as its header says."""
    if not source.head.startswith(b"fLaC"):
        return None
    # The header packs the depth less one into 5 bits, between the channels and the length.
    if source.size > SHORT_BYTES or int.from_bytes(source.head[20:22]) >> 4 & 31 != 15:
        return None
    import miniaudio  # which other formats need not wait for

    content = source.at(0, source.size)
    with suppress(miniaudio.MiniaudioError, ZeroDivisionError):  # the latter at a rate of 0
        stated = miniaudio.flac_get_info(content)
        count = stated.num_frames * stated.nchannels
        if 0 < count <= SHORT_SAMPLES and content.find(b"fLaC", 1) < 0:
            samples = np.frombuffer(miniaudio.flac_read_s16(content).samples, np.int16)
            if len(samples) == count:  # a damaged frame is left out
                check_size(stated.sample_rate, stated.nchannels, stated.num_frames)
                return Block(stated.sample_rate, full_scale(samples.reshape(-1, stated.nchannels)))
    return None
