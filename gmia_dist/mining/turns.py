"""Who speaks in each run: all the runs of one voice are judged together."""

from itertools import pairwise

import numpy as np

from gmia_dist.gallery.loaded import Loaded
from gmia_dist.mining.neighbours import members_of
from gmia_dist.mining.people import sort_people
from gmia_dist.mining.points import directions
from gmia_dist.mining.runs import Span, judge
from gmia_dist.scoring.method import Recording
from gmia_dist.store.index import hashes

OUTLIER = 3  # nats above its voice's median score, from which a run may hold a second person


def turns(gallery: Loaded, runs: list[Span], rate: float) -> list[Span]:
    """The runs, with their last decisions and edges. A stranger's gets a name at this rate."""
    if not runs:
        return []
    groups = [[Recording(run.segments)] for run in runs]
    voices = sort_people(directions(gallery.front_end.backend(), groups, gallery.scorer.model))
    # Two people who are taken for one voice still differ in whom they are like, and how much.
    likest = [run.decision.candidates[0].label for run in runs]
    kinds = hashes(voices.tolist(), likest, [bool(run.decision.label) for run in runs])
    pools = [[runs[number] for number in pool] for pool in members_of(kinds.view(np.int64))]
    for pool, decision in zip(pools, judge(gallery, [*map(_typical, pools)], rate), strict=True):
        for run in pool:
            run.decision = decision
    for one, other in pairwise(runs):
        if not other.decision.label:
            one.last = one.sure[1] if one.decision.label else one.last
        elif not one.decision.label:
            other.first = other.sure[0]
    return [run for run in runs if run.first < run.last]


def _typical(pool: list[Span]) -> list[Span]:
    """Less its outliers. A run that took in an enrolled neighbour could name a whole stranger."""
    scores = np.array([run.decision.candidates[0].score for run in pool])
    return [pool[at] for at in np.flatnonzero(scores <= np.sort(scores)[len(pool) // 2] + OUTLIER)]
