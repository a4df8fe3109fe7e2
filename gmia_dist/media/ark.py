"""Kaldi's archives of vectors and matrices, binary or text.

The libraries that read them also unpickle entries and run commands, so none is used.
"""

import os
import re
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from gmia_dist.errors import UnusableError

KEY = re.compile(rb"\s*([^\s\0]+) ")
KEY_BYTES = 1024
BINARY = re.compile(rb"\0B([FD])(?:V \x04(.{4})|M \x04(.{4})\x04(.{4}))", re.DOTALL)
TEXT_BYTES = 1 << 28  # of one entry
OTHERS = {
    rb"\0BCM": "a compressed matrix. Copy it with copy-feats --compress=false",
    rb"\0B\x04": "integers, such as an alignment",
    rb"RIFF|fLaC|AUDIO": "audio. Write each recording to a file with wav-copy",
    rb"PKL": "a pickle, which is never loaded",
}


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
        if shape := _shape(file, at):
            at = file.tell() + shape[0] * shape[1] * shape[2].itemsize
        else:
            at += len(_text(file, at))
    if at > size:
        raise UnusableError(f"truncated: its last entry lacks {at - size:,} bytes")


def read_entry(file: BinaryIO, offset: int) -> NDArray[Any]:
    """The rows of the entry whose values begin at `offset`."""
    if shape := _shape(file, offset):
        rows, width, dtype = shape
        origin, length = file.tell(), rows * width * dtype.itemsize
        if length > 1 << 20 and origin + length > file.seek(0, os.SEEK_END):
            length = 0  # rather than allocate what a damaged header claims
        file.seek(origin)
        if (
            len(values := np.frombuffer(file.read(length), np.uint8))
            < rows * width * dtype.itemsize
        ):
            raise UnusableError("truncated: the archive ends within this entry")
        return values.view(dtype).reshape(rows, width)
    lines = _text(file, offset).strip(b"[] \t\r\n").splitlines()
    try:
        return np.array([line.split() for line in lines], dtype=np.float64, ndmin=2)
    except ValueError as error:
        raise UnusableError("damaged: its text is not rows of numbers") from error


def _shape(file: BinaryIO, offset: int) -> tuple[int, int, np.dtype[Any]] | None:
    """Read a binary entry's header: its rows, width and type. None if it has none."""
    file.seek(offset)
    if not (header := BINARY.match(file.read(15))):
        return None
    file.seek(offset + header.end())
    rows, width = struct.unpack(
        "<II", b"\1\0\0\0" + header[2] if header[2] else header[3] + header[4]
    )
    return rows, width, np.dtype("<f4" if header[1] == b"F" else "<f8")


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
