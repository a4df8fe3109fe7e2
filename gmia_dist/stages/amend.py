"""One label's change to the index and the gallery. All else is carried over as it is stored."""

import os
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.errors import InputError
from gmia_dist.locations import open_file, reading
from gmia_dist.media.view import COLUMNS, View
from gmia_dist.scoring.method import Model
from gmia_dist.stages import extract
from gmia_dist.stages.background import Learned
from gmia_dist.stages.compact import compact
from gmia_dist.stages.decoding import Receipts, blank_receipts, content_of
from gmia_dist.stages.doubts import doubts
from gmia_dist.stages.enroll import columns_of, keep_templates, put_gallery, templates_of
from gmia_dist.stages.groups import Groups
from gmia_dist.stages.job import Job
from gmia_dist.stages.signatures import signatures
from gmia_dist.store.gallery import StoredGallery, no_such_label, read_model
from gmia_dist.store.index import Recordings, among, hashes
from gmia_dist.store.layout import ADDED, KINDS, SEEN
from gmia_dist.store.segments import Rows, places, take
from gmia_dist.store.store import Store, Table, fingerprint
from gmia_dist.text import clean_label

SMALL_PART_BYTES = 4 << 20  # of templates, below which the last part takes an added label in

Mask = NDArray[np.bool_]


class Added(NamedTuple):
    rows: Rows  # of the new index
    skipped: list[tuple[str, str]]
    parts: set[str]  # that were written or looked at, some of which others have replaced


class Erased(NamedTuple):
    recordings: int
    entries: list[str]  # of the gallery, which are labels unless a trial list names them
    informed: bool  # whether the background model was learned from any of the recordings
    perhaps: bool  # whether it or its thresholds may have been
    listed: bool  # whether a source has any of them


def add_recordings(job: Job, label: str, given: Sequence[tuple[str, str, View]]) -> Added:
    """Put recordings in the table `added`, and their segments in the index. None is there twice."""
    store, published = job.store, job.state.published
    old, unchanged = job.index() if "index" in published else None, dict(published)
    entries = extract.receipts_of(old) if old else blank_receipts(0)
    before, new = _added(job), _table(label, given)
    table = {name: np.concatenate([before[name], new[name]]) for name in new} if before else new
    offset = store.length(published["recordings"]) if "recordings" in published else 0
    first = len(table["url"]) - len(given)

    def extracted(table: Table) -> Receipts:
        """The entries of all that was ever added for this label, whose copies are chosen anew."""
        published[ADDED] = _put_added(store, table)
        own = Recordings(store, [published[ADDED]]).where(table["label"] == label)
        found, _ = extract.entries_of(job, own, known, old.attributes["width"] if old else 0)
        found["recording"] += offset
        return found

    theirs = old["label"] == label if old else np.zeros(0, bool)
    known = entries[theirs & (entries["recording"] >= offset)]
    found = extracted(table)
    fresh = found[(found["recording"] >= offset + first) & (found["copy"] == "")]
    enrolled = theirs & (old["role"] == "enroll") & (entries["count"] > 0) if old else theirs
    problems, digests = fresh["problem"].copy(), set(entries["digest"][enrolled].tolist())
    for number in np.flatnonzero(fresh["count"]):
        problems[number] = "it is enrolled already" if fresh["digest"][number] in digests else ""
        digests.add(fresh["digest"][number])
    skipped = [(name, why) for name, why in zip(new["name"], problems, strict=True) if why]
    if not fresh["count"].any():
        raise InputError(f"nothing was added: {skipped[0][0]}: {skipped[0][1]}")
    if len(skipped) == len(given):
        job.state.published = unchanged
        return Added(np.empty(0, np.int64), skipped, set(found["part"]) - {""})
    written = set(found["part"])
    if skipped:
        known = np.concatenate([known, found])
        found = extracted(take(table, np.append(np.ones(first, bool), problems == "")))
    replaced = theirs & (entries["recording"] >= offset)
    touched = written | set(found["part"]) | set(entries["part"][entries["recording"] >= offset])
    entries = np.concatenate([entries[~replaced], found])
    entries = entries[np.argsort(entries["recording"], kind="stable")]
    compact(job, entries, touched, merge=True)
    published["index"] = extract.put_index(
        job, "index", entries, old.attributes["retries"] if old else 0
    )
    rows = np.flatnonzero((entries["recording"] >= offset + first) & (entries["copy"] == ""))
    return Added(rows, skipped, touched - {""})


