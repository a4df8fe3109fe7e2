"""Kaldi's archives of vectors and matrices, binary or text.

The libraries that read them also unpickle entries and run commands, so none is used.
"""

import os
import re
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.errors import UnusableError

KEY = re.compile(rb"\s*([^\s\0]+) ")
KEY_BYTES = 1024
BINARY = re.compile(
    rb"\0B(?:([FD]V) \x04(.{4})|([FD]M) \x04(.{4})\x04(.{4})|(CM[23]?) (.{8})(.{4})(.{4}))",
    re.DOTALL,
)
HEADER_BYTES = 22
TYPES = {b"FV": "<f4", b"FM": "<f4", b"DV": "<f8", b"DM": "<f8", b"CM2": "<u2"}  # or else bytes
KNOTS = [0, 64, 192, 255]  # the bytes that stand for a column's extremes and quartiles
TEXT_BYTES = 1 << 28  # of one entry
OTHERS = {
    rb"\0B\x04": "integers, such as an alignment",
    rb"RIFF|fLaC|AUDIO": "audio. Write each recording to a file with wav-copy",
    rb"PKL": "a pickle, which is never loaded",
}


class _Header(NamedTuple):
    """That of a binary entry."""

    form: bytes
    rows: int
    width: int
    bounds: bytes  # of a compressed matrix: its least value and its range
    end: int

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(TYPES.get(self.form, "u1"))

    @property
    def length(self) -> int:
        """The bytes that follow it."""
        return (self.rows * self.dtype.itemsize + 8 * (self.form == b"CM")) * self.width


def entries(file: BinaryIO) -> Iterator[tuple[str, int]]:
    """The key of each entry, and the offset of its values."""
    size = file.seek(0, os.SEEK_END)
    at = 0
    while at < size:
        file.seek(at)
        if not (key := KEY.match(head := file.read(KEY_BYTES))):
            if head.isspace():
                return
            raise UnusableError(f"damaged: no entry begins at byte {at:,}")
        yield key[1].decode(errors="replace"), (at := at + key.end())
        header = _header(file, at)
        at = header.end + header.length if header else at + len(_text(file, at))
    if at > size:
        raise UnusableError(f"truncated: its last entry lacks {at - size:,} bytes")


def read_entry(file: BinaryIO, offset: int) -> NDArray[Any]:
    """The rows of the entry whose values begin at `offset`."""
    if header := _header(file, offset):
        # A damaged header must not have its claim allocated.
        fits = header.length < 1 << 20 or header.end + header.length <= file.seek(0, os.SEEK_END)
        file.seek(header.end)
        if not fits or len(content := file.read(header.length)) < header.length:
            raise UnusableError("truncated: the archive ends within this entry")
        if header.bounds:
            return _expanded(header, content)
        return np.frombuffer(content, header.dtype).reshape(header.rows, header.width)
    lines = _text(file, offset).strip(b"[] \t\r\n").splitlines()
    try:
        return np.array([line.split() for line in lines], dtype=np.float64, ndmin=2)
    except ValueError as error:
        raise UnusableError("damaged: its text is not rows of numbers") from error


def _header(file: BinaryIO, offset: int) -> _Header | None:
    file.seek(offset)
    if not (match := BINARY.match(file.read(HEADER_BYTES))):
        return None
    form, *fields = filter(None, match.groups())
    rows, width = (int.from_bytes(field, "little") for field in [b"\1", *fields][-2:])
    return _Header(form, rows, width, match[7] or b"", offset + match.end())


def _expanded(header: _Header, content: bytes) -> NDArray[np.float64]:
    """A compressed matrix: even steps over its range, or over each of a column's three parts."""
    (least, span), rows, width = struct.unpack("<ff", header.bounds), header.rows, header.width
    if header.form != b"CM":
        steps = np.frombuffer(content, header.dtype).reshape(rows, width)
    else:
        knots = np.frombuffer(content, "<u2", 4 * width).reshape(width, 4)
        columns = np.frombuffer(content, "u1", offset=knots.nbytes).reshape(width, rows)
        steps = np.empty((rows, width))
        for place, column in enumerate(columns):
            steps[:, place] = np.interp(column, KNOTS, knots[place])
    with np.errstate(invalid="ignore"):
        return least + steps * (span / (255 if header.form == b"CM3" else 65535))


def _text(file: BinaryIO, offset: int) -> bytes:
    file.seek(offset)
    if not (head := file.read(8)).lstrip().startswith(b"["):
        kind = next((kind for start, kind in OTHERS.items() if re.match(start, head)), "no vector")
        raise UnusableError(f"at byte {offset:,} it holds {kind}")
    file.seek(offset)
    text = bytearray()
    while len(text) < TEXT_BYTES and (piece := file.read(4096)):
        values, bracket, _ = piece.partition(b"]")
        text += values + bracket
        if bracket:
            return bytes(text)
    raise UnusableError(f"truncated: the entry at byte {offset:,} has no end")
