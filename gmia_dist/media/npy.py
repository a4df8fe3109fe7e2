"""NumPy's `.npy` files and `.npz` archives. Pickled objects are never loaded."""

import io
import math
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from gmia_dist.errors import UnusableError

BLOCK_VALUES = 1 << 22  # read at a time
MAX_DIMENSIONS = 1 << 22
HEADER_BYTES = 4096  # that of a plain matrix has 128
FEW_ARRAYS = 32  # an archive of more has an array for each recording
VECTOR_NAME = re.compile(
    r"(?i)(?:^|_)(?:[xid]?vec(?:tor)?|emb(?:ed(?:ding)?)?|feat(?:ure)?|encoding|representation)s?"
    r"(?:_|$)|^(?:x|data)$"
)

# A block of rows, and the number of rows in each entry that has been completed since the last.
Counted = tuple[NDArray[Any], list[int]]


class Array(NamedTuple):
    """Where in a file the values of an array are."""

    shape: tuple[int, ...]
    by_column: bool
    dtype: np.dtype[Any]
    origin: int

    def matrix(self) -> tuple[int, int, int]:
        """Its entries, the rows of each, and their width. Axes of length 1 mean nothing."""
        if self.dtype.kind not in "fiub":
            raise UnusableError(f"it holds {self.dtype} values, not real numbers")
        if min(self.shape, default=0) < 1:
            raise UnusableError(f"empty: its shape is {self.shape}")
        *counts, width = [length for length in self.shape if length > 1] or [1]
        if len(counts) > (1 if self.by_column else 2):
            raise UnusableError(f"its shape is {self.shape}, not (D,) or (N, D)")
        if width > MAX_DIMENSIONS:
            raise UnusableError(
                f"it claims {width:,} dimensions, past the limit of {MAX_DIMENSIONS:,}"
            )
        entries, rows, *_ = *counts, 1, 1
        return entries, rows, width

    def blocks(self, file: IO[bytes], first: int, last: int, width: int) -> Iterator[NDArray[Any]]:
        """Some of its rows, in blocks of bounded size."""

        def values(offset: int, count: int) -> NDArray[Any]:
            file.seek(self.origin + offset * self.dtype.itemsize)
            if len(content := file.read(count * self.dtype.itemsize)) < count * self.dtype.itemsize:
                raise UnusableError("truncated: it holds fewer values than its header says")
            return np.frombuffer(content, self.dtype)

        step = BLOCK_VALUES // width
        for row in range(first, last, step):
            count = min(step, last - row)
            if self.by_column:
                rows = math.prod(self.shape) // width
                yield np.column_stack([values(d * rows + row, count) for d in range(width)])
            else:
                yield values(row * width, count * width).reshape(count, width)


def read_header(file: IO[bytes]) -> Array:
    file.seek(0)
    start = file.read(10)
    length = int.from_bytes(start[8:], "little") + 2 * (start[6:7] != b"\1")
    return _parsed(start + file.read(min(length, HEADER_BYTES)))


@lru_cache(maxsize=1024)  # parsing takes ten times as long as reading a vector
def _parsed(header: bytes) -> Array:
    head = io.BytesIO(header)
    try:
        first_version = npy.read_magic(head) == (1, 0)
        read = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        return Array(*read(head), head.tell())
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise UnusableError("unreadable as a .npy file. Write it with numpy.save") from error


def read_matrix(file: IO[bytes]) -> Array:
    """The header of a file of vectors, which must hold all that it claims."""
    array = read_header(file)
    claimed = math.prod(array.matrix()) * array.dtype.itemsize
    if (held := file.seek(0, os.SEEK_END) - array.origin) < claimed:
        raise UnusableError(f"truncated: it holds {held:,} of the {claimed:,} bytes in its header")
    return array


def read_list(file: IO[bytes]) -> list[Any]:
    """The items of an array of labels or ids."""
    array = read_header(file)
    if array.dtype.hasobject:
        raise UnusableError(
            "it holds pickled objects, which are never loaded. Save it .astype(str)"
        )
    if not array.dtype.itemsize or math.prod(array.shape) != max(array.shape, default=0):
        raise UnusableError(f"it is no list: its shape is {array.shape}")
    blocks = array._replace(by_column=False).blocks(file, 0, max(array.shape), 1)
    return [item for block in blocks for item in block.ravel().tolist()]


@contextmanager
def open_archive(file: IO[bytes]) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(file) as archive:
            if not all(name.endswith(".npy") for name in archive.namelist()):
                raise UnusableError("it is a ZIP archive of other files than NumPy's")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError) as error:
        raise UnusableError(f"damaged as a .npz file: {error}") from error


def matrix_member(archive: zipfile.ZipFile) -> str | None:
    """The member that holds every vector, or None if each member is a recording."""
    if len(names := archive.namelist()) > FEW_ARRAYS:
        return None
    arrays = {name: read_header(archive.open(name)) for name in names}
    matrices = [
        n for n, a in arrays.items() if a.dtype.kind in "fiu" and sum(k > 1 for k in a.shape) > 1
    ]
    if len(named := [n for n in matrices if VECTOR_NAME.search(n[:-4])]) == 1:
        return named[0]
    kinds = {(array.dtype, array.shape[-1:]) for array in arrays.values()}
    if len(kinds) == 1 and kinds.pop()[0].kind == "f" and (len(names) > 1 or not matrices):
        return None
    if len(matrices) != 1:
        held = ", ".join(f"{name[:-4]} {a.dtype} {a.shape}" for name, a in arrays.items())
        raise UnusableError(
            f"of its arrays ({held}), name the vectors `embeddings`, with no objects"
        )
    return matrices[0]


def archived(file: IO[bytes]) -> Iterator[Counted]:
    """The rows of an archive's one matrix, or of each member as one entry."""
    with open_archive(file) as archive:
        matrix = matrix_member(archive)
        for name in [matrix] if matrix else archive.namelist():
            if matrix and not read_header(member := archive.open(name)).by_column:
                yield from counted(member)
            else:  # seeking back in a member would inflate it again from its start
                yield from counted(io.BytesIO(archive.read(name)), as_one=not matrix)


def counted(file: IO[bytes], as_one: bool = False) -> Iterator[Counted]:
    """All the rows of a `.npy` file."""
    array = read_header(file)
    entries, rows, width = array.matrix()
    for block in array.blocks(file, 0, entries * rows, width):
        yield block, []
    yield block[:0], [entries * rows] if as_one else [rows] * entries
