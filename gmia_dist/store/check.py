"""Read every chunk, to find any that is missing or damaged."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import msgspec

from gmia_dist.locations import Location
from gmia_dist.progress import progress
from gmia_dist.store.copy import write_copy
from gmia_dist.store.files import DamagedError
from gmia_dist.store.gallery import StoredGallery
from gmia_dist.store.layout import ADDED, COPY, KINDS, State
from gmia_dist.store.lock import Lock
from gmia_dist.store.store import Store

THREADS = 4


class Check(msgspec.Struct):
    """What a check found."""

    store: str
    objects: int
    damaged: dict[str, str]  # object: what is wrong with it
    repaired: bool = False
    added_lost: bool = False  # whether the damage takes the list of what `add` enrolled

    @property
    def ok(self) -> bool:
        return not self.damaged

    def __repr__(self) -> str:
        if self.ok:
            return f"{self.store}: all {self.objects:,} objects are intact"
        advice = "They are removed." if self.repaired else "Run `gmia-dist check STORE --repair`."
        advice += (
            " Then `gmia-dist run SOURCE STORE` remakes only what is gone."
            " A store with no source needs `gmia-dist enroll STORE` instead."
        )
        if self.added_lost:
            advice += "\nThey include the list of what `add` enrolled. Add those people again."
        heading = f"{self.store}: {len(self.damaged)} of {self.objects:,} objects are damaged"
        return "\n".join([heading, *(f"  {p}: {why}" for p, why in self.damaged.items()), advice])


def check(store: Location, *, repair: bool = False) -> Check:
    """Verify every checksum. With `repair`, remove what is damaged, for `run` to make again."""
    opened = Store(store)
    state = opened.state()
    if not repair:
        while (found := _check(opened, state)).damaged and state != (state := opened.state()):
            pass  # a writer replaced what we were reading
        return found
    with Lock(opened):
        found = _check(opened, state := opened.state())
        if found.damaged:
            _remove(opened, state, set(found.damaged))
    found.repaired = bool(found.damaged)
    return found


def _check(store: Store, state: State) -> Check:
    published = store.reachable(state, partial(_needs, store))
    published |= {COPY} if "gallery" in state.published else set()
    paths = sorted(published | _finished(store))
    damaged = {}
    with progress("check", len(paths)) as advance, ThreadPoolExecutor(THREADS) as pool:
        for path, fault in zip(paths, pool.map(partial(_fault, store), paths), strict=True):
            advance()
            if fault and (path in published or store.has(path)):  # a writer may sweep meanwhile
                damaged[path] = fault
    if COPY in published - damaged.keys() and store.attributes(COPY)["gallery"] not in published:
        damaged[COPY] = "it is the copy of an earlier gallery"
    return Check(store.url, len(paths), damaged, added_lost=state.published.get(ADDED) in damaged)


def _needs(store: Store, path: str) -> list[str]:
    with suppress(DamagedError):
        return store.needs(path)
    return []


def _finished(store: Store) -> set[str]:
    """Every complete object, since a resumed run takes up those that are not yet published."""
    stored = {path for kind in KINDS.keys() - {COPY} for path in store.objects(kind)}
    return set(filter(store.has, stored)) | store.migrated.keys()


def _fault(store: Store, path: str) -> str:
    try:
        for array in store.arrays(path):
            for _ in array.blocks():
                pass
    except DamagedError as error:
        return str(error).splitlines()[0].removeprefix(f"{store.url}: ")
    return ""


def _remove(store: Store, state: State, lost: set[str]) -> None:
    """Remove objects and all that need them. Intact parts stay, and are not decoded again."""
    needs = {path: set(_needs(store, path)) for path in _finished(store) - lost}
    while more := {path for path, needed in needs.items() if needed & lost} - lost:
        lost |= more
    gone = {name for name, path in state.published.items() if path in lost}
    # Scores are read beside the index of their probes. Their blocks stay, and are taken up again.
    state.unpublish(*gone, *["scores", "metrics"] * bool(gone & {"index", "search"}))
    # Removal comes first: a damaged object that was only unpublished would be taken up again.
    for path in lost:
        store.remove(path)
    store.publish(state)
    if COPY in lost and "gallery" in state.published:
        write_copy(StoredGallery.published(store, state))
