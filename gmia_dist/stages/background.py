"""The background model: learned from a bounded sample, or taken from another store."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gmia_dist.errors import InputError, StoreError
from gmia_dist.frontends.base import Method
from gmia_dist.stages import tasks
from gmia_dist.stages.groups import TASK_BYTES, Groups, taking_turns, task_runs
from gmia_dist.stages.job import Job
from gmia_dist.store.gallery import Gallery
from gmia_dist.store.layout import SEEN
from gmia_dist.store.spectra import Index, Rows, Selection, places
from gmia_dist.store.store import Store, fingerprint

SAMPLE_LABELS = 200  # a sample that cannot hold everything is shared among at least so many
SAMPLE_RECORDINGS = 4  # and cuts recordings short to hold at least so many of each


def informing_rows(job: Job, index: Index) -> Rows:
    """The recordings that may inform a background model."""
    if index.trials is None:
        return index.usable("enroll", "background")
    # A list may have a file on both of its sides, and a corpus an unlisted copy of a probe.
    rows = index.usable("background", *["enroll"] * job.settings.background.listed)
    return rows[places(index["digest"][rows], index["digest"][index.usable("probe")]) < 0]


def learn(job: Job, method: Method, index: Index, rows: Rows) -> str:
    """Start making the model of these recordings, and return its path."""
    if _borrows(job, method):
        other = borrowed(job)
        return job.make("copy-model", other.model_path, tasks.copy_model, other.store)
    labels = index["label"][rows]
    groups = Groups.by(index, rows, np.where(labels == "", "\0" + index["digest"][rows], labels))
    sessions = index["session"][groups.rows]  # which steer the sample
    path = f"models/{fingerprint(job.key_of(method), groups.key(), sessions)}"
    if job.store.has(path):
        return path
    sample, sums = _sample(groups, method.sample_bytes), []
    if method.wants_mean and len(groups) > 1:  # one label has nothing in common with others
        pieces = groups.select().pieces(TASK_BYTES[1])
        runs = task_runs(pieces, len(pieces))
        sums = [job.submit("mean", tasks.add_segments, pieces[run]) for run in runs]
    return job.make("learn", path, tasks.learn, method, sample, sums, _marks(index, groups.rows))


def seen_by_lender(job: Job, method: Method, index: Index, rows: Rows, model: str = "") -> Rows:
    """Those of these recordings that a borrowed model was learned from.

    `model` is our copy of it, which the lender may since have replaced. By default, its latest.
    """
    if not _borrows(job, method):
        return rows[:0]
    model = model or learn(job, method, index, rows)
    job.wait("background model", model)
    return rows[np.isin(_marks(index, rows), job.store.get(model, SEEN)[SEEN])]


def _borrows(job: Job, method: Method) -> bool:
    return bool(job.settings.background.store) and type(method) is type(job.settings.enroll)


def _marks(index: Index, rows: Rows) -> NDArray[np.uint64]:
    return np.array([int(digest[:16], 16) for digest in index["digest"][rows]], np.uint64)


def is_sampled(method: Method, index: Index, rows: Rows) -> bool:
    return bool(0 < method.sample_bytes < index.select([rows]).sizes.sum())


def borrowed(job: Job) -> Gallery:
    """The gallery of the store whose background model this one is to use."""
    other = Store(job.settings.background.store)
    if other.url == job.store.url:
        raise InputError(f"{other.url} cannot take its background model from itself")
    try:
        path = other.result(other.state(), "gallery", "enroll")
    except StoreError as error:
        raise StoreError(
            f"{error}\n{job.store.url} takes its background model from there. Name another store "
            "with --background, or learn one here with --set background.store="
        ) from error
    theirs, ours = other.attributes(path)["settings"], job.settings.to_dict()
    for section in ("preset", "extract", "enroll"):
        if theirs[section] != ours[section]:
            raise InputError(
                f"the background model of {other.url} was made with {section} = {theirs[section]}, "
                f"and this store has {ours[section]}. Use the same in both."
            )
    return Gallery.published(other, path, job.settings.enroll)


def _sample(groups: Groups, budget: int) -> Selection:
    """Everything if it fits. Otherwise some of each label, for as many labels as fit."""
    index = groups.index
    if groups.select().sizes.sum() <= budget:
        return groups.select()
    row_bytes = index.attributes["width"] * 4
    share = budget / min(len(groups), SAMPLE_LABELS) / row_bytes
    longest = max(1, int(share / SAMPLE_RECORDINGS))
    chosen, left = [], budget / row_bytes
    for members in sorted(groups.members, key=lambda members: index["digest"][members[0]][::-1]):
        if left <= 0:
            break
        members = taking_turns(members, index["session"][members])
        counts = np.minimum(index["count"][members], longest)
        taken = np.cumsum(counts) - counts < share
        chosen.append(members[taken])
        left -= counts[taken].sum()
    sample = index.select(chosen)
    return replace(sample, count=np.minimum(sample.count, longest))
