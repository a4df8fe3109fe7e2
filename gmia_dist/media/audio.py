"""An audio file as pieces of mono samples at one rate."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import BinaryIO

import numpy as np
import soxr

from gmia_dist.errors import UnusableError
from gmia_dist.media import ends, ffmpeg, short, sndfile
from gmia_dist.media.channels import Mixer
from gmia_dist.media.sound import Samples, Sound
from gmia_dist.media.view import View

LONGEST_PIECE = 60  # seconds
USUAL_PIECE = 50  # seconds, so that the last piece of a long recording has at least 10
HEAD_BYTES = 1024  # a SPHERE header
MAX_AMPLITUDE = 2.0**32  # full scale is 1, but some float files keep an integer scale


def read_audio(file: BinaryIO, view: View, rate: int) -> Iterator[Samples]:
    """Yield a recording as consecutive pieces of at most a minute, in mono at `rate` Hz.

    Raises
    ------
    UnusableError
        If it is unreadable, truncated, empty, silent, non-finite, past a limit, or a call with a
        speaker on each channel. For a long recording this may come after some pieces.
    MissingExtraError
        If its format needs PyAV, and that is not installed.
    """
    with _open_sound(file, view) as sound:
        yield from _pieces(_resampled(_mono(sound, view), sound.rate, rate), rate)


def _open_sound(file: BinaryIO, view: View) -> AbstractContextManager[Sound]:
    start, head = _head(file)
    if not head:
        raise UnusableError("empty: the file holds no audio")
    if demuxer := ffmpeg.find_demuxer(head):
        return ffmpeg.open_sound(file, demuxer, head, view)
    ends.check_end(file, start, head)
    if sound := short.read_short(file, start, head, view):
        return nullcontext(sound)
    return sndfile.open_sound(file, head, view)


def _head(file: BinaryIO) -> tuple[int, bytes]:
    """Where the content starts, after any ID3 tags, and its first bytes."""
    start = file.seek(0)
    while (head := file.read(HEAD_BYTES)).startswith(b"ID3"):
        # A tag's header has 10 bytes, and ends in its length, written 7 bits to a byte.
        start += 10 + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1]))
        file.seek(start)
    return start, head


def _mono(sound: Sound, view: View) -> Iterator[Samples]:
    mixer = None
    lowest, highest = np.inf, -np.inf
    for block in sound.blocks:
        channels = block.shape[1]
        if view.channel is not None:
            if view.channel >= channels:
                raise UnusableError(
                    f"it has no channel {view.channel}: it has {channels}, counted from 0"
                )
            block = np.ascontiguousarray(block[:, view.channel, None])
        low, high = _extremes(block)
        if block.shape[1] == 1:
            samples = block[:, 0]
        else:
            mixer = mixer or Mixer(channels, sound.rate)
            samples = mixer.mix(block)
            low, high = _extremes(samples)
        lowest, highest = min(lowest, low), max(highest, high)
        yield samples
    if lowest > highest:
        raise UnusableError(
            f"empty: the file ends before the span that starts at {view.start:g} s"
            if view.start
            else "empty: the file holds no audio"
        )
    if lowest == highest:
        raise UnusableError("silent: all its samples are equal")
    if mixer:
        mixer.check()


def _extremes(samples: Samples) -> tuple[float, float]:
    low, high = float(samples.min()), float(samples.max())
    if not -MAX_AMPLITUDE <= low <= high <= MAX_AMPLITUDE:
        raise UnusableError("non-finite: it holds samples that are NaN, infinite or absurdly large")
    return low, high


def _resampled(blocks: Iterator[Samples], rate: int, wanted: int) -> Iterator[Samples]:
    if rate == wanted:
        yield from blocks
        return
    # Lower qualities save a tenth of the resampling time, and dull the top of the band.
    resampler = soxr.ResampleStream(rate, wanted, 1, dtype="float32", quality="HQ")
    held = next(blocks)
    for block in blocks:
        yield resampler.resample_chunk(held)
        held = block
    yield resampler.resample_chunk(held, last=True)


def _pieces(blocks: Iterator[Samples], rate: int) -> Iterator[Samples]:
    held = next(blocks)
    while True:
        while len(held) > LONGEST_PIECE * rate:
            yield held[: USUAL_PIECE * rate]
            held = held[USUAL_PIECE * rate :]
        if (block := next(blocks, None)) is None:
            break
        held = np.concatenate([held, block])
    if not len(held):
        raise UnusableError("too short: it is less than one sample long")
    yield held
