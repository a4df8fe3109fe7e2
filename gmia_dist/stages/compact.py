"""Rewriting parts, so that the rows of recordings that are gone go too, and small parts merge."""

from collections.abc import Collection

import numpy as np

from gmia_dist.cluster.tasks import Task
from gmia_dist.stages.decoding import FETCH_BYTES, Receipts, close_part, new_part
from gmia_dist.stages.job import Job
from gmia_dist.store.segments import Selection, batches, places

SMALL_BYTES = 4 << 20  # of a part that is worth merging
SMALL_PARTS = 8  # that may gather before they are merged


def compact(job: Job, entries: Receipts, parts: Collection[str], merge: bool = False) -> None:
    """Rewrite those of these parts that need it, and point the entries to their new places."""
    codes = places(entries["part"], names := sorted(set(parts) - {""}))
    order = np.argsort(codes, kind="stable")
    members = np.split(order, np.searchsorted(codes[order], np.arange(len(names))))[1:]
    shapes = job.store.each(lambda part: job.store.array(part).shape, names)
    live = [
        entries["count"][own[np.unique_all(entries["row"][own]).indices]].sum() for own in members
    ]
    used = [n for n in range(len(names)) if live[n]]
    small = [n for n in used if merge and live[n] * shapes[n][1] * 4 < SMALL_BYTES]
    small = small if len(small) > SMALL_PARTS else []
    rewritten = [[n] for n in used if live[n] < shapes[n][0] and n not in small]

    moves, tasks = [], []
    for numbers in [*rewritten, *([small] if small else [])]:
        own = np.concatenate([members[n] for n in numbers])
        _, firsts, twice, _ = np.unique_all(codes[own] << 40 | entries["row"][own])
        kept = entries[own[firsts]]
        where = {"part": codes[own[firsts]], "row": kept["row"], "count": kept["count"]}
        rows = Selection(job.store, names, kept["width"][0], where, np.array([0, len(kept)]))[:]
        moves.append((own, twice, rows.sizes.sum()))
        tasks.append(Task("compact", _copy, rows, kept))
    job.runner.expect(sum(size for _, _, size in moves) / 4)
    for (own, twice, _), moved in zip(moves, job.runner.run("compact", tasks), strict=True):
        entries["part"][own], entries["row"][own] = moved["part"][twice], moved["row"][twice]


def _copy(selection: Selection, receipts: Receipts) -> Receipts:
    writer, pieces = new_part(selection.store), selection.pieces(FETCH_BYTES)
    for run in batches(pieces.sizes, FETCH_BYTES, len(pieces)):
        writer.append(np.concatenate(pieces[run].read()))
    moved = receipts.copy()
    moved["part"], moved["row"] = writer.path, np.cumsum(selection.count) - selection.count
    close_part(writer, moved)
    return moved
