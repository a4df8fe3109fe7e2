"""Decoding through PyAV: the lossy formats, and whatever else libsndfile cannot read."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from gmia_dist.errors import UnusableError
from gmia_dist.media.kinds import kind_of
from gmia_dist.media.sound import (
    CONVERT,
    SHORT_BYTES,
    SHORT_SAMPLES,
    Block,
    block_frames,
    check_size,
    frame_span,
    full_scale,
    truncated,
)
from gmia_dist.media.source import Source
from gmia_dist.media.view import View

# FFmpeg's other formats include lists of further files and URLs.
FORMATS = "aac,ac3,aiff,amr,ape,asf,au,avi,caf,flac,matroska,mov,mp3,nistsphere,ogg,w64,wav,wv"
OPTIONS = {"format_whitelist": FORMATS, "protocol_whitelist": "none"}
STATED_LENGTH = {"mov", "matroska", "mp3", "nistsphere"}
EXACT_SEEK = {"mov", "mp3", "ogg", "flac", "wav"}  # the others' timestamps are rounded
SEEK_LEAD = 1.0  # seconds decoded before a span, for a lossy decoder to settle
SLACK = 0.25  # seconds that may be missing: a codec's delay and padding
MAX_BAD_PACKETS = 8
MIN_GAP = 0.05  # seconds; timestamps that are less ahead of the samples are only imprecise
MAX_GAP = 3600  # seconds
CHANGES = f"its sample rate or channels change part-way. {CONVERT}"
LENGTH_TAG = re.compile(rb".{13,38}(?:Xing|Info)", re.DOTALL)
OGG_STREAM = re.compile(rb"OggS\0[\0-\7].{8}(....)", re.DOTALL)
OGG_PAGE = 1 << 16  # bytes at most


def decode(source: Source, view: View, demuxer: str | None) -> Iterator[Block]:
    """The view's span of the first audio stream. With no `demuxer`, FFmpeg finds the format."""
    # FFmpeg would take a picture in an MP3's closing APE tag for damaged sound.
    if demuxer == "mp3" and (footer := source.tail(160).partition(b"APETAGEX")[2]):
        source.trim(0, int.from_bytes(footer[4:8], "little") + len(footer) - 24)
    if demuxer == "mp3" and not view.start and (block := _short_mp3(source)):
        yield from block.within(view)
        return
    source.seek(0)
    try:
        with av.open(source, "r", demuxer, container_options=OPTIONS) as container:
            if not container.streams.audio:
                raise UnusableError("it is a video or an image with no audio stream")
            if container.streams.audio[0].codec_context is None:
                raise UnusableError(f"its audio codec is unknown. {CONVERT}")
            yield from _blocks(container, source, view)
    except av.FFmpegError as error:
        if isinstance(error, MemoryError):
            # FFmpeg also says this of a damaged size over its cap of 2 GiB. If that much can be
            # reserved, the machine is not at fault.
            np.empty(2**31, np.uint8)
        kind = kind_of(source.head)
        if kind == "audio or video" and source.head[4:8] == b"ftyp":
            kind = "an MP4 file that is truncated or damaged, or whose recorder never finished it"
        elif kind == "audio or video" or demuxer:
            kind = f"truncated or damaged ({error.strerror})"
        kind = kind or f"in no known format. {CONVERT}"
        raise UnusableError(f"unreadable as audio: it is {kind}") from error


def _short_mp3(source: Source) -> Block | None:
    """All its samples, or None unless it is short and exactly as long as its tag says.

    It is decoded as one packet, since a call for each frame takes a third as long again.
    """
    if source.size > SHORT_BYTES or not LENGTH_TAG.match(source.head):
        return None
    file = io.BytesIO(content := source.at(0, source.size))
    with suppress(av.FFmpegError, ValueError), av.open(file, "r", "mp3") as container:
        stream, held = container.streams.audio[0], av.AudioFifo()
        codec, first = stream.codec_context, next(container.demux(stream))
        count = round(_stated_seconds(container) * codec.rate)
        if first.pos is None or not 0 < count * codec.channels <= SHORT_SAMPLES:
            return None
        check_size(codec.rate, codec.channels, count)
        delay = round((stream.start_time or 0) * (stream.time_base or 0) * codec.rate)
        for frame in codec.decode(av.Packet(content[first.pos :])):
            held.write(frame)
        # A frame too few is damage, and one too many may begin another file.
        if held.samples and 0 <= held.samples - delay - count < frame.samples:
            return Block(codec.rate, _samples(held.read())[delay : delay + count])
    return None


