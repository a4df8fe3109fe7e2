"""A file of vectors, or one recording's entries in it, as blocks of rows."""

import errno
import io
import os
import shutil
import tempfile
import threading
import weakref
from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from itertools import accumulate, islice
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from gmia_dist.errors import GmiaError, UnusableError
from gmia_dist.media import ark, npy, parquet
from gmia_dist.media.kinds import HEAD_BYTES, kind_of
from gmia_dist.media.view import View

KEPT_COPIES = 64
FORMATS = {b"\x93NUMPY": "npy", b"PK\3\4": "npz", b"PAR1": "parquet"}
UNPACKERS: dict[str, Callable[[BinaryIO], Iterator[npy.Counted]]] = {
    "npy": npy.counted,
    "npz": npy.archived,
    "parquet": parquet.counted,
}

# The blocks of an open file's entries from the first to the one before the last, if that is given.
Reader = Callable[[IO[bytes], int, int | None], Iterable[NDArray[Any]]]

_LOCK = threading.Lock()
_READERS: weakref.WeakKeyDictionary[BinaryIO, Reader] = weakref.WeakKeyDictionary()
_COPIES: dict[Hashable, "_Copy"] = {}


def read_vectors(file: BinaryIO, view: View) -> Iterator[NDArray[np.float32]]:
    """Yield the entries from `view.start` to before `view.end` as (n, D) blocks of bounded size.

    An entry is a place along an array's first axis, a member of an `.npz` file of many, or a row
    of a Parquet table. In a Kaldi archive, `view.start` is the byte at which an entry's values
    begin. Raises `UnusableError`, perhaps after some blocks, if they are not vectors, or are
    truncated, empty, all zero or non-finite.
    """
    if view.channel is not None:
        raise UnusableError("`channel` does not apply to vectors")
    with _LOCK:
        if not (reader := _READERS.get(file)):
            reader = _READERS[file] = _reader(file, shared=view.start is not None)
    nonzero = False
    for stored in reader(file, int(view.start or 0), None if view.end is None else int(view.end)):
        block = _single(stored)
        if not np.isfinite(block).all():
            raise UnusableError(
                "non-finite: it holds values that are NaN, infinite or too large for float32"
            )
        nonzero = nonzero or bool(block.any())
        yield block
    if not nonzero:
        raise UnusableError("it is empty, or all its values are zero")


def format_of(head: bytes) -> str | None:
    """Which kind of file of vectors begins so: "npy", "npz", "parquet" or "ark"."""
    if (key := ark.KEY.match(head)) and head[key.end() :].startswith((b"\0B", b"[ ", b" [")):
        return "ark"
    return next((name for start, name in FORMATS.items() if head.startswith(start)), None)


def _single(block: NDArray[Any]) -> NDArray[np.float32]:
    if block.dtype == np.float32:
        return block.copy()
    with np.errstate(over="ignore", invalid="ignore"):
        return block.astype(np.float32, order="C")


def _reader(file: BinaryIO, shared: bool) -> Reader:
    """Read in place where any entry can be reached at once, and otherwise from a plain copy."""
    file.seek(0)
    kind = format_of(head := file.read(HEAD_BYTES))
    if not shared and _holds_several(file, kind):
        raise UnusableError("it holds several recordings. Give it as a source, or as --probes")
    near = not (shared and hasattr(file, "details"))  # as fsspec's files have
    if kind == "npy":
        header = npy.read_matrix(file)
        if not shared and header.matrix()[1] > 1:
            raise UnusableError(f"its shape is {header.shape}, not (D,) or (N, D)")
        if near and not (shared and header.by_column):
            return partial(_read_array, header, header.matrix())
    elif kind == "ark" and near:
        return _read_archive
    elif kind is None:
        known = f": it is {what}" if (what := kind_of(head)) else ""
        raise UnusableError(f"unreadable as vectors{known}. Write them with numpy.save")
    if not shared:
        return _Copy(file, kind).read
    # A worker opens the file anew for each task.
    version = _version(file)
    _COPIES[version] = _COPIES.pop(version) if version in _COPIES else _Copy(file, kind)
    if len(_COPIES) > KEPT_COPIES:
        del _COPIES[next(iter(_COPIES))]
    return _COPIES[version].read


def _holds_several(file: BinaryIO, kind: str | None) -> bool:
    if kind == "npz":
        with npy.open_archive(file) as archive:
            return len(archive.namelist()) > 1
    if kind == "parquet":
        with parquet.open_table(file) as table:
            return bool(table.metadata.num_rows > 1)
    return kind == "ark" and len(list(islice(ark.entries(file), 2))) > 1


def _version(file: BinaryIO) -> Hashable:
    if isinstance(file, io.BufferedReader):
        status = os.fstat(file.fileno())
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    details = getattr(file, "details", {})
    dated = details.keys() & {"ETag", "etag", "Last-Modified", "mtime"}
    return (details["name"], *(str(details[key]) for key in sorted(dated))) if dated else object()


def _span(first: int, last: int | None, entries: int) -> tuple[int, int]:
    if first >= entries or (last or 0) > entries:
        raise UnusableError(
            f"it has {entries:,} rows, and so none numbered {max(first + 1, last or 0) - 1:,}"
        )
    return first, last or entries


def _read_array(
    header: npy.Array, shape: tuple[int, int, int], file: IO[bytes], first: int, last: int | None
) -> Iterator[NDArray[Any]]:
    entries, rows, width = shape
    first, last = _span(first, last, entries)
    return header.blocks(file, first * rows, last * rows, width)


def _read_archive(file: Any, offset: int, _: int | None) -> Iterator[NDArray[Any]]:
    yield ark.read_entry(file, offset or next(ark.entries(file))[1])


class _Copy:
    """A packed or remote file as a nameless temporary one, which a process's threads share."""

    def __init__(self, file: BinaryIO, kind: str) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.is_archive, self.width, self.failure = kind == "ark", 0, ""
        self.bounds = array("q", [0])  # the row at which each entry begins
        file.seek(0)
        try:
            if self.is_archive:
                shutil.copyfileobj(file, self.file)
            else:
                self._unpack(UNPACKERS[kind](file))
        except UnusableError as error:
            self.failure = str(error)  # or each of its recordings would try again
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            raise GmiaError(
                "no room to unpack a file of vectors. Point TMPDIR at a larger disk."
            ) from error

    def _unpack(self, blocks: Iterator[npy.Counted]) -> None:
        for block, counts in blocks:
            if block.size:
                self.width = self.width or block.shape[1]
                if block.shape[1] != self.width:
                    raise UnusableError(
                        f"its vectors differ in length: {self.width} and {block.shape[1]}"
                    )
                self.file.write(_single(block).data)
            self.bounds.extend(islice(accumulate(counts, initial=self.bounds[-1]), 1, None))

    def read(self, _: IO[bytes], first: int, last: int | None) -> Iterator[NDArray[Any]]:
        if self.failure:
            raise UnusableError(self.failure)
        if self.is_archive:
            blocks = _read_archive(self.file, first, last)
        else:
            first, last = _span(first, last, len(self.bounds) - 1)
            plain = npy.Array((), False, np.dtype(np.float32), 0)
            blocks = plain.blocks(self.file, self.bounds[first], self.bounds[last], self.width or 1)
        while True:
            with _LOCK:
                block = next(blocks, None)
            if block is None:
                return
            yield block
