"""How alike one person's points are, and how alike strangers'; and from that, who is who."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gmia_dist.mining.neighbours import EXACT, link, means_of, products_of
from gmia_dist.scoring.method import Floats, unit_rows
from gmia_dist.store.segments import Rows

PAIRS = 20_000  # of each kind, that are drawn
# What is assumed until pairs say otherwise, in shares of the way from strangers' cosine up to 1.
USUAL_SAME, USUAL_SPREADS = 0.6, (0.1, 0.15)
PRIOR_POINTS = 6  # that those assumptions count as
CENTRE_PRIOR = 4  # people at 0 that are averaged into the centre, so that few do not cancel out
FIRST_CUT = 0.5  # of the way from the lowest hundredth of all cosines up to 1
CAUTION = 30  # times the usual odds, at which a large pile is first joined: no join is undone
ROUNDS = 6  # of grouping and measuring, at most


class Likeness(NamedTuple):
    """Normal laws of the cosine of two points."""

    strangers: float
    strangers_spread: float
    same: float
    same_spread: float

    @classmethod
    def of(cls, points: Floats, people: Rows) -> Self:
        """Measured by medians, so that some wrong members do no harm."""
        rng, order = np.random.default_rng(0), np.argsort(people, kind="stable")
        sizes, own = np.bincount(people), people[order]
        one, other = rng.integers(len(points), size=(2, PAIRS))
        apart = products_of(points, order[one], order[other])[own[one] != own[other]]
        start, size = np.searchsorted(own, own[one]), sizes[own[one]]
        other = start + (one - start + rng.integers(1, np.maximum(size, 2))) % size
        together = products_of(points, order[one], order[other])[size > 1]

        strangers = float(np.median(apart)) if len(apart) else 0.0
        room = max(1 - strangers, 1e-4)
        others = len(points) - sizes.max()
        _, low = _law(apart, others, strangers, USUAL_SPREADS[0] * room)
        usual = strangers + USUAL_SAME * room, USUAL_SPREADS[1] * room
        same, high = _law(together, np.maximum(sizes - 1, 0).sum(), *usual)
        return cls(strangers, low, max(same, strangers + low), max(high, low))

    def evidence(self, cosines: ArrayLike, narrower: Floats | float = 1) -> NDArray[np.float64]:
        """The log-likelihood ratio of one person to two. It never falls as the cosine rises."""
        cosines = np.maximum(cosines, self.strangers)
        apart = (cosines - self.strangers) / (self.strangers_spread * narrower)
        together = (cosines - self.same) / self.same_spread
        return (apart**2 - together**2) / 2 + np.log(self.strangers_spread / self.same_spread)

    def threshold(self, odds: float) -> float:
        """The cosine whose evidence makes up for these odds against one person."""
        cosines = np.linspace(self.strangers + self.strangers_spread, self.same, 200)
        return float(np.interp(np.log(odds), self.evidence(cosines), cosines))


def _law(values: Floats, count: int, mean: float, spread: float) -> tuple[float, float]:
    """The centre and spread of values from so many points, drawn towards the assumed ones."""
    if not len(values):
        return mean, spread
    trust, (low, middle, high) = (
        count / (count + PRIOR_POINTS),
        np.quantile(values, [0.16, 0.5, 0.84]),
    )
    variance = trust * ((high - low) / 2) ** 2 + (1 - trust) * spread**2
    return float(trust * middle + (1 - trust) * mean), float(np.sqrt(variance))


def centre_of(points: Floats, people: Rows) -> Floats:
    """What people have in common. Each counts once, however often they were recorded."""
    means = means_of(points, people)
    return means.sum(axis=0) / np.float32(len(means) + CENTRE_PRIOR)


def recentre(points: Floats, centre: Floats) -> Floats:
    """Overwrite unit points by their directions from a centre."""
    points -= centre
    points /= np.maximum(np.sqrt(np.vecdot(points, points)), 1e-12)[:, None]
    return points


def sort_people(points: Floats, crowd: float = 1) -> Rows:
    """A number for the person of each unit point. The points may be overwritten.

    Groups are joined while one person is likelier than two, by a likeness that is measured on the
    groups themselves. Strangers' usual cosine is known to be under `crowd`.
    """
    chosen = np.sort(np.random.default_rng(0).permutation(len(points))[:EXACT])
    sample = points[chosen]
    lowest = min(float(np.quantile(sample[::4] @ sample.T, 0.01)), crowd - 0.3 * (crowd < 1))
    people = link(sample, lowest + FIRST_CUT * (1 - lowest) - 1e-4)
    if not people.any() or Likeness.of(sample, people).strangers > crowd:
        return np.zeros(len(points), np.int64)
    for _ in range(ROUNDS):
        centred = unit_rows(sample - (centre := centre_of(sample, people)))
        likeness, before = Likeness.of(centred, people), people
        people = link(centred, likeness.threshold(_odds(people)))
        if Likeness.of(sample, people).strangers > crowd:  # it has begun to split by session
            people = before
        if people.max() in (0, before.max()):
            break
    if len(points) == len(sample):
        return people

    points, people = recentre(points, centre), np.arange(len(points))
    threshold, last = likeness.threshold(CAUTION * len(points)), np.inf
    while threshold < last - likeness.strangers_spread / 4:
        people, last = link(points, threshold, people), threshold
        threshold = Likeness.of(points, people).threshold(_odds(people))
    return people


def _odds(people: Rows) -> float:
    """Against two groups being one person: long among many groups, and where few have a match."""
    sizes = np.bincount(people)
    matched = (sizes[sizes > 1].sum() + PRIOR_POINTS) / (len(people) + PRIOR_POINTS)
    return float(len(sizes) / sizes.mean() / matched)
