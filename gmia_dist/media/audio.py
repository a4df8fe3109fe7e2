"""An audio file as pieces of mono samples at one rate."""

import io
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain
from typing import BinaryIO

import numpy as np
import soundfile
import soxr

from gmia_dist.errors import UnusableError, import_extra
from gmia_dist.media import chunks, flac, sndfile
from gmia_dist.media.channels import Mixer
from gmia_dist.media.sound import Block, Samples
from gmia_dist.media.source import Source
from gmia_dist.media.view import View

LONGEST_PIECE = 60  # seconds
USUAL_PIECE = 50  # seconds, so that the last piece of a long recording has at least 10
MAX_AMPLITUDE = 2.0**32  # full scale is 1, but some float files keep an integer scale
# What libsndfile would open, but read worse, by FFmpeg's names. That includes a FLAC file with no
# length or no checksum: its encoder never came back to the header.
FOR_FFMPEG = re.compile(
    rb"(?P<mp3>\xff[\xe2-\xe7\xf2-\xf7\xfa-\xff])|(?P<ogg>OggS)"
    rb"|(?P<flac>fLaC.{18}(?:\0{4}|.{4}\0{16}))",
    re.DOTALL,
)
MU_LAW_SHORTEN = re.compile(rb"NIST_1A.*law,embedded-shorten", re.DOTALL)


def read_audio(file: BinaryIO, view: View, rate: int) -> Iterator[Samples]:
    """Yield a recording as consecutive pieces of at most a minute, in mono at `rate` Hz.

    Raises
    ------
    UnusableError
        If it is unreadable, truncated, empty, silent, non-finite, past a limit, or a call with a
        speaker on each channel. For a long recording this may come after some pieces.
        What `file` raises passes unchanged, as does MemoryError.
    """
    with closing(_blocks(Source(file), view)) as blocks:
        if (first := next(blocks, None)) is None:
            raise UnusableError(
                f"empty: the file ends before the span that starts at {view.start:g} s"
                if view.start
                else "empty: the file holds no audio"
            )
        mono = _mono(chain([first], blocks), view)
        yield from _pieces(_resampled(mono, first.rate, rate), rate)


def _blocks(source: Source, view: View) -> Generator[Block, None, None]:
    try:
        for block in _decode(source, view):
            if source.error:
                break
            yield block
    finally:
        if source.error:  # whatever the decoder made of it
            raise source.error from source.error.__cause__


def _decode(source: Source, view: View) -> Iterator[Block]:
    if not source.head:
        return
    demuxer = "wav" if chunks.mend_length(source) else None
    if match := FOR_FFMPEG.match(source.head):
        demuxer = match.lastgroup
    if MU_LAW_SHORTEN.match(source.head):
        source = _unshortened(source)
    if not demuxer and not view.start and (block := flac.whole(source)):
        yield from block.within(view)
        return
    if not demuxer:
        # Only opening raises this. What libsndfile does not know is left to FFmpeg.
        with suppress(soundfile.LibsndfileError), sndfile.Reader(source) as sound:
            yield from sndfile.decode(sound, source, view)
            return
    from gmia_dist.media import ffmpeg  # slow to import, and most corpora do without it

    yield from ffmpeg.decode(source, view, demuxer)


def _unshortened(source: Source) -> Source:
    desphere = import_extra("desphere", "sphere")
    try:
        return Source(io.BytesIO(desphere.transcode_bytes(source.at(0, source.size))))
    except desphere.DesphereError as error:
        raise UnusableError(f"truncated or damaged ({error})") from error


def _mono(blocks: Iterable[Block], view: View) -> Iterator[Samples]:
    mixer = None
    lowest, highest = np.inf, -np.inf
    for rate, block in blocks:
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
            mixer = mixer or Mixer(channels, rate)
            samples = mixer.mix(block)
            low, high = _extremes(samples)
        lowest, highest = min(lowest, low), max(highest, high)
        yield samples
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
    for block in blocks:
        yield resampler.resample_chunk(block)
    yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def _pieces(blocks: Iterator[Samples], rate: int) -> Iterator[Samples]:
    held, count = [], 0
    for block in blocks:
        held.append(block)
        count += len(block)
        while count > LONGEST_PIECE * rate:
            joined = held[0] if len(held) == 1 else np.concatenate(held)
            yield joined[: USUAL_PIECE * rate]
            held, count = [joined[USUAL_PIECE * rate :]], count - USUAL_PIECE * rate
    if not count:
        raise UnusableError("too short: it is less than one sample long")
    yield np.concatenate(held)
