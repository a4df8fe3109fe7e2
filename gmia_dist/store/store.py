"""A store: immutable objects under content keys, and one root that says which are published."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import msgspec
import numpy as np
import xxhash
from numpy.typing import ArrayLike, NDArray

from gmia_dist.errors import StoreError
from gmia_dist.locations import Location
from gmia_dist.store.arrays import (
    GROUP,
    RowWriter,
    StoredArray,
    checked,
    read_metadata,
    write_metadata,
)
from gmia_dist.store.files import DamagedError, Files
from gmia_dist.store.layout import FORMAT, LOCKS, ROOT_ATTRIBUTE, State, kind_of

T = TypeVar("T")
Table = dict[str, NDArray[Any]]


def fingerprint(*inputs: object) -> str:
    """A key for whatever is made from these inputs: arrays, settings and plain values."""

    def digest(array: NDArray[Any]) -> bytes:
        if array.dtype.hasobject:
            return xxhash.xxh3_128_digest(msgspec.msgpack.encode(array.tolist()))
        return xxhash.xxh3_128_digest(array.tobytes())

    return xxhash.xxh3_128_hexdigest(msgspec.msgpack.encode(inputs, enc_hook=digest))


class Store(Files):
    def __init__(self, location: Location) -> None:
        super().__init__(location)
        # Groups that a migration made, as arrays and attributes. Only a writer stores them.
        self.migrated: dict[str, tuple[Table, dict[str, Any]]] = {}
        self._in_use = WeakValueDictionary[tuple[str, str], NDArray[Any]]()

    # The root

    def state(self) -> State:
        """What is published."""
        state = self.state_or_none()
        if state is None:
            raise StoreError(f"{self.url}: no store here. `gmia-dist run SOURCE STORE` makes one.")
        return state

    def state_or_none(self) -> State | None:
        """What is published, or None where a store may be made. Anything else is refused."""
        if (root := self.read("zarr.json")) is None:
            if not self.fs.isfile(self.url) and all(map(_is_leftover, self.list(""))):
                return None
            root = self.read("zarr.json") or b""  # another writer may just have made it
        try:
            stored = checked(root)["attributes"][ROOT_ATTRIBUTE]
            if stored["format"] > FORMAT:
                raise StoreError(
                    f"{self.url} has format version {stored['format']}, and this gmia-dist reads "
                    f"versions up to {FORMAT}. Upgrade gmia-dist."
                )
            state = msgspec.convert(stored, State)
        except (ValueError, KeyError, TypeError) as error:
            if ROOT_ATTRIBUTE.encode() in root or {"recordings", "index"} <= {*self.list("")}:
                raise StoreError(
                    f"{self.url}: its zarr.json is damaged ({error if root else 'no content'}). "
                    "Restore that file, or run again into a new store."
                ) from error
            raise StoreError(
                f"{self.url} holds something that is not a gmia-dist store, and is left as it is. "
                "Name a store, or a path that does not exist yet."
            ) from error
        if state.format < FORMAT:
            from gmia_dist.store.migration import migrate

            migrate(self, state)
        return state

    def publish(self, state: State) -> None:
        """Make `state` what readers see, in one step. For the holder of the lock."""
        while self.migrated:
            self.remove_folder("drafts")  # a kind that only format 1 had
            path, (arrays, attributes) = self.migrated.popitem()
            self.put(path, arrays, **attributes)
        kinds = sorted({path.partition("/")[0] for path in self.reachable(state)})
        self.each(lambda kind: write_metadata(self, kind, GROUP, {}), kinds)
        write_metadata(self, "", GROUP, {ROOT_ATTRIBUTE: state})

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
        """Whether an object has been completed."""
        return path in self.migrated or self.read(f"{path}/zarr.json") is not None

    def is_whole(self, path: str) -> bool:
        """Whether it has all its files too. A task that outlives its run may lose some."""
        try:
            return self.has(path) and all(a.has_every_file() for a in self.arrays(path))
        except DamagedError:
            return False

    def put(self, path: str, arrays: Mapping[str, ArrayLike], /, **attributes: Any) -> None:
        """Write a group's arrays, and complete it.

        The attribute `needs` lists the objects that must be kept as long as this one is.
        """
        declared = kind_of(path).variables
        names = [
            name
            for name, values in arrays.items()
            if name not in declared or not _is_all(np.asarray(values), declared[name].default)
        ]
        self.each(lambda name: self.put_array(f"{path}/{name}", arrays[name]), names)
        write_metadata(self, path, GROUP, {"arrays": names} | attributes)

    def put_array(self, path: str, values: ArrayLike, **attributes: Any) -> None:
        values = np.asarray(values)
        writer = self.writer(path, "string" if values.dtype.kind in "OUT" else values.dtype.name)
        dtype = object if writer.dtype == "string" else writer.dtype
        writer.append(np.atleast_1d(values.astype(dtype, copy=False)))
        writer.close(attributes if values.ndim else {"scalar": True})

    def writer(self, path: str, dtype: str = "float32") -> RowWriter:
        """A writer for the array at `path`, of the type and dimensions that the layout declares."""
        declared = kind_of(path).array or kind_of(path).variables.get(path.rpartition("/")[2])
        if declared is None:
            return RowWriter(self, path, None, dtype)
        return RowWriter(self, path, declared.dims, declared.dtype)

    def array(self, path: str) -> StoredArray:
        return StoredArray(self, path)

    def arrays(self, path: str) -> list[StoredArray]:
        """The stored arrays of an object."""
        if kind_of(path).array:
            return [self.array(path)]
        names = [] if path in self.migrated else self.attributes(path)["arrays"]
        return [self.array(f"{path}/{name}") for name in names]

    def get(self, path: str, *names: str) -> Table:
        """The named arrays of a group, or all that it stores."""
        if path in self.migrated:
            return {name: self.migrated[path][0][name] for name in names or self.migrated[path][0]}
        stored, declared = self.attributes(path)["arrays"], kind_of(path).variables

        def read(name: str) -> NDArray[Any]:
            if name not in stored:
                _, dtype, _, default = declared[name]
                value = np.array(default, object if dtype == "string" else dtype)
                return np.broadcast_to(value, self.length(path))
            if (values := self._in_use.get((path, name))) is None:
                values = self.array(f"{path}/{name}").whole()
                if path.startswith(("recordings/", "galleries/")):  # which nobody writes to
                    self._in_use[path, name] = values
            return values

        return dict(zip(names or stored, self.each(read, names or stored), strict=True))

    def length(self, path: str) -> int:
        """The number of rows of a table."""
        first = next(iter(kind_of(path).variables))
        return int(read_metadata(self, f"{path}/{first}")["shape"][0])

    def attributes(self, path: str) -> dict[str, Any]:
        if path in self.migrated:
            return self.migrated[path][1]
        attributes: dict[str, Any] = read_metadata(self, path)["attributes"]
        return attributes

    def needs(self, path: str) -> list[str]:
        return [] if kind_of(path).array else list(self.attributes(path).get("needs", []))

    def reachable(self, state: State, needs: Callable[[str], list[str]] | None = None) -> set[str]:
        """The published objects and all that they need. It fails unless it can know them all."""
        found: set[str] = set()
        waiting = set(state.published.values())
        while waiting:
            found |= waiting
            waiting = set().union(*self.each(needs or self.needs, waiting)) - found
        return found

    def objects(self, kind: str) -> list[str]:
        """Every object of a kind, complete or not."""
        return [f"{kind}/{name}" for name in self.list(kind) if not name.startswith("zarr.")]

    def sweep(self, state: State, kinds: Iterable[str]) -> None:
        """Delete the objects of these kinds that nothing published needs."""
        kinds, kept = list(kinds), self.reachable(state)
        present = {path for paths in self.each(self.objects, kinds) for path in paths}
        if absent := [path for path in kept - present if path.partition("/")[0] in kinds]:
            raise self.damaged(absent[0], "it is missing")
        self.each(self.remove, present - kept)

    def remove(self, path: str) -> None:
        """Delete an object, its metadata first, so that half of one never looks complete."""
        self.migrated.pop(path, None)
        self.remove_file(f"{path}/zarr.json")
        self.remove_folder(path)


def _is_all(values: NDArray[Any], default: Any) -> bool:
    if default is None:
        return False
    return bool((values == default).all() if default == default else np.isnan(values).all())


def _is_leftover(name: str) -> bool:
    """Whether a writer that died before making the root could have left this file."""
    return name == LOCKS or (name.startswith("zarr.") and name.endswith(".partial"))