def _samples(frame: Any) -> NDArray[Any]:
    """A frame's samples, with a column for each channel."""
    channels = frame.layout.nb_channels
    if channels == 1 and frame.format.name == "fltp":  # the usual case, with no copy
        return np.frombuffer(frame.planes[0], np.float32, frame.samples)[:, None]
    samples: NDArray[Any] = frame.to_ndarray()
    return samples.T if frame.format.is_planar else samples.reshape(-1, channels)


def _blocks(container: Any, source: Source, view: View) -> Iterator[Block]:
    stream, name = container.streams.audio[0], container.format.name.split(",")[0]
    rate, channels = stream.codec_context.rate, stream.codec_context.channels
    # A fragmented MP4 states no length, so FFmpeg's is that of the fragments that were begun.
    stated = (
        _stated_seconds(container) if name in STATED_LENGTH and b"mvex" not in source.head else 0
    )
    check_size(rate, channels, round(stated * rate))
    first, stop = frame_span(view, rate)
    tick = float(stream.time_base) * rate  # frames in a unit of the timestamps
    origin = (stream.start_time or 0) * tick
    if origin - (begun := (container.start_time or 0) / av.time_base * rate) > MIN_GAP * rate:
        origin = begun  # the sound sets in after the video
    lead = first - SEEK_LEAD * rate
    if jumped := lead > 0 and name in EXACT_SEEK and not _chained(source):
        container.seek(int((origin + lead) / tick), stream=stream)

    held, position, least_gap = av.AudioFifo(), 0, MIN_GAP * rate
    due = min(step := block_frames(channels), stop)

    def release() -> Iterator[Block]:
        check_size(rate, channels, position)
        begin = position - held.samples
        frame: Any = held.read()
        if frame and max(first, begin) < min(stop, position):
            if (frame.rate, frame.layout.nb_channels) != (rate, channels):
                raise UnusableError(CHANGES)
            yield Block(rate, full_scale(_samples(frame)[max(first - begin, 0) : stop - begin]))

    for frame in _frames(container, stream):
        ahead = 0 if (pts := frame.pts) is None else pts * tick - origin - position
        if jumped:
            position, jumped = round(ahead), False
        elif ahead > least_gap:  # a player is silent where there are no packets
            if ahead > MAX_GAP * rate:
                raise UnusableError(f"damaged: its timestamps leap by over an hour. {CONVERT}")
            yield from release()
            begin, position = max(position, first), position + round(ahead)
            for at in range(begin, end := min(position, stop), step):
                yield Block(rate, np.zeros((min(step, end - at), channels), np.float32))
        frame.pts = None
        try:
            held.write(frame)
        except ValueError as error:
            raise UnusableError(CHANGES) from error
        position += frame.samples
        if position >= due:
            yield from release()
            if position >= stop:
                return
            due = min(position + step, stop)
    if position < (stated - SLACK) * rate:
        raise truncated(position, round(stated * rate), rate)
    yield from release()


def _frames(container: Any, stream: Any) -> Iterator[Any]:
    """The decoded frames. A few packets may be bad: a tag, or the last of an unclosed file."""
    for _ in range(MAX_BAD_PACKETS):
        with suppress(av.InvalidDataError):
            yield from container.decode(stream)
            return
    yield from container.decode(stream)


def _stated_seconds(container: Any) -> float:
    stream = container.streams.audio[0]
    if container.duration_estimation_method != "stream":
        return 0
    if stream.duration:
        return float(stream.duration * stream.time_base)
    if len(container.streams) > 1 or not container.duration:
        return 0  # the container's length may be that of its video
    return float(container.duration - (container.start_time or 0)) / av.time_base


def _chained(source: Source) -> bool:
    """Whether it is several Ogg files end to end, each with a clock of its own."""
    if not (streams := {*OGG_STREAM.findall(source.head)}):
        return False
    return not streams >= {*OGG_STREAM.findall(source.tail(OGG_PAGE))}
