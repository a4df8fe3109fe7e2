"""Signatures on the cluster: small labels share a task, and a large one is spread over many."""

from operator import getitem

import numpy as np

from gmia_dist.errors import InputError
from gmia_dist.frontends.base import Method
from gmia_dist.stages import tasks
from gmia_dist.stages.groups import TASK_BYTES, Groups, task_runs
from gmia_dist.stages.job import Job
from gmia_dist.store.gallery import Gallery
from gmia_dist.store.spectra import Selection, batches
from gmia_dist.store.store import fingerprint

LABELS_IN_A_TASK = 2000
LARGE_BYTES = TASK_BYTES[1]  # of one label's segments, above which it is spread
PIECE_BYTES = 16 << 20


def sign(job: Job, method: Method, model: str, labels: Groups, cap: int | None = None) -> Gallery:
    """Start making the labels' signatures, from at most `cap` bytes of segments each."""
    if method.label_bytes:
        cap = min(cap or method.label_bytes, method.label_bytes)
        most = max(1, method.label_bytes // (4 * labels.index.attributes["width"]))
        labels = Groups(labels.index, labels.names, [members[:most] for members in labels.members])
    selection = labels.select() if cap is None else labels.select().capped(cap)
    drafts, large = [], []
    for run in task_runs(selection, LABELS_IN_A_TASK):
        path = f"drafts/{fingerprint(model, job.key_of(method), labels[run].key(), cap)}"
        drafts.append(path)
        if selection[run].sizes.max() > LARGE_BYTES:
            large.append((path, labels.names[run.start], selection[run]))
        else:
            job.make("sign", path, tasks.sign, method, model, selection[run], after=[model])
    for path, name, label in large:
        if not job.store.has(path):
            job.wait("background model", model)
            try:
                solved = _spread(job, method, model, label)
            except InputError as error:
                raise InputError(f"label {name!r}: {error}") from error
            job.make("sign", path, tasks.sign_solved, method, model, solved)
    return Gallery(job.store, method, model, drafts)


def _spread(job: Job, method: Method, model: str, label: Selection) -> tasks.Solved:
    """Solve one label's problems as Dask arrays, whose rows stay on the workers."""
    import dask.array as da

    from gmia_dist.matrix import gmia

    pieces = label.pieces(PIECE_BYTES)
    blocks = [
        job.client.submit(tasks.problems, job.store, method, model, pieces[run], pure=False)
        for run in batches(pieces.sizes, PIECE_BYTES, len(pieces))
    ]
    shapes = job.results("large label", [job.submit("shapes", tasks.shapes, b) for b in blocks])
    solutions = []
    for kind in range(len(shapes[0])):
        chunks = [
            da.from_delayed(job.client.submit(getitem, block, kind), shape[kind], np.float32)
            for block, shape in zip(blocks, shapes, strict=True)
        ]
        solutions.append(gmia(da.concatenate(chunks, axis=-2), lam=method.lam, client=job.client))
    return tasks.Solved(solutions)
