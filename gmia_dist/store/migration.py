"""Reading a store of format 1. Its index and gallery are made anew in memory; all else stays.

Format 1 knew recordings by their segments and not by their bytes. So each entry is marked `retry`:
the next extraction reads its file if it can, and keeps the stored segments if not.
"""

from contextlib import suppress
from itertools import repeat

import numpy as np

from gmia_dist.settings import Settings
from gmia_dist.store.files import DamagedError
from gmia_dist.store.index import Recordings, extraction_key, hashes
from gmia_dist.store.layout import FORMAT, State
from gmia_dist.store.store import Store, fingerprint


def migrate(store: Store, state: State) -> None:
    """Bring `state` to the present format. A damaged object stays as it is, for `check` to find."""
    state.format = FORMAT
    if state.settings and state.settings["preset"] == "vectors":  # its signatures stay as they were
        state.settings["enroll"]["whiten"] = False
    for result, convert in ("index", _index), ("search", _index), ("gallery", _gallery):
        if old := state.published.get(result):
            with suppress(DamagedError):
                state.published[result] = f"{old}-{FORMAT}"
                if f"{old}-{FORMAT}" not in store.migrated:
                    convert(store, state, result, old)
    state.inputs = {}


def _index(store: Store, state: State, result: str, old: str) -> None:
    attributes, columns = store.attributes(old), store.get(old)
    table, stored = attributes.pop("recordings"), state.settings or {}
    earlier = [table] if result == "index" else [table, state.published["index"].rpartition("-")[0]]
    same = state.inputs.get(result) == fingerprint(earlier, [stored["preset"], stored["extract"]])
    extraction = extraction_key(Settings.from_dict(stored), state) if same else ""
    recordings = Recordings(store, [table])
    digests = np.array([int(text[:16] or "0", 16) for text in columns["digest"]], np.uint64)
    contents = np.where(digests, digests, recordings.files())
    ids = hashes(contents, recordings.views())
    columns |= {
        "recording": np.arange(len(ids)),
        "copy": np.full(len(ids), "", object),
        "file": recordings.files(),
        "content": contents,
        "id": ids,
        "key": hashes(ids, repeat(""), repeat(False), repeat(extraction)),
        "digest": digests,
        "retry": np.ones(len(ids), bool),
        "repeat": np.zeros(len(ids), bool),
    }
    attributes |= {"tables": [table], "retries": len(ids)}
    attributes["duplicates"] = attributes.pop("twins")
    attributes |= {name: store.attributes(table)[name] for name in ("roles", "labels")}
    del attributes["arrays"]
    store.migrated[state.published[result]] = columns, attributes


def _gallery(store: Store, state: State, result: str, old: str) -> None:
    attributes, columns = store.attributes(old), store.get(old, "label", "lam", "segments")
    attributes |= {
        "templates": [(f"{old}/template", attributes["labels"])],
        "features": store.attributes(f"{old}/template")["features"],
        "model_id": attributes["model"].partition("/")[2],
        "version": None,
        "needs": [old],
    }
    del attributes["arrays"]
    store.migrated[state.published[result]] = columns, attributes
