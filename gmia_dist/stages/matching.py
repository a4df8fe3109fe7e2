"""Probes against a gallery on the cluster, as blocks of scores, and the table that lists them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.stages import tasks
from gmia_dist.stages.groups import Groups, task_runs
from gmia_dist.stages.job import Job
from gmia_dist.store.gallery import PROBE_BYTES, Gallery
from gmia_dist.store.spectra import Rows
from gmia_dist.store.store import fingerprint

SCORES_IN_A_TASK = 16 << 20
PROBES_IN_A_TASK = 4000
LISTED_PROBES_IN_A_TASK = 1000  # each is scored against every label that its batch meets


class Matched(NamedTuple):
    probes: Groups
    blocks: list[tuple[str, int]]  # the path of each, and how many probes it holds


class Listed(NamedTuple):
    """The pairs of a trial list, as positions among the probes and in the gallery."""

    probe: Rows
    label: Rows
    target: NDArray[np.int8]


def match_all(
    job: Job, gallery: Gallery, labels: int, probes: Groups, cap: int = PROBE_BYTES
) -> Matched:
    return _match(job, [gallery], probes, cap, _batch(labels), tasks.score_all, lambda run: ())


def match_listed(job: Job, gallery: Gallery, probes: Groups, pairs: Listed) -> Matched:
    order = np.argsort(pairs.probe, kind="stable")
    probe, label = pairs.probe[order], pairs.label[order]

    def within(run: slice) -> tuple[Rows, Rows]:
        rows = slice(*np.searchsorted(probe, [run.start, run.stop]))
        return probe[rows] - run.start, label[rows]

    meetings = len(probe) // max(1, len(probes)) + 1
    most = min(LISTED_PROBES_IN_A_TASK, int((SCORES_IN_A_TASK / meetings) ** 0.5))
    return _match(job, [gallery], probes, PROBE_BYTES, most, tasks.score_listed, within)


def match_left_out(
    job: Job, full: Gallery, reduced: Gallery, labels: int, probes: Groups, own: Rows
) -> Matched:
    """Each probe meets its `own` label's signature in `reduced`, and all others in `full`."""
    galleries, task = [full, reduced], tasks.score_left_out
    return _match(job, galleries, probes, PROBE_BYTES, _batch(labels), task, lambda r: (own[r],))


def put_scores(
    job: Job,
    matched: Sequence[Matched],
    labels: NDArray[Any],
    speakers: NDArray[Any] | None = None,
    pairs: Listed | None = None,
    **attributes: Any,
) -> str:
    """Wait for the blocks, and write the table that says which pairs they hold."""
    blocks = [block for each in matched for block in each.blocks]
    nothing = np.empty(0, object)
    columns = {
        "probe": np.concatenate([nothing, *(each.probes.names for each in matched)]),
        "truth": np.concatenate([nothing, *(each.probes.labels for each in matched)]),
        "label": labels,
        "speaker": labels if speakers is None else speakers,
        **{f"trial_{name}": getattr(pairs, name, nothing) for name in Listed._fields},
    }
    path = f"scores/{fingerprint(blocks, columns, attributes)}"
    needs = [block for block, _ in blocks]
    if needs:
        job.wait("score", *needs)
    if not job.store.has(path):
        trials = len(pairs.probe) if pairs else len(columns["probe"]) * len(labels)
        listed = pairs is not None
        job.store.put(
            path, columns, blocks=blocks, listed=listed, pairs=trials, needs=needs, **attributes
        )
    return path


def _batch(labels: int) -> int:
    return min(PROBES_IN_A_TASK, SCORES_IN_A_TASK // labels)


def _match(
    job: Job,
    galleries: list[Gallery],
    probes: Groups,
    cap: int,
    most: int,
    task: Callable[..., None],
    arguments: Callable[[slice], tuple[Rows, ...]],
) -> Matched:
    after = [path for each in galleries for path in (each.model_path, *each.templates)]
    selection, blocks = probes.select().capped(cap), []
    for run in task_runs(selection, most):
        extra = arguments(run)
        path = f"blocks/{fingerprint(after, probes[run].key(), cap, extra)}"
        job.make("score", path, task, *galleries, selection[run], *extra, after=after)
        blocks.append((path, run.stop - run.start))
    return Matched(probes, blocks)
