"""The tag in an MP3's first frame that gives its length. Decoders stop where it says."""

from __future__ import annotations

import os
import re
from typing import BinaryIO

from gmia_dist.errors import UnusableError
from gmia_dist.media.sound import CONVERT

TAIL_BYTES = 2048  # that may lie unread after the last sample: a frame and a tag

_FRAME = rb"\xff[\xe2-\xe7\xf2-\xf7\xfa-\xff]"
_LENGTH_TAG = re.compile(_FRAME + rb".{0,42}(?:Xing|Info)...(.)....(....)", re.DOTALL)
_NEXT_FILE = re.compile(rb"(?:TAG.{125})?(?:ID3|" + _FRAME + rb")", re.DOTALL)
_HAS_FRAMES_AND_BYTES = 3  # among the tag's flags


def length_tag(head: bytes) -> re.Match[bytes] | None:
    """The tag of a file whose content, after any ID3 tag, begins so."""
    return _LENGTH_TAG.match(head)


def leaves_unread(position: int, size: int) -> bool:
    """Whether stopping here leaves more of a file than its last frame and a tag."""
    return size - position > TAIL_BYTES + size // 100


def check_single(file: BinaryIO, head: bytes) -> None:
    """Refuse files that were joined end to end. `head` is what was last read."""
    if (tag := length_tag(head)) and tag[1][0] & _HAS_FRAMES_AND_BYTES == _HAS_FRAMES_AND_BYTES:
        end = file.tell() - len(head) + int.from_bytes(tag[2])
        if leaves_unread(end, size := file.seek(0, os.SEEK_END)):
            file.seek(end)
            if _NEXT_FILE.match(file.read(256)):
                raise UnusableError(
                    f"only {end / size:.0%} of it can be read: it is several MP3 files joined end "
                    f"to end. {CONVERT}"
                )
