"""Which labels the points speak against: wrong ones, and those of two people or of half of one."""

from typing import NamedTuple

import numpy as np

from gmia_dist.mining.neighbours import Links, link, means_of, members_of, nearest
from gmia_dist.mining.people import Likeness
from gmia_dist.scoring.method import Floats, unit_rows
from gmia_dist.store.segments import Rows

WRONG = 0.03  # the odds that a recording's label is wrong, before it is looked at
UNLISTED = 0.01  # that it is of somebody who has no label
POOR = 0.01  # that it is so short or so dim as to be only half as like its person
SPLIT = 0.01  # that a label's person has a second label


class Judged(NamedTuple):
    """Doubts are log odds that a label is wrong. Those above 0 are findings."""

    doubt: Floats  # of each point
    owner: Rows  # the label that each point is likeliest to belong to instead, or -1
    part: Rows  # a number for each point, the same for those of one person within a label
    core: Rows  # of each label: the part that it stands for, or -1 if none is the largest
    twins: Links  # pairs of labels of one person, with their doubt


def held_out(rows: Floats) -> tuple[Floats, Floats]:
    """The GMIA signature of some unit rows, and each row's cosine with that of the others.

    With K = XX' + I and c = inv(K) 1, the signature is w = X'c. Without row i it is
    w - X' inv(K)[:, i] r, where r = c[i] / inv(K)[i, i] is that row's held-out residual.
    """
    if len(rows) <= rows.shape[1]:
        pulls = np.linalg.solve(rows @ rows.T + np.eye(len(rows), dtype=np.float32), rows)
    else:  # inv(K) X = X inv(X'X + I)
        pulls = np.linalg.solve(rows.T @ rows + np.eye(rows.shape[1], dtype=np.float32), rows.T).T
    signature = pulls.sum(axis=0)
    residuals = (1 - rows @ signature) / (1 - np.vecdot(rows, pulls))
    return unit_rows(signature), np.vecdot(rows, unit_rows(signature - pulls * residuals[:, None]))


def judge(points: Floats, labels: Rows, likeness: Likeness) -> Judged:
    """Judge each point against its own label without it, and against the closest other label.

    A label is first cut into parts that are plainly different people, so that wrong recordings
    neither vouch for each other nor tell against the right ones.
    """
    count, parts, first = labels.max() + 1, np.zeros(len(points), np.int64), 0
    apart = likeness.threshold(1)
    for members in members_of(labels):
        parts[members] = first + link(points[members], apart)
        first = parts[members].max() + 1
    sizes, label_of = np.bincount(parts), np.zeros(first, np.int64)
    label_of[parts] = labels

    # At the length of its part's mean, a signature's products estimate mean cosines of pairs.
    means, own = means_of(points, parts), np.ones(len(points), np.float32)
    for part, members in enumerate(members_of(parts)):
        if len(members) > 1:
            signature, cosines = held_out(points[members])
            others = (means[part] * len(members) - points[members]) / (len(members) - 1)
            own[members] = cosines * np.linalg.norm(others, axis=1)
            means[part] = signature * np.linalg.norm(means[part])

    largest = np.zeros(count, np.int64)
    np.maximum.at(largest, label_of, sizes)
    leading = sizes == largest[label_of]
    weak = np.flatnonzero((own < likeness.threshold(count / WRONG)) & leading[parts])
    order = np.argsort(~leading, stable=True)
    asked = np.concatenate([order, first + np.arange(len(weak))])
    owners = np.concatenate([label_of[order], labels[weak]])
    links = nearest(np.concatenate([means[order], points[weak]]), owners, leading.sum())
    links = Links(asked[links.first], asked[links.second], links.value)

    # Of equally large parts, a label stands for the one that no other label accounts for.
    claimed = _rivals(links, first + len(weak), likeness, count)[1][:first]
    core = np.lexsort((claimed, -sizes, label_of))
    core = core[np.searchsorted(label_of[core], np.arange(count))]
    is_core = np.isin(np.arange(first + len(weak)), core)
    links = links.where(is_core[links.second])
    rival, claim = _rivals(links, first + len(weak), likeness, count)

    asker = parts.copy()
    asker[weak] = np.where(is_core[parts[weak]], first + np.arange(len(weak)), parts[weak])
    strays = ~is_core[parts]
    own[strays] = np.vecdot(means[parts[strays]], means[core[labels[strays]]])
    claim = np.where(is_core[asker], -np.inf, claim[asker])
    half = (likeness.same - likeness.strangers) / 2
    poor = likeness._replace(
        same=likeness.same - half, same_spread=max(half / 2, likeness.same_spread)
    )
    support = np.logaddexp(likeness.evidence(own), poor.evidence(own) + np.log(POOR))
    doubt = np.logaddexp(claim + np.log(WRONG), np.log(UNLISTED)) - support
    owner = np.where(claim + np.log(WRONG) > np.log(UNLISTED), label_of[rival[asker]], -1)
    tied = strays & leading[parts] & (doubt > 0) & (owner < 0)
    core[labels[tied]] = -1

    links = links.where(is_core[links.first])
    pairs = np.sort([label_of[links.first], label_of[links.second]], axis=0)
    # Strangers' means differ less by chance than their points do, though not as little as noise.
    lengths = np.linalg.norm(means, axis=1)
    narrower = np.sqrt(lengths[links.first] * lengths[links.second])
    odds = likeness.evidence(links.value, narrower) + np.log(SPLIT / count)
    twins = Links(pairs[0], pairs[1], odds.astype(np.float32)).where(odds > 0).best(count)
    return Judged(doubt.astype(np.float32), owner, parts, core, twins)


def _rivals(links: Links, size: int, likeness: Likeness, labels: int) -> tuple[Rows, np.ndarray]:
    """For each asker its closest part of another label, and the evidence for that among so many."""
    best, rival, claim = links.best(), np.zeros(size, np.int64), np.full(size, -np.inf)
    rival[best.first], claim[best.first] = (
        best.second,
        likeness.evidence(best.value) - np.log(labels),
    )
    return rival, claim
