"""The background model: learned from a bounded sample, or taken from another store."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.cluster.tasks import Task
from gmia_dist.errors import InputError, StoreError
from gmia_dist.scoring.backend import Backend
from gmia_dist.scoring.method import Background, Method, Model
from gmia_dist.stages.groups import TASK_BYTES, Groups, key_of, taking_turns, task_runs
from gmia_dist.stages.job import Job
from gmia_dist.store.gallery import StoredGallery, read_model
from gmia_dist.store.index import Hashes, Index, hashes
from gmia_dist.store.layout import SEEN
from gmia_dist.store.segments import Rows, Selection
from gmia_dist.store.store import Store, fingerprint

SAMPLE_LABELS = 200  # a sample that cannot hold everything is shared among at least so many
SAMPLE_RECORDINGS = 4  # and cuts recordings short to hold at least so many of each


class Learned(NamedTuple):
    """A background model that a graph can use."""

    key: str
    task: Task  # which gives the `Model`
    seen: Hashes  # the digests of the recordings that it is learned from

    @classmethod
    def stored(cls, store: Store, path: str) -> "Learned":
        task = Task("model", read_model, store, path)
        return cls(path.partition("/")[2], task, store.get(path, SEEN)[SEEN])


class Sample(NamedTuple):
    """Some recordings of some labels, with their channel copies."""

    selection: Selection
    owners: Hashes
    digests: Hashes

    def read(self, mean: NDArray[Any] | None = None) -> Background:
        mean = np.zeros(self.selection.width) if mean is None else mean
        return Background(self.selection.groups(), self.owners, mean.astype(np.float32))


def informing_rows(job: Job, index: Index) -> Rows:
    """The recordings that may inform a background model."""
    if index.recordings.trials is None:
        return index.usable("enroll", "background")
    # A list may have a file on both of its sides, and a corpus an unlisted copy of a probe.
    rows = index.usable("background", *["enroll"] * job.settings.background.listed)
    return without(index, rows, index.usable("probe"))


def without(index: Index, rows: Rows, held: Rows) -> Rows:
    """These recordings, less the `held` ones and any with the same bytes or segments."""
    same = [np.isin(index[name][rows], index[name][held]) for name in ("id", "digest")]
    return rows[~np.logical_or(*same)]


def learn(job: Job, method: Method, index: Index, rows: Rows, by: str = "label") -> Learned:
    """The model of these recordings, or the borrowed one. The column `by` tells people apart."""
    if borrows(job, method):
        lent = borrowed(job)
        model = Learned.stored(lent.store, lent.attributes["model"])
        if removed := job.state.removed:  # whose rows must not come back with it
            task = Task("model", job.backend.forget, model.task, hashes(removed))
            return Learned(fingerprint(model.key, removed), task, model.seen)
        return model
    groups = Groups.by(index, rows, by)
    chosen = sample(groups, method.sample_bytes)
    inputs, seen, sums = [key_of(chosen.selection), chosen.owners], chosen.digests, []
    if method.wants_mean and len(groups) > 1:  # one label has nothing in common with others
        pieces = groups.select().pieces(TASK_BYTES[1])
        sums = [Task("mean", _add, pieces[run]) for run in task_runs(pieces, len(pieces))]
    if sums or not method.sample_bytes:  # a calibration alone may be learned from them
        inputs.append(key_of(groups.select()))
        seen = index["digest"][rows]
    return Learned(job.key(method, inputs), Task("learn", _learn, method, chosen, *sums), seen)


def _add(selection: Selection) -> NDArray[np.float64]:
    """The sum of the segments, and then their number."""
    sums = sum(segments.sum(axis=0, dtype=np.float64) for segments in selection.read())
    return np.append(sums, selection.count.sum())


def _learn(method: Method, chosen: Sample, *sums: NDArray[np.float64]) -> Model:
    total = np.sum(sums, axis=0)
    return method.learn(chosen.read(total[:-1] / total[-1] if sums else None))


def borrows(job: Job, method: Method) -> bool:
    return bool(job.settings.background.store) and isinstance(method, Backend)


def borrowed(job: Job) -> StoredGallery:
    """The gallery of the store whose background model this one is to use."""
    other = Store(job.settings.background.store)
    if other.url == job.store.url:
        raise InputError(f"{other.url} cannot take its background model from itself")
    try:
        lent = StoredGallery.published(other, other.state())
        lent.backend()
    except StoreError as error:
        raise StoreError(
            f"{error}\n{job.store.url} takes its background model from there. Name another store "
            "with --background, or learn one here with --set background.store="
        ) from error
    if difference := _difference(job, lent):
        raise InputError(f"the background model of {other.url} {difference}. Use the same in both.")
    return lent


def kept(job: Job) -> StoredGallery | None:
    """The store's own gallery, if its background model is to stay."""
    if not (job.settings.background.keep and "gallery" in job.state.published):
        return None
    gallery = StoredGallery.published(job.store, job.state)
    difference = "is of another release" if gallery.is_outdated else _difference(job, gallery)
    lender = job.settings.background.store
    is_new = lender and lender != (job.seen.settings or {})["background"]["store"]
    if is_new and borrowed(job).attributes["model_id"] != gallery.attributes["model_id"]:
        difference = f"is not that of {lender}"
    if difference:
        raise InputError(f"the background model cannot be kept: it {difference}. Use --new-model.")
    return gallery


def _difference(job: Job, gallery: StoredGallery) -> str:
    """How the settings of a gallery's model are not the job's. A network counts by its hash."""
    ours, theirs = job.settings.to_dict(), dict(gallery.attributes["settings"])
    ours["extract"] |= {
        name: job.state.published[name] for name in job.backend.front_end.networks()
    }
    theirs["extract"] = theirs["extract"] | gallery.attributes["networks"]
    for name in ("preset", "extract", "enroll"):
        if theirs[name] != ours[name]:
            return f"was made with {name} = {theirs[name]}, and this store has {ours[name]}"
    if (width := gallery.attributes["width"]) != (own := job.index().attributes["width"]):
        return f"was made from rows of {width} values, and this store's have {own}"
    return ""


def sample(groups: Groups, budget: int) -> Sample:
    """Everything if it fits. Otherwise some of each label, for as many labels as fit."""
    index, groups = groups.index, groups.shuffled()
    row_bytes, longest = index.attributes["width"] * 4, np.iinfo(np.int64).max
    if index["count"][groups.with_copies().rows].sum() * row_bytes > budget:
        share = budget / min(len(groups), SAMPLE_LABELS) / row_bytes
        longest = max(1, int(share / SAMPLE_RECORDINGS))
        totals = np.concatenate([[0], np.cumsum(np.minimum(index["count"], longest))])
        chosen: list[Rows] = []
        left, bounds = budget / row_bytes, groups.bounds
        while left > 0 and len(chosen) < len(groups):
            members = groups.rows[bounds[len(chosen)] : bounds[len(chosen) + 1]]
            members = taking_turns(members, index["session"][members])
            counts = totals[members + 1 + index.copies[members]] - totals[members]
            taken = np.cumsum(counts) - counts < share
            chosen.append(members[taken])
            left -= counts[taken].sum()
        groups = Groups.of(index, groups.names[: len(chosen)], chosen)
    selection = groups.with_copies().select()
    selection = selection.cut(np.minimum(selection.count, longest))
    owners = np.where(groups.names == "", index["id"][groups.firsts], hashes(groups.names))
    return Sample(selection, owners, index["digest"][groups.rows])
