"""Trials of people whom a background model has never met, which is what strangers are."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.scoring import conditions
from gmia_dist.scoring.backend import Backend
from gmia_dist.scoring.evidence import Expected
from gmia_dist.scoring.method import Background, Floats, Group, Model, Recording

SHORT, SINGLE, JOINED = range(3)  # a probe is part of a recording, one, or several
FOLDS = 3
RECORDINGS = 6  # of each person that are tried alone
COPIES = 3  # of those, whose copies are tried too
HELD = 2  # of those, which are kept out of the person's own label, and tried in part too


class Trials(NamedTuple):
    """Some probes against some labels."""

    scores: Floats  # NaN where a probe is part of the label
    label_owners: NDArray[np.uint64]
    norms: Floats  # the labels' conditions
    owners: NDArray[np.uint64]  # of the probes
    probes: Floats  # their conditions
    kinds: NDArray[np.intp]  # SHORT, SINGLE or JOINED
    copied: NDArray[np.bool_]
    apart: NDArray[np.bool_]  # whether a probe is known to be from another session than its label
    strangers: NDArray[np.bool_]  # whether the model has never met a probe's owner
    expected: Expected = Expected()


def hold_out(method: Backend, people: Background, fold: int) -> Trials:
    """Learn a model without every third person, and try those against everybody."""
    out = np.arange(len(people.groups)) % FOLDS == fold
    rest, held = _chosen(people, ~out), _chosen(people, out)
    if method.wants_mean:
        segments = np.concatenate([each.segments for group in rest.groups for each in group])
        rest = rest._replace(mean=segments.mean(axis=0))
    return try_out(method, method.learn(rest), held, rest)


def try_out(
    method: Backend, model: Model, tried: Background, enrolled: Background | None
) -> Trials:
    """Score the `tried` people against the `enrolled`, and against part of their own recordings."""
    labels = dict(zip(enrolled.owners.tolist(), enrolled.groups, strict=True)) if enrolled else {}
    probes: list[tuple[int, int, Group]] = []
    for owner, group in zip(tried.owners.tolist(), tried.groups, strict=True):
        group = method.front_end.own(group)
        ids = _ordered(group)
        held = ids[: min(HELD, len(ids) // 2)]
        if group and owner not in labels:
            sessions = {each.session for each in group if each.id in held}
            others = [each for each in group if each.session not in sessions]
            labels[owner] = others or [each for each in group if each.id not in held]
        probes += [(owner, kind, probe) for kind, probe in _probes(group, ids)]

    signatures, norms, _ = method.enroll(list(labels.values()), model)
    rows = method.probes([[each._replace(copy="") for each in own] for *_, own in probes], model)
    scores, places = method.score(rows, signatures, norms, model), list(labels)
    apart = np.zeros(len(probes), dtype=bool)
    for row, (owner, _, probe) in enumerate(probes):
        if {each.id for each in probe} & {each.id for each in labels[owner]}:
            scores[row, places.index(owner)] = np.nan
        apart[row] = all(each.session not in ("", probe[0].session) for each in labels[owner])
    owners, kinds = np.array([probe[:2] for probe in probes], np.uint64).T
    label_owners, norms = np.array(places, np.uint64), norms[:, : conditions.OF_LABELS]
    met = np.isin(owners, label_owners[norms[:, conditions.KNOWN] > 0])
    rows = rows[:, : conditions.OF_PROBES].copy()
    copied = np.array([bool(probe[0].copy) for *_, probe in probes])
    return Trials(
        scores,
        label_owners,
        norms,
        owners,
        rows,
        kinds.astype(np.intp),
        copied,
        apart,
        ~met,
        method.front_end.expected(model),
    )


def _chosen(people: Background, chosen: NDArray[np.bool_]) -> Background:
    groups = [people.groups[at] for at in np.flatnonzero(chosen).tolist()]
    return people._replace(groups=groups, owners=people.owners[chosen])


def _ordered(group: Group) -> list[int]:
    """The ids of the recordings: first those of the first one's session, and those with copies."""
    copied = {each.id for each in group if each.copy}
    order = sorted(group, key=lambda r: (r.session != group[0].session, r.id not in copied))
    return list(dict.fromkeys(each.id for each in order))


def _probes(group: Group, ids: list[int]) -> list[tuple[int, Group]]:
    probes: list[tuple[int, Group]] = []
    channels: dict[str, list[Recording]] = {}
    for each in group:
        place, segments = ids.index(each.id), each.segments
        if place < (COPIES if each.copy else RECORDINGS):
            probes.append((SINGLE, [each]))
        if place < HELD and len(segments) > 3:
            probes.append((SHORT, [each._replace(segments=segments[: len(segments) // 3])]))
        if place < 2 * RECORDINGS:
            channels.setdefault(each.copy, []).append(each)
    return probes + [(JOINED, several) for several in channels.values() if len(several) > 1]
