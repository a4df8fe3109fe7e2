"""Cross-validation among enrolment recordings. No held-out recording informs its own round."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmia_dist.scoring.method import Method
from gmia_dist.stages import background
from gmia_dist.stages.background import Learned
from gmia_dist.stages.groups import Groups, taking_turns
from gmia_dist.stages.job import Job
from gmia_dist.stages.matching import Enrolled, Matched, match_all, match_left_out, put_scores
from gmia_dist.stages.signatures import signatures
from gmia_dist.store.index import Index
from gmia_dist.store.segments import Rows, ranks

FOLD_BYTES = 4 << 20  # of the segments of one label or one probe that a fold reads
# Where so many labels have several sessions, or half, and a tenth of all, only they are probed.
SESSIONED_LABELS, SESSIONED_SHARE = 5, 0.1
SHARED_SESSIONS = "probes may share a room, microphone or camera with their enrolment"

Rounds = tuple[NDArray[Any], list[Matched], str]  # the gallery's labels, scores, and a description


def cross_validate(job: Job, method: Method, index: Index, protocol: str) -> str:
    """Score held-out recordings under a protocol, and return the path of the scores."""
    rows = background.informing_rows(job, index)
    # Under a trial list, enrolment recordings are listed ones, and may teach us nothing.
    listed = index.recordings.trials is not None
    pool = rows[index["label"][rows] != ""] if listed else index.usable("enroll")
    labels, text = Groups.by(index, pool, "label"), "none"
    if len(labels) < 2 or labels.sizes.max() < 2:
        protocol, text = "none", "none: a test needs two labels, one of them with two recordings"
    elif (
        background.borrows(job, method)
        and np.isin(index["digest"][pool], background.learn(job, method, index, rows).seen).any()
    ):
        protocol, text = "none", "none: the borrowed model was learned from these recordings"
    if protocol == "none":
        return put_scores(job, [], labels.names[:0], protocol=protocol, method=text, llr=False)
    rounds = {"folds": _folds, "alternate": _alternate, "leave-one-out": _leave_one_out}[protocol]
    names, matched, text = rounds(job, method, labels, rows)
    return put_scores(job, matched, names, protocol=protocol, method=text, llr=False)


def _enrolled(job: Job, method: Method, model: Learned, labels: Groups, cap: int = 0) -> Enrolled:
    return Enrolled.of(method, model, signatures(job, method, model, labels, cap))


def _folds(job: Job, method: Method, everyone: Groups, informing: Rows) -> Rounds:
    index, limits, chosen = everyone.index, job.settings.validation, everyone.shuffled()
    chosen = chosen[np.argsort(chosen.sizes < 2, kind="stable")[: limits.max_labels]]
    chosen = chosen[np.argsort(chosen.names)]
    whole = chosen.members
    several = [len(set(index["session"][members]) - {""}) > 1 for members in whole]
    apart = sum(several) >= max(min(SESSIONED_LABELS, len(whole) / 2), SESSIONED_SHARE * len(whole))
    folds = [_fold_of(index, m, n, limits.folds, apart or several[n]) for n, m in enumerate(whole)]
    fold_of = np.full(len(index["id"]), -1)
    fold_of[chosen.rows] = np.concatenate(folds)
    members = [taking_turns(m, fold_of[m])[: limits.max_recordings] for m in whole]
    labels = Groups.of(index, chosen.names, members)

    matched = []
    for fold in np.setdiff1d(fold_of[labels.rows], [-1]):
        rest = background.without(index, informing, np.flatnonzero(fold_of == fold))
        model, held = background.learn(job, method, index, rest), fold_of[labels.rows] == fold
        gallery = _enrolled(job, method, model, labels.where(~held), FOLD_BYTES)
        matched.append(match_all(job, gallery, Groups.each(index, labels.rows[held]), FOLD_BYTES))

    text = f"{len(matched)}-fold cross-validation: recordings took turns as probes; " + (
        "sessions kept apart: no probe's own session was enrolled"
        if apart
        else f"{SHARED_SESSIONS}, which flatters the result"
    )
    if unprobed := sum(bool((fold_of[m] < 0).all()) for m in members):
        only = "session" if apart else "recording"
        text += f"; {unprobed:,} of {len(labels):,} labels were not tested, as each has one {only}"
    if len(labels.rows) < len(everyone.rows):
        text += f"; to save time, it used {len(labels.rows):,} of {len(everyone.rows):,} recordings"
    if len(labels) < len(everyone):
        text += f", from {len(labels):,} of the {len(everyone):,} labels"
    return labels.names, matched, text


def _fold_of(index: Index, members: Rows, turn: int, folds: int, apart: bool) -> Rows:
    """The fold in which each of a label's recordings is held out, or -1 for never.

    A session goes as one if sessions are kept `apart`, and identical recordings always do.
    """
    units: dict[int, object] = {}
    digests = index["digest"][members].tolist()
    for digest, session in zip(digests, index["session"][members], strict=True):
        units.setdefault(digest, session if apart else digest)
    numbers = {unit: n for n, unit in enumerate(dict.fromkeys(units.values()))}
    if len(numbers) < 2:
        return np.full(len(members), -1)
    return (np.array([numbers[units[digest]] for digest in digests]) + turn) % folds


def _alternate(job: Job, method: Method, labels: Groups, informing: Rows) -> Rounds:
    """The paper's: every other recording enrols, and the rest of a label's form one probe."""
    index, ordered = labels.index, [np.sort(members) for members in labels.members]
    tested = labels.names[labels.sizes > 1] + ":test"
    probes = Groups.of(index, tested, [members[1::2] for members in ordered if len(members) > 1])
    model = background.learn(job, method, index, np.setdiff1d(informing, probes.rows))
    gallery = _enrolled(job, method, model, labels.where(~np.isin(labels.rows, probes.rows)))
    text = f"every second recording of a label went into its one probe; {SHARED_SESSIONS}"
    return labels.names, [match_all(job, gallery, probes)], text


def _leave_one_out(job: Job, method: Method, labels: Groups, informing: Rows) -> Rounds:
    """Round r holds out the r-th recording of every label, and all from the background model.

    A held-out recording meets its own label's signature without it, and the others' in full.
    """
    index, matched = labels.index, []
    turns = np.where(np.repeat(labels.sizes, labels.sizes) > 1, ranks(labels.sizes), -1)
    for turn in range(labels.sizes.max()):
        probes = Groups.each(index, labels.rows[turns == turn])
        model = background.learn(job, method, index, np.setdiff1d(informing, probes.rows))
        both = [_enrolled(job, method, model, g) for g in (labels, labels.where(turns != turn))]
        own = np.flatnonzero(labels.sizes > max(1, turn))
        matched.append(match_left_out(job, both[0], both[1], probes, own))
    text = f"leave-one-out: each recording was a probe once; {SHARED_SESSIONS}"
    if copies := sum(len(m) - len(set(index["digest"][m])) for m in labels.members):
        text += f"; {copies} recordings are copies of others, which flatters the result"
    return labels.names, matched, text
