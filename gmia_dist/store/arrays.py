"""Checksummed Zarr arrays that appear all at once, and never read as zeros.

An array's chunks are written first and its `zarr.json` last, and nothing is deleted on the way.
So an array that has metadata is complete, and writing the same array twice does no harm.
"""

import asyncio
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import msgspec
import numpy as np
import xxhash
import zarr
import zarr.abc.store
from numpy.typing import NDArray
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.storage import StorePath

from gmia_dist.errors import StoreError
from gmia_dist.store.files import Files

CHUNK_BYTES = 2 << 20  # the least that a reader fetches and checks
CHUNKS_IN_SHARD = 8  # a file. The C library maps larger blocks afresh, which doubles their cost
TEXT_BYTES = 32  # that a text is taken to have

GROUP = {"zarr_format": 3, "node_type": "group"}
_BYTES = {"name": "bytes", "configuration": {"endian": "little"}}
_FILLS = {"float": "NaN", "complex": ["NaN", "NaN"], "string": "", "bool": False}
_CHECKSUM = {"name": "crc32c"}


def write_metadata(
    files: Files, path: str, node: Mapping[str, Any], attributes: Mapping[str, Any]
) -> None:
    metadata = msgspec.json.decode(msgspec.json.encode({**node, "attributes": attributes}))
    metadata["attributes"]["checksum"] = _checksum(metadata)
    files.write(f"{path}/zarr.json".lstrip("/"), msgspec.json.encode(metadata))


def read_metadata(files: Files, path: str) -> dict[str, Any]:
    try:
        return checked(files.read_written(f"{path}/zarr.json"))
    except ValueError as error:
        raise files.damaged(f"{path}/zarr.json", error) from error


def checked(content: bytes) -> dict[str, Any]:
    """The metadata in a `zarr.json`, or a `ValueError`. That of format 1 has no checksum."""
    metadata = msgspec.json.decode(content, type=dict)
    attributes = metadata.get("attributes")
    if not isinstance(attributes, dict) or not (attributes or "shape" in metadata):
        raise ValueError("it has no attributes")
    if attributes.pop("checksum", None) not in (None, _checksum(metadata)):
        raise ValueError("its checksum is wrong")
    return metadata


def _checksum(metadata: Mapping[str, Any]) -> str:
    own = [metadata.get(key) for key in ("attributes", "shape", "data_type", "chunk_grid")]
    return xxhash.xxh3_64_hexdigest(msgspec.json.encode(own, order="sorted"))


