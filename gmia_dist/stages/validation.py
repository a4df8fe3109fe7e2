"""Cross-validation among enrolment recordings. No held-out recording informs its own round."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmia_dist.frontends.base import Method
from gmia_dist.scoring.calibration import MIN_LABELS
from gmia_dist.stages import background
from gmia_dist.stages.groups import Groups, taking_turns
from gmia_dist.stages.job import Job
from gmia_dist.stages.matching import Matched, match_all, match_left_out, put_scores
from gmia_dist.stages.signing import sign
from gmia_dist.store.spectra import Index, Rows

FOLD_BYTES = 4 << 20  # of the segments of one label or one probe that a fold reads
SESSIONED_SHARE = 0.1  # of labels with several sessions, from which on only they are probed


def cross_validate(job: Job, method: Method, index: Index, protocol: str) -> str:
    """Score held-out recordings under a protocol, and return the path of the scores."""
    rows = background.informing_rows(job, index)
    # Under a trial list, enrolment recordings are listed ones, and may teach us nothing.
    pool = index.usable("enroll") if index.trials is None else rows[index["label"][rows] != ""]
    labels = Groups.by(index, pool, index["label"][pool])
    text = "none"
    if len(labels) < 2 or max(map(len, labels.members)) < 2:
        protocol, text = "none", "none: it takes two labels, and one with two recordings"
    elif len(background.seen_by_lender(job, method, index, pool)):
        protocol, text = "none", "none: the borrowed model was learned from these recordings"
    if protocol == "none":
        return put_scores(job, [], labels.names, protocol=protocol, method=text, llr=False)
    rounds = {"folds": _folds, "alternate": _alternate, "leave-one-out": _leave_one_out}[protocol]
    names, matched, text = rounds(job, method, labels, rows)
    return put_scores(job, matched, names, protocol=protocol, method=text, llr=False)


Rounds = tuple[NDArray[Any], list[Matched], str]  # the gallery's labels, scores, and a description


def _folds(job: Job, method: Method, everyone: Groups, informing: Rows) -> Rounds:
    index, limits = everyone.index, job.settings.validation
    by_hash = np.argsort([index["digest"][members[0]][::-1] for members in everyone.members])
    single = np.array([len(everyone.members[n]) < 2 for n in by_hash])
    chosen = np.sort(by_hash[np.argsort(single, kind="stable")][: limits.max_labels])
    whole = [everyone.members[n] for n in chosen]
    sessions = [set(index["session"][members]) for members in whole]
    several = [len(known - {""}) > 1 for known in sessions]
    apart = sum(several) >= max(min(MIN_LABELS, len(whole) / 2), SESSIONED_SHARE * len(whole))
    folds = [_fold_of(index, m, n, limits.folds, apart or several[n]) for n, m in enumerate(whole)]
    fold_of = np.full(len(index["label"]), -1)
    fold_of[np.concatenate(whole)] = np.concatenate(folds)
    members = [taking_turns(m, fold_of[m])[: limits.max_recordings] for m in whole]
    labels = Groups(index, everyone.names[chosen], members)

    rounds = []
    for fold in np.setdiff1d(fold_of[labels.rows], [-1]):
        # Copies of a held-out recording under other labels or roles are held out with it.
        held = set(index["digest"][fold_of == fold])
        rest = informing[[digest not in held for digest in index["digest"][informing]]]
        rounds.append((fold, background.learn(job, method, index, rest)))
    matched = []
    for fold, model in rounds:
        enrolled = Groups(index, labels.names, [m[fold_of[m] != fold] for m in members])
        gallery = sign(job, method, model, enrolled, FOLD_BYTES)
        probes = Groups.each(index, labels.rows[fold_of[labels.rows] == fold])
        matched.append(match_all(job, gallery, len(labels), probes, FOLD_BYTES))

    text = f"{len(rounds)}-fold cross-validation, " + (
        "sessions kept apart" if apart else "perhaps within sessions, which flatters the result"
    )
    if unprobed := sum(bool((fold_of[m] < 0).all()) for m in members):
        text += f"; {unprobed:,} of {len(labels):,} labels had nothing to hold out"
    if len(labels.rows) < len(everyone.rows):
        text += f"; a sample of {len(labels):,} labels and {len(labels.rows):,} recordings"
    return labels.names, matched, text


def _fold_of(index: Index, members: Rows, turn: int, folds: int, apart: bool) -> Rows:
    """The fold in which each of a label's recordings is held out, or -1 for never.

    A session goes as one if sessions are kept `apart`, and identical recordings always do.
    """
    units: dict[str, str] = {}
    for digest, session in zip(index["digest"][members], index["session"][members], strict=True):
        units.setdefault(digest, f"session {session}" if apart else digest)
    numbers = {unit: n for n, unit in enumerate(dict.fromkeys(units.values()))}
    if len(numbers) < 2:
        return np.full(len(members), -1)
    return (
        np.array([numbers[units[digest]] for digest in index["digest"][members]]) + turn
    ) % folds


def _alternate(job: Job, method: Method, labels: Groups, informing: Rows) -> Rounds:
    """The paper's: every other recording enrols, and the rest of a label's form one probe."""
    index, ordered = labels.index, [np.sort(members) for members in labels.members]
    tested = [len(members) > 1 for members in ordered]
    probes = Groups(index, labels.names[tested] + ":test", [m[1::2] for m in ordered if len(m) > 1])
    model = background.learn(job, method, index, np.setdiff1d(informing, probes.rows))
    gallery = sign(job, method, model, Groups(index, labels.names, [m[::2] for m in ordered]))
    text = "alternate recordings, one probe for each label; sessions are not kept apart"
    return labels.names, [match_all(job, gallery, len(labels), probes)], text


def _leave_one_out(job: Job, method: Method, labels: Groups, informing: Rows) -> Rounds:
    """Round r holds out the r-th recording of every label, and all from the background model.

    A held-out recording meets its own label's signature without it, and the others' in full.
    """
    index, matched = labels.index, []
    for turn, own in enumerate(_turns(labels.members)):
        probes = Groups.each(index, np.array([labels.members[n][turn] for n in own]))
        model = background.learn(job, method, index, np.setdiff1d(informing, probes.rows))
        rest = [np.delete(m, turn) if len(m) > max(1, turn) else m for m in labels.members]
        full = sign(job, method, model, labels)
        reduced = sign(job, method, model, Groups(index, labels.names, rest))
        matched.append(match_left_out(job, full, reduced, len(labels), probes, own))
    text = "leave-one-out; sessions are not kept apart"
    if twins := sum(len(m) - len(set(index["digest"][m])) for m in labels.members):
        text += f", and {twins} recordings are copies of others, which flatters the result"
    return labels.names, matched, text


def _turns(members: Sequence[Rows]) -> Iterator[Rows]:
    """For each round, the labels that have a recording to hold out."""
    sizes = np.array(list(map(len, members)))
    return (np.flatnonzero(sizes > max(1, turn)) for turn in range(sizes.max()))
