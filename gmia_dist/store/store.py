"""A store: immutable objects under content keys, and one root that says which are published."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, TypeVar

import fsspec
import msgspec
import numpy as np
import xxhash
from numpy.typing import ArrayLike, NDArray
from zarr.abc.store import Store as ZarrStore
from zarr.core.buffer import default_buffer_prototype
from zarr.core.sync import sync
from zarr.storage import FsspecStore, LocalStore

from gmia_dist.errors import GmiaError, StoreError
from gmia_dist.locations import Location, filesystem_of, is_url, locate
from gmia_dist.store.arrays import RowWriter, StoredArray
from gmia_dist.store.layout import FORMAT, KINDS, LOCKS, ROOT_ATTRIBUTE, State

T = TypeVar("T")

_GROUP = {"zarr_format": 3, "node_type": "group"}
REQUESTS_AT_ONCE = 10  # to a remote store: as many as botocore keeps connections for


class DamagedError(StoreError):
    """The store answered, and part of an object is missing or wrong. An outage is not damage."""


def fingerprint(*inputs: object) -> str:
    """A key for whatever is made from these inputs: arrays, settings and plain values."""
    encoded = msgspec.msgpack.encode(inputs, enc_hook=lambda array: array.tolist())
    return xxhash.xxh3_128_hexdigest(encoded)


class Store:
    """A store's address, cheap to send to a worker. Paths are relative to it."""

    def __init__(self, location: Location) -> None:
        self.url = locate(location)
        self.local = not is_url(self.url)

    def __reduce__(self) -> tuple[type["Store"], tuple[str]]:
        return Store, (self.url,)

    @cached_property
    def fs(self) -> fsspec.AbstractFileSystem:
        options: dict[str, Any] = {"use_listings_cache": False}  # other processes write here too
        if self.url.startswith("s3://"):
            options["max_concurrency"] = 1  # or s3fs asks for each file's size before reading it
        with self.reading():
            return filesystem_of("/" if self.local else self.url, **options)[0]

    @cached_property
    def backend(self) -> ZarrStore:
        if self.local:
            return LocalStore(self.url)
        from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper

        # Given a URL, Zarr would open a second session, and never close it.
        shared = AsyncFileSystemWrapper(self.fs, asynchronous=True)
        return FsspecStore(shared, path=self.fs._strip_protocol(self.url))

    def each(self, request: Callable[[str], T], paths: Iterable[str]) -> Sequence[T]:
        """The answers, in order. A remote store is asked for several at a time."""
        if self.local:
            return [request(path) for path in paths]
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            return list(pool.map(request, paths))

    # The root

    def state(self) -> State:
        """What is published."""
        state = self.state_or_none()
        if state is None:
            raise StoreError(f"{self.url}: no store here. `gmia-dist run SOURCE STORE` makes one.")
        return state

    def state_or_none(self) -> State | None:
        """What is published, or None where a store may be made. Anything else is refused."""
        foreign = StoreError(
            f"{self.url} holds something that is not a gmia-dist store, and is left as it is. "
            "Name a store, or a path that does not exist yet."
        )
        with self.reading():
            try:
                root = self.fs.cat_file(f"{self.url}/zarr.json")
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                if self.fs.isfile(self.url) or not all(map(_is_leftover, self.list(""))):
                    raise foreign from None
                return None
        try:
            stored = msgspec.json.decode(root)["attributes"][ROOT_ATTRIBUTE]
            if stored["format"] > FORMAT:
                raise StoreError(
                    f"{self.url} has format version {stored['format']}, and this gmia-dist reads "
                    f"versions up to {FORMAT}. Upgrade gmia-dist."
                )
            return msgspec.convert(stored, State)
        except (ValueError, KeyError, TypeError) as error:
            if ROOT_ATTRIBUTE.encode() in root or {"recordings", "index"} <= {*self.list("")}:
                raise StoreError(
                    f"{self.url}: its zarr.json is damaged ({error}). Restore that file, or run "
                    "again into a new store."
                ) from error
            raise foreign from error

    def prepare(self) -> State:
        """Make the store if it is not there. For the holder of the lock."""
        state = self.state_or_none()
        if state is None:
            self.publish(state := State())
        return state

    def publish(self, state: State) -> None:
        """Make `state` what readers see, in one step."""
        kinds = sorted({path.partition("/")[0] for path in self.reachable(state)})
        self.each(lambda kind: self.write_metadata(kind, _GROUP), kinds)
        self.write_metadata("", {**_GROUP, "attributes": {ROOT_ATTRIBUTE: state}})

    def snapshot(self, read: Callable[[State], T]) -> T:
        """Read published results, starting again if a writer replaces them meanwhile."""
        while True:
            state = self.state()
            try:
                return read(state)
            except StoreError:
                if self.state() == state:
                    raise

    def result(self, state: State, name: str, stage: str) -> str:
        """The path of a published result, or an error that names the stage that makes it."""
        if name not in state.published:
            raise StoreError(f"{self.url} has no {name} yet. Run `gmia-dist {stage}` on it.")
        return state.published[name]

    # Objects

    def has(self, path: str) -> bool:
        """Whether an object is complete."""
        return self.read_file(f"{path}/zarr.json") is not None  # `isfile` is False in an outage

    def put(self, path: str, arrays: Mapping[str, ArrayLike], **attributes: Any) -> None:
        """Write a group's arrays, after any that `writer` wrote, and complete it.

        The attribute `needs` lists the objects that must be kept as long as this one is.
        """
        self.each(lambda name: self.put_array(f"{path}/{name}", arrays[name]), arrays)
        names = list(KINDS[path.partition("/")[0]].variables or arrays)
        self.write_metadata(path, {**_GROUP, "attributes": {"arrays": names, **attributes}})

    def put_array(self, path: str, values: ArrayLike, **attributes: Any) -> None:
        values = np.asarray(values)
        writer = self.writer(path, values.dtype.name)
        dtype = object if writer.dtype == "string" else writer.dtype
        writer.append(np.atleast_1d(values.astype(dtype, copy=False)))
        writer.close(attributes if values.ndim else {"scalar": True})

    def writer(self, path: str, dtype: str = "float32") -> RowWriter:
        """A writer for the array at `path`, of the type and dimensions that the layout declares."""
        kind = KINDS[path.partition("/")[0]]
        declared = kind.array or kind.variables.get(path.rpartition("/")[2])
        if declared is None:
            return RowWriter(self, path, None, dtype)
        return RowWriter(self, path, declared.dims, declared.dtype)

    def array(self, path: str) -> StoredArray:
        return StoredArray(self, path)

    def get(self, path: str, *names: str) -> dict[str, NDArray[Any]]:
        """The named arrays of a group, or all of them."""

        def read(name: str) -> NDArray[Any]:
            array = self.array(f"{path}/{name}")
            return array[:].reshape(() if "scalar" in array.attributes else array.shape)

        wanted = names or self.names(path)
        return dict(zip(wanted, self.each(read, wanted), strict=True))

    def names(self, path: str) -> list[str]:
        return list(self.attributes(path).get("arrays", []))

    def attributes(self, path: str) -> dict[str, Any]:
        attributes: dict[str, Any] = self.read_metadata(path).get("attributes", {})
        return attributes

    def reachable(self, state: State) -> set[str]:
        """The published objects and all that they need, as far as their metadata is intact."""

        def needs(path: str) -> list[str]:
            with suppress(DamagedError):
                return list(self.attributes(path).get("needs", []))
            return []

        found: set[str] = set()
        waiting = set(state.published.values())
        while waiting:
            found |= waiting
            groups = [path for path in waiting if KINDS[path.partition("/")[0]].array is None]
            waiting = set().union(*self.each(needs, groups)) - found
        return found

    def objects(self, kind: str) -> list[str]:
        """Every object of a kind, complete or not."""
        return [f"{kind}/{name}" for name in self.list(kind) if name != "zarr.json"]

    def sweep(self, state: State, kinds: Iterable[str]) -> None:
        """Delete the objects of these kinds that nothing published needs."""
        kept = self.reachable(state)
        present = [path for paths in self.each(self.objects, kinds) for path in paths]
        self.each(self.remove, [path for path in present if path not in kept])

    def remove(self, path: str) -> None:
        """Delete an object, its metadata first, so that half of one never looks complete."""
        with self.writing():
            with suppress(FileNotFoundError, NotADirectoryError):
                self.fs.rm_file(f"{self.url}/{path}/zarr.json")
            with suppress(FileNotFoundError, NotADirectoryError):
                self.fs.rm(self.fs._strip_protocol(f"{self.url}/{path}"), recursive=True)

    # Files

    def list(self, path: str) -> list[str]:
        with self.reading():
            try:
                urls = self.fs.ls(f"{self.url}/{path}", detail=False)
            except (FileNotFoundError, NotADirectoryError):
                return []
        return sorted(url.rstrip("/").rpartition("/")[2] for url in urls)

    def read_metadata(self, path: str) -> dict[str, Any]:
        content = self.read_file(f"{path}/zarr.json")
        if content is None:
            raise self.damaged(path, "its zarr.json is missing")
        try:
            return msgspec.json.decode(content, type=dict)
        except ValueError as error:
            raise self.damaged(path, f"its zarr.json is not valid: {error}") from error

    def read_file(self, path: str) -> bytes | None:
        """A file's content, or None if there is no such file."""
        with self.reading(), suppress(FileNotFoundError, NotADirectoryError):
            return bytes(self.fs.cat_file(f"{self.url}/{path}"))
        return None

    def write_metadata(self, path: str, metadata: Mapping[str, Any]) -> None:
        self.write_file(f"{path}/zarr.json".lstrip("/"), msgspec.json.encode(metadata))

    def write_file(self, path: str, content: bytes) -> None:
        """Replace a file in one step."""
        with self.writing():
            sync(self.backend.set(path, default_buffer_prototype().buffer.from_bytes(content)))

    # Errors

    def damaged(self, path: str, cause: str) -> DamagedError:
        return DamagedError(
            f"{self.url}: cannot read {path}: {cause}\nUnless a newer result has just replaced it, "
            "the store is damaged: run `gmia-dist check --repair` on it, then `run` again."
        )

    def reading(self) -> Any:
        return self._failing("read")

    def writing(self) -> Any:
        return self._failing("write", " Nothing is lost: mend that, and run the same command.")

    @contextmanager
    def _failing(self, action: str, advice: str = "") -> Iterator[None]:
        try:
            yield
        except GmiaError:
            raise
        except Exception as error:
            if self.local and not isinstance(error, OSError):  # remote ones raise their own kinds
                raise
            cause = getattr(error, "strerror", None) or error
            raise StoreError(f"cannot {action} {self.url}: {cause}.{advice}") from error


def _is_leftover(name: str) -> bool:
    """Whether a writer that died before making the root could have left this file."""
    return name == LOCKS or (name.startswith("zarr.") and name.endswith(".partial"))
