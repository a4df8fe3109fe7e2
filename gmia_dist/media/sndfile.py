"""Decoding through libsndfile, with the checks for truncation that it leaves out."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

import numpy as np
import soundfile

from gmia_dist.errors import UnusableError
from gmia_dist.media import ends
from gmia_dist.media.sound import (
    BLOCK_SAMPLES,
    CONVERT,
    SEEK_LEAD,
    UNBOUNDED,
    Samples,
    Sound,
    check_size,
    frame_span,
    from_int16,
    truncated,
)
from gmia_dist.media.view import View

# libsndfile shortens a chunk that runs past the end of the file, and says so only in its log.
OVERRUN = re.compile(
    r"^ *(?:data|SSND|Data Size|riff|Riff size) *: (\d+) \(should be (\d+)\)", re.MULTILINE
)
PADDING_BYTES = 8  # by which writers miscount a chunk that is whole
# Sizes that sox, arecord and ffmpeg leave in a header when they write to a pipe.
PLACEHOLDER_SIZES = (range(0x7EFF_0000, 0x8001_0000), range(0xFFFF_0000, 2**32 + 64))
SPHERE_COUNT = re.compile(rb"\nsample_count -i (\d+)")


class _Sequential(soundfile.SoundFile):
    """soundfile seeks after each read of a seekable file.

    That decodes a FLAC frame again, fails on a FLAC of unknown length, and puts a click in MP3.
    """

    def seekable(self) -> bool:
        return False


class _Relay:
    """Keeps a file's errors, which libsndfile's callbacks would turn into a short file."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.error: Exception | None = None
        self.tell = file.tell

    def read(self, size: int) -> bytes:
        try:
            return b"" if self.error else self.file.read(size)
        except Exception as error:
            self.error = error
            return b""

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        # A damaged header asks for impossible places, which is no fault of the storage.
        with suppress(OSError, ValueError, OverflowError):
            self.file.seek(offset, whence)


@contextmanager
def open_sound(file: BinaryIO, head: bytes, view: View) -> Iterator[Sound]:
    """Open a file whose content, after any ID3 tag, begins with `head`."""
    try:
        with _handle(file) as handle, _Sequential(handle) as sound:
            known = sound.frames != UNBOUNDED
            check_size(sound.samplerate, sound.channels, sound.frames if known else 0)
            _check_header(sound, head)
            # With no tag, the length of an MP3 is a guess from its first frame.
            exact = known and (sound.format != "MP3" or bool(ends.mp3_length_tag(head)))
            yield Sound(sound.samplerate, _blocks(sound, view, exact))
            if sound.format == "MP3" and not exact and sound.tell() >= sound.frames:
                _check_read_whole(file)
    except soundfile.LibsndfileError as error:
        raise UnusableError(f"unreadable as audio ({_cause(error)}). {CONVERT}") from error


def _cause(error: soundfile.LibsndfileError) -> str:
    return error.error_string.removeprefix("Error : ").rstrip(".")


def _is_local(file: BinaryIO) -> bool:
    return isinstance(getattr(file, "raw", file), io.FileIO)


@contextmanager
def _handle(file: BinaryIO) -> Iterator[int | _Relay]:
    if _is_local(file):
        # libsndfile closes a descriptor that it fails to open, so it gets a copy. The copy shares
        # its position with the original, which Python's buffer expects to find unmoved.
        descriptor = file.fileno()
        position = os.lseek(descriptor, 0, os.SEEK_CUR)
        os.lseek(descriptor, 0, os.SEEK_SET)
        try:
            yield os.dup(descriptor)
        finally:
            if not file.closed:
                os.lseek(descriptor, position, os.SEEK_SET)
    else:
        file.seek(0)
        relay = _Relay(file)
        try:
            yield relay
        finally:
            if relay.error:
                raise relay.error


def _check_header(sound: soundfile.SoundFile, head: bytes) -> None:
    if head.startswith(b"NIST"):
        count = SPHERE_COUNT.search(head)
        # Some two-channel corpora count the samples of both channels.
        if count and sound.frames < int(count[1]) != sound.frames * sound.channels:
            raise truncated(sound.frames, min(int(count[1]), UNBOUNDED), sound.samplerate)
    elif head.startswith(b"OggS"):
        if sound.frames == UNBOUNDED or "lacks an end-of-stream" in sound.extra_info:
            raise UnusableError("truncated: its Ogg stream has no last page")
    elif not head.startswith(b"fLaC"):
        for sizes in OVERRUN.findall(sound.extra_info):
            claimed, held = map(int, sizes)
            if claimed > held + PADDING_BYTES and not any(claimed in p for p in PLACEHOLDER_SIZES):
                raise UnusableError(
                    f"truncated: it holds {held:,} of the {claimed:,} bytes in its header"
                )


def _check_read_whole(file: BinaryIO) -> None:
    """libsndfile stops at its guess of an MP3's length, however much is left."""
    if _is_local(file):
        position, size = os.lseek(file.fileno(), 0, os.SEEK_CUR), os.fstat(file.fileno()).st_size
    else:
        position, size = file.tell(), file.seek(0, os.SEEK_END)
    if ends.leaves_unread(position, size):
        raise UnusableError(
            f"only {position / size:.0%} of it can be read: it is an MP3 of variable bit rate "
            f"with no length tag. {CONVERT}"
        )


def _read(sound: soundfile.SoundFile, frames: int) -> Samples:
    # NumPy converts 16-bit samples three times as fast as libsndfile. Other depths would lose bits.
    dtype = "int16" if sound.subtype == "PCM_16" else "float32"
    block = np.empty((frames, sound.channels), dtype)
    try:
        block = block[: sound.buffer_read_into(block, dtype)]
    except soundfile.LibsndfileError as error:
        raise UnusableError(f"truncated or damaged ({_cause(error)})") from error
    return block if dtype == "float32" else from_int16(block)


def _blocks(sound: soundfile.SoundFile, view: View, exact: bool) -> Iterator[Samples]:
    rate, channels = sound.samplerate, sound.channels
    first, stop = frame_span(view, rate)
    stop = min(stop, sound.frames)
    if first >= stop:
        return
    position = 0
    if first and exact and soundfile.SoundFile.seekable(sound):  # GSM, for one, is not
        lead = round(SEEK_LEAD * rate) if sound.format in ("MP3", "OGG") else 0
        position = sound.seek(max(first - lead, 0))
    while position < stop:
        block = _read(sound, min(stop - position, BLOCK_SAMPLES // channels))
        count = len(block)
        if not count:
            if exact:
                raise truncated(position, sound.frames, rate)
            return
        if position + count > first:
            yield block[max(first - position, 0) :]
        position += count
        check_size(rate, channels, position)
