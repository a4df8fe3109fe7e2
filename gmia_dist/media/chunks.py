"""The length of the sound in WAV and its relatives, by a walk over their chunks.

Both libraries stop at a stale length, and read a truncated file without a word.
"""

import re
import struct
from collections.abc import Iterator
from itertools import takewhile

from gmia_dist.errors import UnusableError
from gmia_dist.media.sound import CONVERT, JOINED
from gmia_dist.media.source import Source

# By a file's first bytes: where its chunks begin, the bytes of a name, the form of a size, the
# bytes of the header that the size includes, and the multiple that a chunk is padded to.
LAYOUTS = {
    b"RIFF": (12, 4, "<I", 0, 2),
    b"RIFX": (12, 4, ">I", 0, 2),
    b"RF64": (12, 4, "<I", 0, 2),
    b"FORM": (12, 4, ">I", 0, 2),  # AIFF
    b"riff": (40, 16, "<Q", 24, 8),  # W64
    b"caff": (8, 4, ">Q", 0, 1),
}
MAX_CHUNKS = 10_000
SLACK = 8  # bytes by which writers miscount
MPEG_CODECS = (b"\x50\0", b"\x55\0")
NAME = re.compile(rb"[ -~]{4}")
TAG = re.compile(rb"\0?(?:ID3[\2-\4]|TAG.{125}\Z|APETAGEX|LIST)", re.DOTALL)


def mend_length(source: Source) -> bool:
    """Correct a length that was never brought up to date. Say if only FFmpeg can read the file."""
    magic, mpeg = source.head[:4], False
    if magic == b".snd":  # AU has one header, in the place of chunks
        field, form, start, counted = 8, ">I", int.from_bytes(source.head[4:8]), 0
    elif magic in LAYOUTS:
        first, _, form, counted, _ = LAYOUTS[magic]
        for name, start, _ in _chunks(source, first):
            mpeg |= name == b"fmt " and source.at(start, 2) in MPEG_CODECS
            if name in (b"data", b"SSND"):
                break
        else:
            return False
        # Into a pipe, libsndfile writes its header twice before the sound, and once after it.
        length = start + 4 * (magic == b"caff")
        if source.at(length, 4) == magic:
            source.trim(length, length if source.tail(length).startswith(magic) else 0)
        field, form = (28, "<Q") if magic == b"RF64" else (start - struct.calcsize(form), form)
    else:
        return False
    if source.size < field + struct.calcsize(form):
        return False
    (stated,) = struct.unpack(form, source.at(field, struct.calcsize(form)))
    held, most = max(source.size - start, 0) + counted, 256 ** struct.calcsize(form) - 1
    if stated <= held and not _sound_follows(source, start + max(stated - counted, 0)):
        return mpeg
    # A writer that cannot go back to its header leaves about the largest size that it can count.
    if stated > held + SLACK and all(abs(stated / 2**n - 1) > 0.01 for n in (30, 31, 32, 63, 64)):
        raise UnusableError(f"truncated: it holds {held:,} of the {stated:,} bytes in its header")
    if held > most and magic != b"RIFF":
        raise UnusableError(f"it is longer than the 4 GiB that its format allows. {CONVERT}")
    source.correction = field, struct.pack(form, min(held, most))
    return mpeg or held > most


def _chunks(source: Source, at: int) -> Iterator[tuple[bytes, int, int]]:
    """The name, start and end of each chunk from `at`."""
    _, name_bytes, form, counted, padding = LAYOUTS[source.head[:4]]
    length = name_bytes + struct.calcsize(form)
    for _ in range(MAX_CHUNKS):
        header = source.at(at, length)
        if len(header) < length:
            return
        size = max(struct.unpack(form, header[name_bytes:])[0] - counted, 0)
        yield header[:4], at + length, at + length + size
        at += length + size + -size % padding


def _sound_follows(source: Source, end: int) -> bool:
    """Whether there is more after `end` than chunks, a tag or padding."""
    magic = source.head[:4]
    if source.size - end <= SLACK:
        return False
    if magic in LAYOUTS:
        for at in {end, end + -end % LAYOUTS[magic][-1]}:  # not every writer pads
            chunks = list(takewhile(lambda c: NAME.fullmatch(c[0]), _chunks(source, at)))
            if any(name == magic for name, _, _ in chunks):
                raise UnusableError(JOINED)
            if chunks and chunks[0][2] <= source.size + SLACK:
                return False
    blocks = (source.at(at, 1 << 16) for at in range(end, source.size, 1 << 16))
    return not TAG.match(source.at(end, 130)) and any(block.strip(b"\0") for block in blocks)
