"""A store as one lazy xarray dataset."""

from functools import partial

import dask.array as da
import numpy as np
import xarray as xr
from dask import delayed

from gmia_dist.locations import Location
from gmia_dist.scoring.method import Floats
from gmia_dist.store.gallery import StoredGallery
from gmia_dist.store.index import Index
from gmia_dist.store.layout import ROLES, State
from gmia_dist.store.segments import Selection, batches
from gmia_dist.store.store import Store

CHUNK_BYTES = 32 << 20


def open(store: Location) -> xr.Dataset:
    """The last complete results, whatever a writer is doing. Bulk data is read when it is used.

    `spectra` is (segment, bin), with the coordinates `recording`, `owner` (the label) and `role`
    along `segment`. Once enrolled, `signature` is (label, feature), with `lam` and `segments`.
    `skipped` gives the cause for each recording that could not be used.
    """
    opened = Store(store)
    return opened.snapshot(lambda state: _dataset(opened, state))


def _dataset(store: Store, state: State) -> xr.Dataset:
    index = Index(store, store.result(state, "index", "extract"))
    rows = index.usable(*ROLES)
    rows = rows[np.lexsort([index[column][rows] for column in ("name", "label", "role")])]
    pieces = index.select(rows).pieces(CHUNK_BYTES)
    chunks = [
        da.from_delayed(
            delayed(_read, traverse=False)(delayed(pieces[run], traverse=False)),
            (int(pieces.count[run].sum()), pieces.width),
            np.float32,
        )
        for run in batches(pieces.sizes, CHUNK_BYTES, len(pieces))
    ]
    owners = np.repeat(rows, index["count"][rows])
    columns = {"recording": "name", "owner": "label", "role": "role"}
    skipped = dict(index.skipped())
    dataset = xr.Dataset(
        {
            "spectra": (("segment", "bin"), da.concatenate(chunks)),
            "skipped": ("unused", np.array(list(skipped.values()), object)),
        },
        {
            **{name: ("segment", index[column][owners]) for name, column in columns.items()},
            "unused": np.array(list(skipped), object),
        },
        {"settings": state.settings},
    )
    if path := state.published.get("gallery"):
        labels, gallery = store.get(path), StoredGallery.at(store, path)
        shape = len(labels["label"]), gallery.attributes["features"]
        whole = da.from_delayed(delayed(partial(_signatures, gallery))(), shape, "f4")
        dataset.attrs["model_id"] = gallery.attributes["model_id"]
        dataset.coords["label"] = labels.pop("label")
        dataset["signature"] = (("label", "feature"), whole)
        dataset.update({name: ("label", values) for name, values in labels.items()})
    return dataset


def _read(selection: Selection) -> Floats:
    return np.concatenate(selection.read())


def _signatures(gallery: StoredGallery) -> Floats:
    return np.concatenate([signatures for signatures, _ in gallery.tiles()])
