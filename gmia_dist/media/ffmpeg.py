"""Decoding through PyAV, for the formats that libsndfile lacks."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, BinaryIO

import numpy as np

from gmia_dist.errors import UnusableError, import_extra
from gmia_dist.media.sound import (
    BLOCK_SAMPLES,
    CONVERT,
    SEEK_LEAD,
    Samples,
    Sound,
    check_size,
    frame_span,
    truncated,
)
from gmia_dist.media.view import View

# FFmpeg is never left to choose, since some of its formats are lists of other files and URLs.
DEMUXERS = re.compile(
    rb"(?P<mov>....(?:ftyp|moov|mdat))"
    rb"|(?P<matroska>\x1a\x45\xdf\xa3)"
    rb"|(?P<aac>\xff[\xf0\xf1\xf8\xf9])"
    rb"|(?P<amr>#!AMR)"
    rb"|(?P<asf>\x30\x26\xb2\x75)"
    rb"|(?P<nistsphere>NIST_1A.*embedded-shorten)",
    re.DOTALL,
)
STATED_LENGTH = {"mov", "matroska", "nistsphere"}  # for the others FFmpeg guesses
LENGTH_SLACK = 0.25  # seconds, for a codec's delay and padding


def find_demuxer(head: bytes) -> str | None:
    """FFmpeg's name for the format of a file that begins so, if it is one that needs FFmpeg."""
    match = DEMUXERS.match(head)
    return match.lastgroup if match else None


@contextmanager
def open_sound(file: BinaryIO, demuxer: str, head: bytes, view: View) -> Iterator[Sound]:
    """Open the first audio stream of a file that begins with `head`."""
    if demuxer == "nistsphere" and b"law,embedded-shorten" in head:
        raise UnusableError(
            "mu-law shorten SPHERE cannot be decoded. "
            "Convert it with: sph2pipe -p -f wav FILE out.wav"
        )
    av = import_extra("av", "av")
    # Tags need not be UTF-8. From version 19, PyAV takes any bytes and has no such option.
    lenient = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    file.seek(0)
    try:
        with av.open(
            file,
            "r",
            format=demuxer,
            options={"protocol_whitelist": "none"},
            **lenient,
        ) as container:
            if not container.streams.audio:
                raise UnusableError("it has no audio stream")
            stream = container.streams.audio[0]
            if stream.codec_context is None:
                raise UnusableError(f"its audio codec is unknown. {CONVERT}")
            rate, channels = stream.codec_context.rate, stream.codec_context.channels
            stated = _stated_seconds(container, stream) if demuxer in STATED_LENGTH else 0
            check_size(rate, channels, round(stated * rate))
            # Only MP4 has timestamps that are exact to the sample.
            jump = demuxer == "mov" and (view.start or 0) < stated
            frames = _frames(container, stream, view, round(stated * rate), jump)
            yield Sound(rate, _joined(frames))
    except av.FFmpegError as error:
        raise UnusableError(f"unreadable as audio ({error.strerror}). {CONVERT}") from error


def _stated_seconds(container: Any, stream: Any) -> float:
    if stream.duration:
        return float(stream.duration * stream.time_base)
    if len(container.streams) > 1:
        return 0  # the container's length may be that of its video
    return (container.duration - (container.start_time or 0)) / 1e6 if container.duration else 0


def _frames(container: Any, stream: Any, view: View, stated: int, jump: bool) -> Iterator[Samples]:
    rate, channels = stream.codec_context.rate, stream.codec_context.channels
    origin = stream.start_time or 0
    first, stop = frame_span(view, rate)
    position = 0
    if jump := jump and first > SEEK_LEAD * rate:
        container.seek(origin + int((first / rate - SEEK_LEAD) / stream.time_base), stream=stream)
    frames = container.decode(stream)
    if jump and (landed := next(frames, None)):
        position = round((landed.pts - origin) * stream.time_base * rate)
        frames = chain([landed], frames)
    for frame in frames:
        if (frame.sample_rate, frame.layout.nb_channels) != (rate, channels):
            raise UnusableError(f"its sample rate or channels change part-way. {CONVERT}")
        if position + frame.samples > first and position < stop:
            yield _samples(frame, channels)[max(first - position, 0) : stop - position]
        position += frame.samples
        check_size(rate, channels, position)
        if position >= stop:
            return
    if position < stated - LENGTH_SLACK * rate:
        raise truncated(position, stated, rate)


def _samples(frame: Any, channels: int) -> Samples:
    samples = frame.to_ndarray()
    samples = samples.T if frame.format.is_planar else samples.reshape(-1, channels)
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    full_scale = np.float32(2.0 ** (8 * samples.itemsize - 1))
    return samples.astype(np.float32) / full_scale - np.float32(samples.dtype.kind == "u")


def _joined(frames: Iterator[Samples]) -> Iterator[Samples]:
    held: list[Samples] = []
    size = 0
    for frame in frames:
        held.append(frame)
        size += frame.size
        if size >= BLOCK_SAMPLES:
            yield np.concatenate(held)
            held, size = [], 0
    if size:
        yield np.concatenate(held)