def enroll_again(job: Job, label: str) -> None:
    """Give a label the signature of its recordings in the index, at the end of the gallery."""
    store, index = job.store, job.index()
    gallery = StoredGallery.published(store, job.state)
    rows = index.usable("enroll")
    rows = rows[index["label"][rows] == label]
    own = Groups.of(index, np.array([label], object), [rows[np.argsort(index["id"][rows])]])
    model = Learned.stored(store, gallery.attributes["model"])
    parts = signatures(job, job.backend, model, own)
    keep_templates(job, parts)
    job.wait("enroll")
    found, theirs = doubts(job, model, own), set(index.marks(rows).tolist())
    for reason, marks in gallery.attributes["doubts"].items():
        found[reason] = [*found.get(reason, []), *(mark for mark in marks if mark not in theirs)]
    gallery = gallery._replace(attributes=gallery.attributes | {"doubts": found})
    columns, templates = _without(gallery, [label])
    columns = {k: np.concatenate([columns[k], v]) for k, v in columns_of(job, own, parts).items()}
    templates += templates_of(parts)
    if (
        len(templates) > 1
        and templates[-2][1] * 4 * gallery.attributes["features"] < SMALL_PART_BYTES
    ):
        templates[-2:] = [_rewritten(gallery, [path for path, _ in templates[-2:]])]
    _put_edited(job, gallery, columns, templates, gallery.attributes["model"])


def erase(job: Job, labels: list[str]) -> Erased:
    """Take labels out of all that the state publishes, and have later scans pass them over."""
    store, state, published = job.store, job.state, job.state.published
    indexes = {result: job.index(result) for result in ("index", "search") if result in published}
    tables = [published[name] for name in ("recordings", "search_recordings") if name in published]
    listed = Recordings(store, tables)["label"] if tables else np.empty(0, object)
    gallery = StoredGallery.published(store, state) if "gallery" in published else None
    enrolled = store.get(gallery.path, "label")["label"] if gallery else np.empty(0, object)
    before = _added(job)
    # Today's code cannot edit it, and `enroll` may be waiting for the added to be removed.
    if gallery and gallery.is_outdated and before:
        state.unpublish("gallery")
        gallery = None
    present = np.concatenate([listed, enrolled, before.get("label", enrolled[:0])])
    named = set(map(clean_label, present[among(present, labels)]))
    absent = set(labels) - named - set(state.removed)  # of whom a kept model may have rows
    if unknown := [each for each in absent if not (gallery and _forgetting(gallery, [each]))]:
        raise no_such_label(store, min(unknown), sorted(set(present)), ", so nobody was removed")
    state.removed = sorted({*state.removed, *labels})
    state.unpublish("scores", "metrics")
    kept = ~among(before["label"], labels) if before else np.empty(0, bool)
    if not kept.all():
        published[ADDED] = _put_added(store, take(before, kept))
    if not kept.any():
        state.unpublish(ADDED)

    count, digests, entries = 0, np.empty(0, np.uint64), set(enrolled[among(enrolled, labels)])
    roles = set[str]()
    for result, index in indexes.items():
        found = extract.receipts_of(index)
        gone = index.recordings.owned_by(labels)[found["recording"]]
        count += int((gone & (found["copy"] == "") & ~index["repeat"]).sum())
        roles |= set(index["role"][gone])
        digests = np.append(digests, found["digest"][gone])
        if index.recordings.trials is not None:
            entries |= set(index["group"][gone & (index["role"] == "enroll")])
        _erase_from_index(job, result, found, gone, kept)

    informed = gallery is not None and _erase_from_gallery(job, gallery, labels, entries, digests)
    # Under a borrowed model, a store's own labels set the thresholds too.
    trying = {"calibration", *["enroll", "background"] * bool(job.settings.background.store)}
    tried = gallery and gallery.calibration and roles & trying
    # A repeated `remove`, or one after a repair, no longer knows what the recordings were.
    unknowable = gallery and not count and (gallery.attributes["edited"] or not indexes)
    perhaps = bool(tried or unknowable) and "gallery" in published
    return Erased(count, sorted(entries), informed, perhaps, bool(among(listed, labels).any()))


