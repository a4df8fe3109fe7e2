"""A `.npy` file as blocks of rows."""

import io
import os
from collections.abc import Iterator
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from gmia_dist.errors import UnusableError
from gmia_dist.media.view import View

BLOCK_VALUES = 1 << 22  # read at a time
MAX_DIMENSIONS = 1 << 22
HEADER_BYTES = 4096  # that of a plain matrix has 128


def read_vectors(file: BinaryIO, view: View) -> Iterator[NDArray[np.float32]]:
    """Yield an array of shape (D,) or (N, D) as (n, D) blocks of bounded size.

    Raises `UnusableError`, perhaps after some blocks, if it is anything else, or is truncated,
    empty, all zero or non-finite. Pickled objects are never loaded.
    """
    if (view.start, view.end, view.channel) != (None, None, None):
        raise UnusableError("`start`, `end` and `channel` do not apply to vectors")
    rows, width, by_column, dtype = _header(file)
    origin = file.tell()
    held, claimed = file.seek(0, os.SEEK_END) - origin, rows * width * dtype.itemsize
    if held < claimed:
        raise UnusableError(f"truncated: it holds {held:,} of the {claimed:,} bytes in its header")

    def values(offset: int, count: int) -> NDArray[Any]:
        file.seek(origin + offset * dtype.itemsize)
        return np.frombuffer(file.read(count * dtype.itemsize), dtype)

    step, nonzero = BLOCK_VALUES // width, False
    for first in range(0, rows, step):
        count = min(step, rows - first)
        if by_column and count < rows:
            stored = np.column_stack([values(d * rows + first, count) for d in range(width)])
        else:
            stored = values(first * width, count * width)
            stored = stored.reshape((count, width), order="F" if by_column else "C")
        with np.errstate(over="ignore", invalid="ignore"):
            block = stored.astype(np.float32, order="C")
        if not np.isfinite(block).all():
            raise UnusableError(
                "non-finite: it holds values that are NaN, infinite or too large for float32"
            )
        nonzero = nonzero or bool(block.any())
        yield block
    if not nonzero:
        raise UnusableError("all its values are zero")


def _header(file: BinaryIO) -> tuple[int, int, bool, np.dtype[Any]]:
    file.seek(0)
    head = io.BytesIO(file.read(HEADER_BYTES))
    try:
        first_version = npy.read_magic(head) == (1, 0)
        read = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, by_column, dtype = read(head)
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise UnusableError("unreadable as a .npy file. Write it with numpy.save") from error
    file.seek(head.tell())
    if dtype.kind not in "fiub":
        raise UnusableError(f"it holds {dtype} values, not real numbers")
    if len(shape) not in (1, 2):
        raise UnusableError(f"its shape is {shape}, not (D,) or (N, D)")
    rows, width = (1, *shape)[-2:]
    if rows < 1 or width < 1:
        raise UnusableError(f"empty: its shape is {shape}")
    if width > MAX_DIMENSIONS:
        raise UnusableError(f"it claims {width:,} dimensions, and the limit is {MAX_DIMENSIONS:,}")
    return rows, width, by_column, dtype
