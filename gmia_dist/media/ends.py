"""Sound that lies beyond the end that a header states. Decoders stop there, and say nothing."""

from __future__ import annotations

import os
import re
from typing import BinaryIO

from gmia_dist.errors import UnusableError
from gmia_dist.media.sound import CONVERT

TAIL_BYTES = 2048  # that may lie unread after the last sample: a frame and a tag
SEARCHED_BYTES = 1 << 16  # the largest Ogg page, and more than most tags

_MP3_FRAME = rb"\xff[\xe2-\xe7\xf2-\xf7\xfa-\xff]"
_MP3_LENGTH = re.compile(_MP3_FRAME + rb".{0,42}(?:Xing|Info)...(.)....(....)", re.DOTALL)
_NEXT_MP3 = re.compile(rb"(?:TAG.{125})?(?:ID3|" + _MP3_FRAME + rb")", re.DOTALL)
_HAS_FRAMES_AND_BYTES = 3  # among the flags of an MP3's length tag
_WAV_TRAILER = re.compile(rb"\0*\Z|\0?(?!RIFF)(?:[ -~]{4}|ID3|TAG)")  # padding, a chunk or a tag
_OGG_STREAM = re.compile(rb"OggS\0[\0-\7].{8}(....)", re.DOTALL)

_JOINED = "it is several files joined end to end"


def mp3_length_tag(head: bytes) -> re.Match[bytes] | None:
    """The tag in the first frame of a file whose content, after any ID3 tag, begins so."""
    return _MP3_LENGTH.match(head)


def leaves_unread(position: int, size: int) -> bool:
    """Whether stopping here leaves more of a file than its last frame and a tag."""
    return size - position > TAIL_BYTES + size // 100


def check_end(file: BinaryIO, start: int, head: bytes) -> None:
    """Refuse an MP3, WAV or Ogg file that would be read in part. It has `head` at `start`."""
    cause, advice = "", CONVERT
    if tag := mp3_length_tag(head):
        if tag[1][0] & _HAS_FRAMES_AND_BYTES == _HAS_FRAMES_AND_BYTES:
            rest = _rest(file, start + int.from_bytes(tag[2]))
            cause = _JOINED if _NEXT_MP3.match(rest) or _MP3_LENGTH.search(rest) else ""
    elif end := _wav_end(head):
        if not _WAV_TRAILER.match(rest := _rest(file, start + end)):
            cause = _JOINED if b"RIFF" in rest[:5] else "its header was never brought up to date"
            advice = CONVERT.replace("ffmpeg", "ffmpeg -ignore_length 1")
    elif head.startswith(b"OggS"):
        file.seek(max(0, file.seek(0, os.SEEK_END) - SEARCHED_BYTES))
        if not {*_OGG_STREAM.findall(file.read())} <= {*_OGG_STREAM.findall(head)}:
            cause = _JOINED
    if cause:
        raise UnusableError(f"only part of it can be read: {cause}. {advice}")


def _rest(file: BinaryIO, end: int) -> bytes:
    """The first of the bytes after `end`, if they are enough to matter."""
    if not leaves_unread(end, file.seek(0, os.SEEK_END)):
        return b""
    file.seek(end)
    return file.read(SEARCHED_BYTES)


def _wav_end(head: bytes) -> int:
    """Where a WAV file's samples end by its header, or 0 if that does not say."""
    at = 12
    while head.startswith(b"RIFF") and at + 8 <= len(head):
        size = int.from_bytes(head[at + 4 : at + 8], "little")
        if head.startswith(b"data", at):
            return size and at + 8 + size
        at += 8 + size + size % 2
    return 0