def _erase_from_index(job: Job, result: str, found: Receipts, gone: Mask, kept: Mask) -> None:
    """Index all but the entries that are `gone`. Of the table `added`, these rows are `kept`."""
    published, attributes = job.state.published, job.index(result).attributes
    tables, left = attributes["tables"], found[~gone]
    if tables[-1] == job.seen.published.get(ADDED):  # whose later rows move up
        offset = sum(map(job.store.length, tables := tables[:-1]))
        later = left["recording"] >= offset
        left["recording"][later] = offset + np.cumsum(kept)[left["recording"][later] - offset] - 1
        tables = [*tables, *([published[ADDED]] if kept.any() else [])]
    if left["count"].any() and "index" in published:
        compact(job, left, set(found["part"][gone]))
        published[result] = extract.put_index(job, result, left, attributes["retries"], tables)
    else:
        job.state.unpublish(result, *["search_recordings"] * (result == "search"))


def _erase_from_gallery(
    job: Job, gallery: StoredGallery, labels: list[str], entries: Collection[str], digests: Any
) -> bool:
    """Returns whether the model was learned from recordings with these digests."""
    store, path = job.store, gallery.attributes["model"]
    columns, templates = _without(gallery, entries)
    if not templates:
        job.state.unpublish("gallery")
        return False
    seen = store.get(path, SEEN)[SEEN]
    if forgetful := _forgetting(gallery, labels):
        path = f"models/{fingerprint(path, labels)}"
        store.put(path, {**forgetful, SEEN: seen})
    _put_edited(job, gallery, columns, templates, path)
    return bool(forgetful or np.isin(digests, seen).any())


def _forgetting(gallery: StoredGallery, labels: list[str]) -> Model | None:
    """The gallery's model without these labels' rows, if it has any."""
    model = read_model(gallery.store, gallery.attributes["model"])
    rest = gallery.backend().forget(model, hashes(labels))
    return rest if any(rest[name].shape != model[name].shape for name in model) else None


def _without(gallery: StoredGallery, entries: Collection[str]) -> tuple[Table, list[Any]]:
    """A gallery's columns and parts, less some entries. Only their own parts are rewritten."""
    columns = gallery.store.get(gallery.path)
    kept, templates, first = places(columns["label"], entries) < 0, [], 0
    for path, rows in gallery.attributes["templates"]:
        own = kept[first : (first := first + rows)]
        if own.any():
            templates.append((path, rows) if own.all() else _rewritten(gallery, [path], own))
    return take(columns, kept), templates


def _rewritten(gallery: StoredGallery, paths: list[str], kept: Any = None) -> tuple[str, int]:
    store, path = gallery.store, f"templates/{fingerprint(paths, kept)}"
    rows = np.concatenate([store.array(each)[:] for each in paths])
    rows = rows if kept is None else rows[kept]
    store.put_array(path, rows, features=gallery.attributes["features"])
    return path, len(rows)


def _put_edited(
    job: Job, gallery: StoredGallery, columns: Table, templates: list[Any], model: str
) -> None:
    path = f"galleries/{fingerprint(gallery.path, templates, model, columns['label'][-1])}"
    attributes = gallery.attributes | {"model": model, "edited": True}
    put_gallery(job.store, path, columns, templates, attributes)
    job.state.published["gallery"] = path


def _added(job: Job) -> Table:
    path = job.state.published.get(ADDED)
    return job.store.get(path, *KINDS["recordings"].variables) if path else {}


def _table(label: str, given: Sequence[tuple[str, str, View]]) -> Table:
    @cache  # a file may hold many recordings
    def hash_and_size(url: str) -> tuple[int, int]:
        with reading(url), open_file(url) as file:
            return content_of(file), file.seek(0, os.SEEK_END)

    rows, blank = [], [None] * 4
    for name, url, (start, end, channel, eyes, box) in given:
        content, size = hash_and_size(url)
        view = (start, end, -1 if channel is None else channel, *(eyes or blank), *(box or blank))
        about = {"name": name, "url": url, "size": size, "stamp": str(content)}
        about |= {"source": ADDED, "label": label, "role": "enroll", "session": "", "group": label}
        rows.append(about | dict(zip(COLUMNS, view, strict=True)))
    return {
        name: np.array(
            [row[name] for row in rows], object if each.dtype == "string" else each.dtype
        )
        for name, each in KINDS["recordings"].variables.items()
    }


def _put_added(store: Store, table: Table) -> str:
    store.put(path := f"recordings/{fingerprint(table)}", table, trials=None)
    return path
