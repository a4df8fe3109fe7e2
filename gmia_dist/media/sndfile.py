"""Decoding through libsndfile: FLAC, and the formats that hold plain samples."""

import re
from collections.abc import Iterator

import soundfile

from gmia_dist.errors import UnusableError
from gmia_dist.media.sound import (
    JOINED,
    Block,
    block_frames,
    check_size,
    frame_span,
    full_scale,
    truncated,
)
from gmia_dist.media.source import Source
from gmia_dist.media.view import View

SPHERE_COUNT = re.compile(rb"NIST_1A.*?\nsample_count -i (\d{1,18})", re.DOTALL)
FLAC_START = b"fLaC\0\0\0\x22"
READ_AHEAD = 1 << 14  # bytes that libFLAC may have taken beyond its last frame


class Reader(soundfile.SoundFile):
    """soundfile seeks after each read of a seekable file, which decodes a FLAC frame again."""

    def seekable(self) -> bool:
        return False


def decode(sound: Reader, source: Source, view: View) -> Iterator[Block]:
    """The view's span of `sound`, which was opened on `source`."""
    rate, channels, frames = sound.samplerate, sound.channels, sound.frames
    check_size(rate, channels, frames)
    # Some two-channel corpora count the samples of both channels.
    if (count := SPHERE_COUNT.match(source.head)) and frames < int(count[1]) != frames * channels:
        raise truncated(frames, int(count[1]), rate)
    # NumPy converts 16-bit samples three times as fast as libsndfile, except in FLAC.
    dtype = "int16" if sound.subtype == "PCM_16" and sound.format != "FLAC" else "float32"
    first, stop = frame_span(view, rate, frames)
    position = 0
    try:
        if 0 < first < stop and soundfile.SoundFile.seekable(sound):  # GSM, for one, is not
            position = sound.seek(first)
        while max(position, first) < stop:
            block = sound.read(min(stop - position, block_frames(channels)), dtype, True)
            if not len(block):
                raise truncated(position, frames, rate)
            if len(wanted := block[max(first - position, 0) :]):
                yield Block(rate, full_scale(wanted))
            position += len(block)
    except soundfile.LibsndfileError as error:
        cause = error.error_string.removeprefix("Error : ").rstrip(".")
        raise UnusableError(f"truncated or damaged ({cause})") from error
    near = max(source.tell() - READ_AHEAD, 1)
    if sound.format == "FLAC" and stop == frames and FLAC_START in source.at(near, 2 * READ_AHEAD):
        raise UnusableError(JOINED)
