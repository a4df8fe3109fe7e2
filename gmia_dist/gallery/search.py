"""The best labels for each probe, found a block at a time, with no probes-by-labels matrix."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.scoring.method import Floats
from gmia_dist.solvers.blocks import cut, own_threads
from gmia_dist.store.gallery import Scorer, Tile

BLOCK_PROBES = 512
BLOCK_SCORES = 1 << 18  # which stay in the processor's cache while they are normalised


class Top(NamedTuple):
    """For each probe its best labels, the best first."""

    position: NDArray[np.int64]  # (probes, k), in the gallery
    label: NDArray[Any]  # (probes, k)
    score: Floats  # (probes, k), as `Method.score` gives them
    norms: Floats  # (probes, k, K)


def search(
    scorer: Scorer, probes: Floats, tiles: Iterable[Tile], labels: NDArray[Any], top: int
) -> Top:
    """The `top` of `labels`, whose templates the tiles hold."""
    shape = len(probes), min(top, len(labels))
    scores, positions = np.full(shape, -np.inf, np.float32), np.zeros(shape, np.int64)

    def meet(tile: Tile, first: int, run: slice) -> None:
        best, at = scores[run], positions[run]
        for span in cut(len(tile[0]), BLOCK_SCORES // len(best)):
            block = scorer.method.score(probes[run], tile[0][span], tile[1][span], scorer.model)
            # Once many labels have been met, few probes find a better one in a block.
            if len(rows := np.flatnonzero(block.max(axis=1) > best.min(axis=1))):
                joined = np.hstack([best[rows], block[rows]])
                kept = np.argpartition(joined, -shape[1], axis=1)[:, -shape[1] :]
                earlier = np.take_along_axis(at[rows], np.minimum(kept, shape[1] - 1), axis=1)
                at[rows] = np.where(kept < shape[1], earlier, first + span.start + kept - shape[1])
                best[rows] = np.take_along_axis(joined, kept, axis=1)

    with ExitStack() as stack:
        runs, norms, each = cut(len(probes), BLOCK_PROBES), [], map
        if len(runs) > 1:
            threads = stack.enter_context(own_threads())
            each = stack.enter_context(ThreadPoolExecutor(threads)).map  # type: ignore[assignment]
        first = 0
        for tile in tiles:
            list(each(partial(meet, tile, first), runs))
            norms.append(tile[1].copy())  # a view would keep its signatures
            first += len(tile[0])
    order = np.lexsort((positions, -scores), axis=1)
    found, ranked = np.take_along_axis(positions, order, 1), np.take_along_axis(scores, order, 1)
    return Top(found, labels[found], ranked, np.concatenate(norms)[found])