class RowWriter:
    """Writes an array block of rows by block, holding about one shard at a time."""

    def __init__(self, files: Files, path: str, dims: Sequence[str] | None, dtype: str) -> None:
        self.files, self.path, self.dims, self.dtype = files, path, dims, dtype
        self.rows = 0
        self._held: list[NDArray[Any]] = []
        self._written = 0
        self._chunk_rows = 0
        self._chunks = CHUNKS_IN_SHARD

    def append(self, block: NDArray[Any]) -> None:
        if not self._chunk_rows:
            text = self.dtype == "string"
            row_bytes = TEXT_BYTES if text else block.itemsize * math.prod(block.shape[1:])
            self._chunk_rows = max(1, CHUNK_BYTES // max(1, row_bytes))
            self._chunks = 1 if text else self._chunks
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
        write_metadata(self.files, self.path, self._write(self.rows - self._written), attributes)

    def _write(self, rows: int) -> dict[str, Any]:
        held = self._held[0] if len(self._held) == 1 else np.concatenate(self._held)
        self._held = [held[rows:].copy()]
        start, self._written = self._written, self._written + rows
        metadata = self._metadata((self._written, *held.shape[1:]))
        if rows and held.size:
            _array(_Chunks(self.files, read_only=False), self.path, metadata)[start:] = held[:rows]
        return metadata

    def _metadata(self, shape: tuple[int, ...]) -> dict[str, Any]:
        row = [max(1, size) for size in shape[1:]]
        codecs: list[Any] = [{"name": "vlen-utf8"} if self.dtype == "string" else _BYTES, _CHECKSUM]
        if self._chunks > 1:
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
    """An array to read. A missing or damaged chunk is a `DamagedError`."""

    def __init__(self, files: Files, path: str) -> None:
        self.files, self.path, self.metadata = files, path, read_metadata(files, path)
        self.attributes: dict[str, Any] = self.metadata.pop("attributes")
        self._array = self._read(_array, _Chunks(files, read_only=True), path, self.metadata)
        self.shape: tuple[int, ...] = self._array.shape
        self.chunk_rows: int = self._array.chunks[0]
        self.file_rows: int = (self._array.shards or self._array.chunks)[0]

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        values = np.asarray(self._read(self._array.__getitem__, rows))
        if values.dtype.kind != "T":
            return values
        texts, once = values.tolist(), dict[str, str]().setdefault  # equal texts share memory
        return np.fromiter(map(once, texts, texts), object, len(texts))

    def blocks(self) -> Iterator[NDArray[Any]]:
        """All rows, a file at a time."""
        for start in range(0, max(1, self.shape[0]), self.file_rows):
            yield self[start : start + self.file_rows]

    def whole(self) -> NDArray[Any]:
        if self.metadata["data_type"] == "string":  # whose decoding takes several times its size
            return np.concatenate(list(self.blocks()))
        return self[:].reshape(() if "scalar" in self.attributes else self.shape)

    def has_every_file(self) -> bool:
        present = [name for name in self.files.list(self.path) if name[-1].isdigit()]
        return len(present) >= self.files_used

    @property
    def files_used(self) -> int:
        return math.ceil(self.shape[0] / self.file_rows) * all(self.shape)

    def patch(self, rows: NDArray[Any], values: NDArray[Any], length: int) -> None:
        """Set some rows and the length, in place. Rows past a new end are overwritten."""
        shape = [max(length, self.shape[0]), *self.shape[1:]]
        array = _array(_Chunks(self.files, False), self.path, self.metadata | {"shape": shape})
        vacated = np.arange(length, shape[0])
        values = np.concatenate([values, np.full((len(vacated), *shape[1:]), np.nan)])
        self._read(array.set_orthogonal_selection, np.append(rows, vacated), values)
        node = self.metadata | {"shape": [length, *shape[1:]]}
        write_metadata(self.files, self.path, node, self.attributes)

    def _read(self, function: Callable[..., Any], *args: object) -> Any:
        try:
            return function(*args)
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if isinstance(error, StoreError | MemoryError | OSError | RuntimeError):
                raise error from error.__cause__  # which says nothing against the bytes
            raise self.files.damaged(self.path, error) from error


class _Chunks(zarr.abc.store.Store):
    """Zarr would fill a missing chunk in. We write every chunk, so one that is missing is lost.

    This wraps no other store, so that Zarr has no way to a file but `get`.
    """

    supports_writes, supports_deletes, supports_listing = True, False, False

    def __init__(self, files: Files, read_only: bool) -> None:
        super().__init__(read_only=read_only)
        self.files = files

    def __eq__(self, other: object) -> bool:
        return other is self

    async def get(self, key: str, prototype: BufferPrototype, byte_range: Any = None) -> Any:
        start = getattr(byte_range, "start", getattr(byte_range, "offset", None))
        if isinstance(byte_range, zarr.abc.store.SuffixByteRequest):
            start = -byte_range.suffix
        read = self.files.read_written if self.read_only else self.files.read
        content = await self._call(read, key, start, getattr(byte_range, "end", None))
        return content and prototype.buffer.from_bytes(content)

    async def set(self, key: str, value: Buffer) -> None:
        await self._call(self.files.write, key, value.as_numpy_array().data)

    async def _call(self, function: Callable[..., Any], *args: object) -> Any:
        return function(*args) if self.files.local else await asyncio.to_thread(function, *args)

    def _unused(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("an array needs only `get` and `set`")

    get_partial_values = exists = delete = list = list_prefix = list_dir = _unused


def _array(chunks: _Chunks, path: str, metadata: Any) -> "zarr.Array[Any]":
    config: Any = {"write_empty_chunks": True}
    return zarr.Array(zarr.AsyncArray(metadata, StorePath(chunks, path), config))
