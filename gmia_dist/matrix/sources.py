"""The kinds of matrix that users have, and the files that hold them."""

import itertools
import logging
import math
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gmia_dist.errors import InputError
from gmia_dist.locations import is_url
from gmia_dist.solvers.solution import Array

PEEK = 16, 2**14  # the corner that is read to learn the scale of the data
READ_BYTES = 16 * 2**20  # asked of a file at once, unless one of its chunks is larger

Matrix = Any  # a NumPy array, a Dask array, or a Stored
Box = tuple[slice, ...]  # a start and a stop on each axis


class Stored:
    """An array on disk or in object storage. Each task opens it anew, on whichever worker.

    That way a worker that cannot see a Zarr array fails. Given the open array, it would take every
    chunk as missing, and read zeros.
    """

    def __init__(self, name: str, opener: Callable[[], Any]) -> None:
        array = opener()
        self.name, self.opener = name, opener
        self.key = f"matrix-{uuid.uuid4().hex}"  # the topic under which workers report gaps
        self.warned = False
        self.opened: Any = None
        self.shape, self.dtype = array.shape, np.dtype(array.dtype)
        self.ndim, self.nbytes = len(self.shape), math.prod(self.shape) * self.dtype.itemsize
        self.chunk = getattr(array, "chunks", (1,) * self.ndim)  # the least that can be read
        self.fill = getattr(array, "fill_value", None) or 0

        cell = list(self.chunk)  # as many neighbouring chunks as one read takes
        by_columns = isinstance(array, np.ndarray) and array.flags.fnc
        for axis in range(self.ndim) if by_columns else reversed(range(self.ndim)):
            fit = READ_BYTES // max(math.prod(cell) * self.dtype.itemsize, 1)
            cell[axis] *= max(1, min(fit, -(-self.shape[axis] // cell[axis])))
        self.cell = tuple(cell)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"opened": None}

    def read(self, box: Sequence[slice]) -> Array:
        """The values within a box."""
        cells = list(_pieces(box, self.cell))
        if len(cells) == 1:
            return self._read_cell(cells[0])
        values = np.empty([side.stop - side.start for side in box], self.dtype)
        for cell in cells:
            values[_within(box, cell)] = self._read_cell(cell)
        return values

    def _read_cell(self, cell: Box) -> Array:
        try:
            array = self.opener() if self.opened is None else self.opened
            values = array[cell]
        except MemoryError:
            raise
        except Exception as error:  # each codec and file system has errors of its own
            cause = str(error)  # not chained, since it may not survive the trip from a worker
        else:
            if isinstance(array, np.memmap):  # not kept open, or its pages would count as ours
                return np.array(values)
            self.opened = array
            self._find_gaps(cell, values)
            return values
        raise InputError(
            f"cannot read {self.name}: {cause}\nCheck that it is intact, and that every worker "
            "reaches it by that name."
        )

    def _find_gaps(self, cell: Box, values: Array) -> None:
        chunks = (values[_within(cell, piece)] for piece in _pieces(cell, self.chunk))
        if any(chunk.flat[0] == self.fill and (chunk == self.fill).all() for chunk in chunks):
            try:
                sys.modules["distributed"].get_worker().log_event(self.key, "gap")
            except (KeyError, ValueError):  # not on a worker
                self.warn_of_gaps()

    def warn_of_gaps(self, _event: object = None) -> None:
        """Zarr leaves out a chunk of fill values too, so a missing one cannot be an error."""
        if not self.warned:
            self.warned = True
            logging.getLogger("gmia_dist").warning(
                f"{self.name} lacks some of its chunks, or they hold only {self.fill}, which is "
                "how they read. Was it written in full?"
            )


def _pieces(box: Sequence[slice], steps: Sequence[int]) -> Iterator[Box]:
    """The parts into which a regular grid cuts a box."""
    sides = (
        [
            slice(max(start, side.start), min(start + step, side.stop))
            for start in range(side.start - side.start % step, side.stop, step)
        ]
        for side, step in zip(box, steps, strict=True)
    )
    return itertools.product(*sides)


def _within(box: Sequence[slice], part: Box) -> Box:
    return tuple(slice(p.start - b.start, p.stop - b.start) for p, b in zip(part, box, strict=True))


class Slab:
    """Some rows or columns of a stored matrix, as rows. Only `np.asarray` reads them."""

    def __init__(self, stored: Stored, axis: int, span: slice) -> None:
        self.stored, self.axis, self.span = stored, axis, span

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        box = [
            self.span if a == self.axis else slice(0, n) for a, n in enumerate(self.stored.shape)
        ]
        return np.asarray(self.stored.read(box).swapaxes(0, self.axis), dtype)


def _is(value: object, module: str, name: str) -> bool:
    """`isinstance`, without importing the module of a type that the value cannot have."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def as_matrix(value: Any) -> Matrix:
    """Check what can be checked of a matrix without reading it."""
    matrix = value if type(value) is np.ndarray else _unwrapped(value)
    if matrix.dtype.kind not in "fiub":
        raise InputError(
            f"the matrix must be a dense array of real numbers, and is of type {matrix.dtype}."
        )
    if matrix.ndim < 2 or 0 in matrix.shape:
        raise InputError(
            f"the matrix must have shape (N, D) or (..., N, D), one sample a row, and not be "
            f"empty. Its shape is {matrix.shape}."
        )
    if math.isnan(sum(matrix.shape)):
        raise InputError("the Dask array's shape is unknown. Call its compute_chunk_sizes() first.")
    return matrix


def _unwrapped(value: Any) -> Matrix:
    if _is(value, "xarray", "DataArray"):
        value = value.data
    if _is(value, "zarr", "Array"):
        return _from_zarr(value)
    if isinstance(value, Stored) or _is(value, "dask.array", "Array"):
        return value
    if _is(value, "numpy.ma", "MaskedArray") and np.ma.is_masked(value):
        raise InputError("the matrix has masked values. Remove those rows, or fill them in.")
    try:
        return np.asarray(value)
    except ValueError as error:
        raise InputError(f"the matrix is not a rectangular array: {error}") from error


def _from_zarr(array: Any) -> Matrix:
    import zarr

    store = array.store
    if isinstance(store, zarr.storage.MemoryStore):
        return np.asarray(array)
    if isinstance(store, zarr.storage.LocalStore):  # workers have folders of their own
        store = zarr.storage.LocalStore(store.root.resolve(), read_only=True)
    opener = partial(zarr.open_array, store, path=array.path, mode="r")
    return Stored(str(array.store_path), partial(opener, zarr_format=array.metadata.zarr_format))


def open_matrix(location: str) -> Matrix:
    """A local `.npy` file, or a Zarr array on any fsspec location."""
    if not is_url(location) and not Path(location).exists():
        raise InputError(f"{location}: no such file or folder.")
    try:
        if Path(location).is_file():
            mapped = partial(np.lib.format.open_memmap, Path(location).resolve(), mode="r")
            return Stored(location, mapped)
        import zarr

        return _from_zarr(zarr.open_array(location, mode="r"))
    except Exception as error:  # each file system has errors of its own
        raise InputError(
            f"{location}: cannot open it as a matrix: {error}\nGive a local .npy file or a Zarr "
            "array. For an array in a Zarr group, add its name to the path."
        ) from error


def chunk_lengths(matrix: Matrix, axis: int) -> Sequence[int]:
    """The lengths along an axis of the pieces in which a Dask or stored array is best read."""
    if not isinstance(matrix, Stored):
        return matrix.chunks[axis]
    whole, rest = divmod(matrix.shape[axis], matrix.cell[axis])
    return [matrix.cell[axis]] * whole + [rest] * bool(rest)


def as_dask(matrix: Matrix, chunks: Sequence[Sequence[int]] | None = None) -> Any:
    """A Dask or stored array as a Dask array, with these chunks or else its own."""
    import dask.array as da

    lengths = tuple(map(tuple, chunks or [chunk_lengths(matrix, a) for a in range(matrix.ndim)]))
    if not isinstance(matrix, Stored):
        return matrix.rechunk(lengths)
    meta = np.empty((0,) * matrix.ndim, matrix.dtype)
    name = f"read-{uuid.uuid4().hex}"  # the same path may hold other values next time
    return da.map_blocks(partial(_read_chunk, matrix), chunks=lengths, meta=meta, name=name)


def _read_chunk(stored: Stored, block_info: Any = None) -> Array:
    return stored.read([slice(*side) for side in block_info[None]["array-location"]])


def mean_square(matrix: Matrix) -> Any:
    """A rough mean squared row length. That of a Dask array is still to be computed."""
    box = tuple(slice(0, side) for side in map(min, PEEK, matrix.shape))
    corner = matrix.read(box) if isinstance(matrix, Stored) else matrix[box]
    return (corner.astype(float) ** 2).mean() * matrix.shape[1]


def load(matrix: Matrix) -> Array:
    """All of a small Dask or stored array."""
    if isinstance(matrix, Stored):
        return matrix.read([slice(0, length) for length in matrix.shape])
    return np.asarray(matrix)
