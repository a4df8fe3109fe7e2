"""The group `signatures`: a copy of the gallery that xarray opens with no code of ours.

Its metadata goes first and comes back last, naming the gallery. So a copy that has it is whole.
"""

from collections.abc import Collection
from contextlib import suppress

import numpy as np

from gmia_dist.store.files import DamagedError
from gmia_dist.store.gallery import StoredGallery
from gmia_dist.store.layout import COPY
from gmia_dist.store.segments import places, take
from gmia_dist.store.store import Store, Table


def is_copy_of(store: Store, gallery: str | None) -> bool:
    return store.is_whole(COPY) and store.attributes(COPY)["gallery"] == gallery


def write_copy(gallery: StoredGallery) -> None:
    gallery.store.remove(COPY)
    writer = gallery.store.writer(f"{COPY}/signature")
    for signatures, _ in gallery.tiles():
        writer.append(signatures)
    writer.close()
    _complete(gallery, gallery.store.get(gallery.path))


def update_copy(
    store: Store, before: str | None, path: str | None, changed: Collection[str]
) -> None:
    """Follow an edit of some labels, writing only the files that hold their signatures."""
    if path is None:
        return store.remove(COPY)
    gallery = StoredGallery.at(store, path)
    with suppress(DamagedError):
        if is_copy_of(store, before) and (array := store.array(f"{COPY}/signature")).files_used > 1:
            columns, labels = store.get(path), store.get(COPY, "label")["label"]
            positions = places(labels, columns["label"])  # in the gallery, of each row of the copy
            count = len(columns["label"])
            positions = np.append(positions, np.full(max(0, count - len(labels)), -1))[:count]
            # Rows that were vacated, or are new, take the labels that are left without a row.
            holes = positions < 0
            positions[holes] = np.setdiff1d(np.arange(count), positions)
            rows = np.flatnonzero(holes | (places(columns["label"][positions], changed) >= 0))
            signatures = [gallery.signature(position) for position in positions[rows].tolist()]
            store.remove_file(f"{COPY}/zarr.json")
            array.patch(rows, np.reshape(signatures, (len(rows), array.shape[1])), count)
            for name in columns:
                store.remove(f"{COPY}/{name}")
            return _complete(gallery, take(columns, positions))
    return write_copy(gallery)


def _complete(gallery: StoredGallery, columns: Table) -> None:
    about = {"gallery": gallery.path, "model_id": gallery.attributes["model_id"]}
    gallery.store.put(COPY, columns, arrays=["signature", *columns], **about)
