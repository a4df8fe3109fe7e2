"""Each recording, or each face, as a point: its own signature, short enough to hold them all."""

from typing import NamedTuple

import numpy as np

from gmia_dist.cluster.tasks import Task
from gmia_dist.frontends.base import FrontEnd
from gmia_dist.scoring.backend import Backend
from gmia_dist.scoring.method import Floats, Model, Recording, unit_rows
from gmia_dist.solvers.blocks import cut
from gmia_dist.stages import background
from gmia_dist.stages.background import Learned
from gmia_dist.stages.groups import Groups, key_of, task_runs
from gmia_dist.stages.job import Job
from gmia_dist.store.index import Index
from gmia_dist.store.segments import Rows, Selection
from gmia_dist.store.store import Store

VERSION = 2  # raise it whenever the same segments would give other points or other findings
WIDTH = 512  # of a point, at most. Longer signatures keep their principal components
SAMPLE = 1000  # recordings from which those are learned
RECORDING_BYTES = 4 << 20  # of one recording's segments that are used: minutes of speech
SAMPLE_BYTES = 256 << 10  # likewise, in the sample
RECORDINGS_IN_A_TASK = 20_000


class Points(NamedTuple):
    point: Floats  # (n, D), of unit length
    recording: Rows  # (n,): which of those asked for. A photo's main face comes first
    box: Floats  # (n, 4), NaN unless it is a face among others

    @property
    def mains(self) -> Rows:
        return np.flatnonzero(np.diff(self.recording, prepend=-1))


def make_points(job: Job, index: Index, rows: Rows, informing: Rows) -> list[str]:
    """Store the points of these recordings, unless they are there. Gives the objects' paths."""
    backend, width = job.backend, index.attributes["width"]
    # Embeddings have been whitened by their network, on more people and on labels that were right.
    model = Learned("", Task("model", dict), np.empty(0, np.uint64))
    if not is_pretrained(backend.front_end) and backend.front_end.medium != "vectors":
        # Not by label: a model would learn to make each wrong recording like the rest of its label.
        model = background.learn(job, backend, index, informing, by="name")
    each = Groups.each(index, rows)
    sample = each.shuffled()[np.arange(min(SAMPLE, len(each)))].select()
    sample = sample.capped(max(SAMPLE_BYTES, 4 * width))
    axes, selection = Task("axes", _axes, backend, model.task, sample), each.select()
    if not backend.front_end.several:
        selection = selection.capped(RECORDING_BYTES)
    job.runner.expect(selection.sizes.sum())
    paths, shaping = [], (VERSION, model.key, key_of(sample))
    for run in task_runs(selection, RECORDINGS_IN_A_TASK):
        paths.append(f"points/{job.key(backend, shaping, key_of(selection[run]), run.start)}")
        job.make("points", paths[-1], _put, backend, model.task, axes, selection[run], run.start)
    job.wait("points")
    return paths


def directions(backend: Backend, groups: list[list[Recording]], model: Model) -> Floats:
    """A unit row for each group: its solutions for the kinds of evidence that always count.

    The other kinds help a match, but would part one person's sessions from each other.
    """
    solutions, kinds = backend.solutions(groups, model), backend.front_end.evidence
    return unit_rows(
        np.hstack([solutions[:, kind.columns] for kind in kinds if kind.fusion == "sum"])
    )


def is_pretrained(front_end: FrontEnd) -> bool:
    return bool(front_end.networks())


def read_points(store: Store, paths: list[str]) -> Points:
    parts = [store.get(path) for path in paths]
    return Points(*(np.concatenate([part.pop(name) for part in parts]) for name in Points._fields))


def keep_only(job: Job, paths: list[str]) -> None:
    """Delete what earlier commands derived from other recordings or settings."""
    for path in {*job.store.objects("points"), *job.store.objects("findings")} - {*paths}:
        job.store.remove(path)


def _put(
    store: Store,
    path: str,
    backend: Backend,
    model: Model,
    axes: Floats | None,
    selection: Selection,
    first: int,
) -> None:
    found = _points(backend, model, axes, selection)
    store.put(path, found._replace(recording=first + found.recording)._asdict())


def _axes(backend: Backend, model: Model, sample: Selection) -> Floats | None:
    if _points(backend, model, None, sample[:1]).point.shape[1] <= WIDTH:
        return None
    rows = _points(backend, model, None, sample).point
    variances, mixes = np.linalg.eigh(rows @ rows.T)
    return unit_rows(mixes[:, variances > 1e-6 * variances[-1]][:, -WIDTH:].T @ rows)


def _points(backend: Backend, model: Model, axes: Floats | None, selection: Selection) -> Points:
    front_end = backend.front_end
    faces = [front_end.faces(segments) for segments in selection.read()]
    groups = [[Recording(segments)] for each in faces for _, segments in each]
    blocks = (directions(backend, groups[run], model) for run in cut(len(groups), SAMPLE))
    rows = np.concatenate([own if axes is None else unit_rows(own @ axes.T) for own in blocks])
    boxes = np.array([box or [np.nan] * 4 for each in faces for box, _ in each], np.float32)
    return Points(rows, np.repeat(range(len(faces)), list(map(len, faces))), boxes)
