"""Probes against a gallery, as blocks of scores, and the table that lists them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.cluster.tasks import Task
from gmia_dist.scoring.method import Method, Model, Templates
from gmia_dist.stages.background import Learned
from gmia_dist.stages.groups import Groups, key_of, task_runs
from gmia_dist.stages.job import Job
from gmia_dist.stages.signatures import Part
from gmia_dist.store.gallery import PROBE_BYTES, Scorer, StoredGallery
from gmia_dist.store.segments import Rows, Selection
from gmia_dist.store.store import Store, fingerprint

SCORES_IN_A_TASK = 16 << 20
PROBES_IN_A_TASK = 4000
LISTED_PROBES_IN_A_TASK = 1000  # each is scored against every label that its batch meets


class Enrolled(NamedTuple):
    """A gallery that a graph can use."""

    key: str
    task: Task  # which gives its `Scorer`
    labels: int

    @classmethod
    def of(cls, method: Method, model: Learned, parts: Sequence[Part]) -> "Enrolled":
        task = Task("gallery", _scorer, method, model.task, *(part.task for part in parts))
        key = fingerprint([part.key for part in parts])
        return cls(key, task, sum(len(part.names) for part in parts))

    @classmethod
    def stored(cls, gallery: StoredGallery) -> "Enrolled":
        return cls(gallery.path, Task("gallery", gallery.scorer), gallery.attributes["labels"])


class Matched(NamedTuple):
    probes: Groups
    blocks: list[tuple[str, int]]  # the path of each, and how many probes it holds


class Listed(NamedTuple):
    """The pairs of a trial list, as positions among the probes and in the gallery."""

    probe: Rows
    label: Rows
    target: NDArray[np.int8]
    id: NDArray[Any]


def match_all(job: Job, gallery: Enrolled, probes: Groups, cap: int = PROBE_BYTES) -> Matched:
    return _match(job, [gallery], probes, cap, _batch(gallery), _score_all, lambda run: ())


def match_listed(job: Job, gallery: Enrolled, probes: Groups, pairs: Listed) -> Matched:
    order = np.argsort(pairs.probe, kind="stable")
    probe, label = pairs.probe[order], pairs.label[order]

    def within(run: slice) -> tuple[Rows, Rows]:
        rows = slice(*np.searchsorted(probe, [run.start, run.stop]))
        return probe[rows] - run.start, label[rows]

    meetings = len(probe) // max(1, len(probes)) + 1
    most = min(LISTED_PROBES_IN_A_TASK, int((SCORES_IN_A_TASK / meetings) ** 0.5))
    return _match(job, [gallery], probes, PROBE_BYTES, most, _score_listed, within)


def match_left_out(
    job: Job, full: Enrolled, reduced: Enrolled, probes: Groups, own: Rows
) -> Matched:
    """Each probe meets its `own` label's signature in `reduced`, and all others in `full`."""
    both = [full, reduced]
    return _match(
        job, both, probes, PROBE_BYTES, _batch(full), _score_left_out, lambda r: (own[r],)
    )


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
        **({f"trial_{name}": values for name, values in pairs._asdict().items()} if pairs else {}),
    }
    path = f"scores/{fingerprint(blocks, columns, attributes)}"
    job.wait("score")
    if not job.store.is_whole(path):
        trials = len(pairs.probe) if pairs else len(columns["probe"]) * len(labels)
        attributes |= {"listed": pairs is not None, "needs": [block for block, _ in blocks]}
        job.store.put(path, columns, blocks=blocks, pairs=trials, **attributes)
    return path


def _batch(gallery: Enrolled) -> int:
    return min(PROBES_IN_A_TASK, SCORES_IN_A_TASK // gallery.labels)


def _match(
    job: Job,
    galleries: list[Enrolled],
    probes: Groups,
    cap: int,
    most: int,
    function: Callable[..., None],
    arguments: Callable[[slice], tuple[Rows, ...]],
) -> Matched:
    selection, blocks = probes.select().capped(cap), []
    job.runner.expect(selection.sizes.sum() + 8 * len(probes) * galleries[0].labels)
    for run in task_runs(selection, most):
        own, extra = selection[run], arguments(run)
        path = f"blocks/{fingerprint([each.key for each in galleries], key_of(own), extra)}"
        job.make("score", path, function, *(each.task for each in galleries), own, *extra)
        blocks.append((path, len(own)))
    return Matched(probes, blocks)


def _scorer(method: Method, model: Model, *templates: Templates) -> Scorer:
    return Scorer(method, model, templates)


def _score_all(store: Store, path: str, gallery: Scorer, probes: Selection) -> None:
    rows = gallery.method.probes(probes.groups(), gallery.model)
    store.put_array(path, gallery.reported(gallery.raw_scores(rows), rows))


def _score_listed(
    store: Store, path: str, gallery: Scorer, probes: Selection, probe: Rows, label: Rows
) -> None:
    needed, column = np.unique(label, return_inverse=True)
    rows = gallery.method.probes(probes.groups(), gallery.model)
    scores = gallery.reported(gallery.raw_scores(rows, needed), rows)
    store.put_array(path, scores[probe, column][None])


def _score_left_out(
    store: Store, path: str, gallery: Scorer, reduced: Scorer, probes: Selection, own: Rows
) -> None:
    rows, each = gallery.method.probes(probes.groups(), gallery.model), np.arange(len(own))
    scores = gallery.raw_scores(rows)
    scores[each, own] = reduced.raw_scores(rows, own)[each, each]
    store.put_array(path, scores)
