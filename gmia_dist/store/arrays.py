"""Checksummed Zarr arrays that appear all at once, and never read as zeros.

An array's chunks are written first and its `zarr.json` last, and nothing is deleted on the way.
So an array that has metadata is complete, and writing the same array twice does no harm.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.abc.store import ByteRequest
from zarr.abc.store import Store as ZarrStore
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import StorePath, WrapperStore

from gmia_dist.errors import StoreError

if TYPE_CHECKING:
    from gmia_dist.store.store import Store

CHUNK_BYTES = 2 << 20  # the least that a reader fetches and checks
CHUNKS_IN_SHARD = 8  # a file. The C library maps larger blocks afresh, which doubles their cost

_BYTES = {"name": "bytes", "configuration": {"endian": "little"}}
_FILLS = {"float": "NaN", "complex": ["NaN", "NaN"], "string": "", "bool": False}
_CHECKSUM = {"name": "crc32c"}


class RowWriter:
    """Writes an array block of rows by block, holding about one shard at a time."""

    def __init__(self, store: "Store", path: str, dims: Sequence[str] | None, dtype: str) -> None:
        self.store, self.path, self.dims, self.dtype = store, path, dims, dtype
        self.rows = 0
        self._held: list[NDArray[Any]] = []
        self._written = 0
        self._chunk_rows = 0
        self._chunks = CHUNKS_IN_SHARD

    def append(self, block: NDArray[Any]) -> None:
        if not self._chunk_rows:
            row_bytes = block.itemsize * math.prod(block.shape[1:])
            self._chunk_rows = max(1, CHUNK_BYTES // max(1, row_bytes))
        self._held.append(block)
        self.rows += len(block)
        shard_rows = self._chunk_rows * self._chunks
        if self.rows - self._written > shard_rows:
            self._write((self.rows - self._written) // shard_rows * shard_rows)

    def close(self, attributes: Mapping[str, Any] = {}) -> None:
        """Write what is left, and then the metadata. At least one block must have been given."""
        if not self._written:  # one file: fit its chunks to it, since Zarr pads the last one
            self._chunks = max(1, math.ceil(self.rows / self._chunk_rows))
            self._chunk_rows = max(1, math.ceil(self.rows / self._chunks))
        metadata = self._write(self.rows - self._written)
        self.store.write_metadata(self.path, {**metadata, "attributes": dict(attributes)})

    def _write(self, rows: int) -> dict[str, Any]:
        held = self._held[0] if len(self._held) == 1 else np.concatenate(self._held)
        self._held = [held[rows:].copy()]
        start, self._written = self._written, self._written + rows
        metadata = self._metadata((self._written, *held.shape[1:]))
        if rows and held.size:
            with self.store.writing():
                _array(self.store.backend, self.path, metadata)[start:] = held[:rows]
        return metadata

    def _metadata(self, shape: tuple[int, ...]) -> dict[str, Any]:
        row = [max(1, size) for size in shape[1:]]
        text = self.dtype == "string"
        codecs: list[Any] = [{"name": "vlen-utf8"} if text else _BYTES, _CHECKSUM]
        if self._chunks > 1 and not text:
            inner = {"chunk_shape": [self._chunk_rows, *row], "codecs": codecs}
            index = {"index_codecs": [_BYTES, _CHECKSUM], "index_location": "end"}
            codecs = [{"name": "sharding_indexed", "configuration": inner | index}]
        grid = {"chunk_shape": [self._chunk_rows * self._chunks, *row]}
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(shape),
            "data_type": self.dtype,
            "chunk_grid": {"name": "regular", "configuration": grid},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": _FILLS.get(self.dtype.rstrip("0123456789"), 0),
            "codecs": codecs,
            **({"dimension_names": list(self.dims)} if self.dims else {}),
        }


class StoredArray:
    """An array to read. A missing or damaged chunk is a `StoreError`."""

    def __init__(self, store: "Store", path: str) -> None:
        self.store, self.path = store, path
        metadata = store.read_metadata(path)
        with self._reading():
            self.attributes: dict[str, Any] = metadata.pop("attributes")
            self._array = _array(_Strict(store), path, metadata)
        self.shape: tuple[int, ...] = self._array.shape
        self.chunk_rows: int = self._array.chunks[0]
        self.file_rows: int = (self._array.shards or self._array.chunks)[0]

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        with self._reading():
            values = np.asarray(self._array[rows])
        return values.astype(object) if values.dtype.kind == "T" else values  # as pandas has text

    def blocks(self) -> Iterator[NDArray[Any]]:
        """All rows, a file at a time."""
        for start in range(0, max(1, self.shape[0]), self.file_rows):
            yield self[start : start + self.file_rows]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (StoreError, MemoryError):
            raise
        except Exception as error:  # each codec has its own way to reject bad bytes
            raise self.store.damaged(self.path, str(error)) from error


class _Strict(WrapperStore[ZarrStore]):
    """Zarr would fill a missing chunk in. We write every chunk, so one that is missing is lost."""

    def __init__(self, store: "Store") -> None:
        super().__init__(store.backend)
        self._reading = store.reading

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        with self._reading():  # a failure to fetch a chunk says nothing about the chunk
            value = await self._store.get(key, prototype, byte_range)
        if value is None or not len(value):
            raise FileNotFoundError(f"chunk {key.rpartition('/')[2]} is missing")
        return value


def _array(backend: ZarrStore, path: str, metadata: Any) -> "zarr.Array[Any]":
    config: Any = {"write_empty_chunks": True}
    return zarr.Array(zarr.AsyncArray(metadata, StorePath(backend, path), config))
