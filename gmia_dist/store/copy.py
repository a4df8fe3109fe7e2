"""The group `signatures`: a copy of the gallery that xarray opens with no code of ours.

On a disk, the next copy is written aside and renamed into place. Object storage cannot rename, so
there the metadata goes first and comes back last. Either way, a copy that has metadata is whole.
"""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import numpy as np

from gmia_dist.store.files import DamagedError
from gmia_dist.store.gallery import StoredGallery
from gmia_dist.store.layout import COPY, DRAFTS
from gmia_dist.store.segments import places, take
from gmia_dist.store.store import Store, Table


def is_copy_of(store: Store, gallery: str | None) -> bool:
    return store.is_whole(COPY) and store.attributes(COPY)["gallery"] == gallery


def write_copy(gallery: StoredGallery) -> None:
    discard_drafts(gallery.store)
    gallery.store.remove(path := _next(gallery.store))
    writer = gallery.store.writer(f"{path}/signature")
    for signatures, _ in gallery.tiles():
        writer.append(signatures)
    writer.close()
    _complete(gallery, gallery.store.get(gallery.path))


def update_copy(
    store: Store, before: str | None, path: str | None, changed: Collection[str]
) -> None:
    """Follow an edit of some labels, writing only the files that hold their signatures."""
    discard_drafts(store)
    if path is None:
        return store.remove(COPY)
    gallery = StoredGallery.at(store, path)
    with suppress(DamagedError, OSError):  # the latter on a disk without hard links
        if is_copy_of(store, before) and store.array(f"{COPY}/signature").files_used > 1:
            return _patch(gallery, changed)
    return write_copy(gallery)


def discard_drafts(store: Store) -> None:
    """Delete the copy that was just replaced, or that a writer left half made."""
    if store.local:
        store.remove_folder(DRAFTS)


def _patch(gallery: StoredGallery, changed: Collection[str]) -> None:
    store, path = gallery.store, _next(gallery.store)
    columns, labels = store.get(gallery.path), store.get(COPY, "label")["label"]
    positions = places(labels, columns["label"])  # in the gallery, of each row of the copy
    count = len(columns["label"])
    positions = np.append(positions, np.full(max(0, count - len(labels)), -1))[:count]
    # Rows that were vacated, or are new, take the labels that are left without a row.
    holes = positions < 0
    positions[holes] = np.setdiff1d(np.arange(count), positions)
    rows = np.flatnonzero(holes | (places(columns["label"][positions], changed) >= 0))
    signatures = [gallery.signature(position) for position in positions[rows].tolist()]
    if store.local:  # a write replaces its file, so the present copy keeps its bytes
        shutil.copytree(Path(store.url, COPY), Path(store.url, path), copy_function=os.link)
    store.remove_file(f"{path}/zarr.json")
    array = store.array(f"{path}/signature")
    array.patch(rows, np.reshape(signatures, (len(rows), array.shape[1])), count)
    for name in columns:
        store.remove(f"{path}/{name}")
    _complete(gallery, take(columns, positions))


def _next(store: Store) -> str:
    """Where the next copy is written."""
    return f"{DRAFTS}/next" if store.local else COPY


def _complete(gallery: StoredGallery, columns: Table) -> None:
    store = gallery.store
    about = {"gallery": gallery.path, "model_id": gallery.attributes["model_id"]}
    store.put(_next(store), columns, arrays=["signature", *columns], **about)
    if store.local:
        draft, place, last = (Path(store.url, p) for p in (_next(store), COPY, f"{DRAFTS}/last"))
        with store.failing("write"):
            with suppress(FileNotFoundError):
                place.rename(last)
            draft.rename(place)
        discard_drafts(store)
