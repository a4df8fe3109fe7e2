"""Signatures as tasks: small labels share one, and a large label is spread over many."""

from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.cluster.tasks import Task
from gmia_dist.errors import InputError
from gmia_dist.scoring.backend import Backend
from gmia_dist.scoring.method import Floats, Method, Model, Templates
from gmia_dist.stages.background import Learned
from gmia_dist.stages.groups import TASK_BYTES, Groups, key_of, task_runs
from gmia_dist.stages.job import Job
from gmia_dist.store.segments import Selection, batches, ranks

LABELS_IN_A_TASK = 2000
LARGE_BYTES = TASK_BYTES[1]  # of one label's segments, above which it is spread
PIECE_BYTES = 16 << 20


class Part(NamedTuple):
    """Some labels of a gallery."""

    key: str
    names: NDArray[Any]
    task: Task  # which gives their `Templates`


def signatures(
    job: Job, method: Method, model: Learned, labels: Groups, cap: int = 0
) -> list[Part]:
    """The labels' templates, from at most `cap` bytes of segments each."""
    if cap := min(filter(None, [cap, method.label_bytes]), default=0):
        labels = labels.where(ranks(labels.sizes) * 4 * labels.index.attributes["width"] < cap)
    selection = labels.with_copies().select()
    selection = selection.capped(cap) if cap else selection
    job.runner.expect(selection.sizes.sum())
    parts = []
    for run in task_runs(selection, LABELS_IN_A_TASK):
        own, names = selection[run], labels.names[run]
        key = job.key(method, model.key, key_of(own))
        task = Task("sign", _enroll, method, model.task, own)
        large = not cap and own.sizes.max() > LARGE_BYTES
        if large and isinstance(method, Backend) and not job.store.is_whole(f"templates/{key}"):
            try:
                task = _spread(job, method, model, own)
            except InputError as error:
                raise InputError(f"label {names[0]!r}: {error}") from error
        parts.append(Part(key, names, task))
    return parts


def _enroll(method: Method, model: Model, labels: Selection) -> Templates:
    return method.enroll(labels.groups(), model)


def _spread(job: Job, backend: Backend, model: Learned, label: Selection) -> Task:
    """Solve one label's problems as Dask arrays, whose rows stay on the workers."""
    import dask.array as da

    from gmia_dist.matrix import gmia

    pieces, client = label.pieces(PIECE_BYTES), job.runner.client
    tasks = [
        Task("problems", _problems, backend, model.task, pieces[run])
        for run in batches(pieces.sizes, PIECE_BYTES, len(pieces))
    ]
    with job.runner.submitted(tasks) as blocks:
        shapes, solutions = client.gather(client.map(_shapes, blocks)), []
        for kind in range(len(shapes[0])):
            chunks = [
                da.from_delayed(client.submit(getitem, block, kind), shape[kind], np.float32)
                for block, shape in zip(blocks, shapes, strict=True)
            ]
            rows = da.concatenate(chunks, axis=-2)
            solutions.append(gmia(rows, lam=backend.front_end.lam, client=client))
    return Task("sign", backend.assemble, [solutions], model.task)


def _problems(backend: Backend, model: Model, pieces: Selection) -> list[Floats]:
    return backend.problems([recording for [recording] in pieces.groups()], model)


def _shapes(arrays: list[Floats]) -> list[tuple[int, ...]]:
    return [array.shape for array in arrays]
