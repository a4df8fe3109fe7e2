"""The field's error measures, in two passes over blocks of trials.

The first pass collects the target scores. The second counts impostors against them, and its
counts add up across blocks, so the caller may spread both passes over a cluster.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Annotated, Any, NamedTuple, Protocol, TypeVar

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from gmia_dist.evaluation.roc import Counts, Roc, Scores, count_above, crossing, curve

Codes = NDArray[np.integer]
T = TypeVar("T", bound=tuple[Any, ...])

RANKS = 50  # of the cumulative match curve
RESAMPLES = 1000
GRID = 200  # thresholds at which the bootstrap counts errors
MAX_CLUSTERS = 1000  # more speakers than this are resampled in groups
CURVE_POINTS = 400
HISTOGRAM_BINS = 80
CONFUSIONS = 20


class Costs(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The operating points: that of minDCF, as in VoxCeleb, and that of the miss rate."""

    target_prior: Annotated[float, Meta(gt=0, lt=1)] = 0.01
    miss_cost: Annotated[float, Meta(gt=0)] = 1.0
    false_accept_cost: Annotated[float, Meta(gt=0)] = 1.0
    false_accept_rate: Annotated[float, Meta(gt=0, lt=1)] = 0.01


class Trials(NamedTuple):
    """Scored pairs whose truth is known."""

    scores: Scores
    targets: NDArray[np.bool_]
    speakers: Codes | None  # who is claimed
    probes: Codes | None  # only if each probe meets every label, and does so in this one block

    @classmethod
    def known(
        cls,
        scores: Scores,
        targets: NDArray[np.int8],
        probes: Codes | None,
        labels: Codes | None,
        speakers: Codes | None,
    ) -> "Trials":
        """The trials of a list of pairs, without those whose target is -1, for unknown."""
        known = slice(None) if (targets >= 0).all() else targets >= 0
        probes, labels, speakers = (
            None if codes is None else codes[known] for codes in (probes, labels, speakers)
        )
        complete = probes is not None and labels is not None and _is_complete(probes, labels)
        return cls(scores[known], targets[known] == 1, speakers, probes if complete else None)


class OpenSet(msgspec.Struct):
    """Identification among strangers, with a threshold that names `false_accept_rate` of them."""

    strangers: int  # probes whose own label is not enrolled
    threshold: float  # on a probe's best score
    identification_rate: float  # of the other probes: their own label is first, and passes


class Metrics(msgspec.Struct):
    """Error measures, as fractions. None where one does not apply."""

    targets: int
    impostors: int
    eer: float
    eer_interval: tuple[float, float] | None  # 95%, resampling speakers
    min_dcf: float
    costs: Costs
    cllr: float | None  # bits; only for scores that are log-likelihood ratios
    identification_rate: float | None
    rank_k: dict[int, float] | None
    best_rival_eer: float | None  # the paper's rule: each score less the best other label's
    false_accept_rate: float | None = None
    threshold: float | None = None  # at most that share of these impostor trials score higher
    miss_rate: float | None = None  # there
    open_set: OpenSet | None = None


class Curves(msgspec.Struct):
    """What the report draws."""

    miss: list[float]
    false_accept: list[float]
    cmc: list[float]
    edges: list[float]
    target_histogram: list[int]
    impostor_histogram: list[int]
    confusions: list[tuple[int, int, int]]  # true speaker, best-scoring speaker, probes


class Apply(Protocol):
    """Runs a function on every block of trials, and joins the results with `total`."""

    def __call__(self, function: Callable[[Trials], T]) -> T: ...


def total(results: Iterable[T]) -> T:
    """Add up the results of one pass, field by field."""
    return reduce(lambda a, b: type(a)(*(x + y for x, y in zip(a, b, strict=True))), results)


def measure(apply: Apply, costs: Costs, llr: bool) -> tuple[Metrics, Curves] | None:
    """All measures, or None without both target and impostor trials."""
    found = apply(_survey)
    targets, margins = np.concatenate(found.targets), np.concatenate(found.margins)
    if not len(targets) or not found.impostors:
        return None
    ranks = np.geomspace(1, len(targets), GRID).round().astype(int) - 1
    cuts = _Cuts(
        np.unique(targets),
        np.unique(margins),
        np.unique(np.sort(targets)[ranks]),
        np.linspace(min(found.extremes), max(found.extremes), HISTOGRAM_BINS + 1),
        min(max(found.speakers), MAX_CLUSTERS),
        llr,
    )
    tally = apply(partial(_tally, cuts))
    roc = curve(targets, tally.above, found.impostors)
    cmc = (tally.identified / tally.mated).tolist() if tally.mated else []
    prior, rate = costs.target_prior, costs.false_accept_rate
    passing = cuts.targets[tally.above[:, 0] <= rate * found.impostors]
    threshold = np.nextafter(passing[0], -np.inf) if len(passing) else max(found.extremes)
    metrics = Metrics(
        targets=len(targets),
        impostors=found.impostors,
        eer=roc.equal_error_rate(),
        eer_interval=_interval(tally.by_speaker, roc.equal_error_rate()),
        min_dcf=roc.min_cost(prior * costs.miss_cost, (1 - prior) * costs.false_accept_cost),
        costs=costs,
        cllr=(_bits(-targets) / len(targets) + tally.bits / found.impostors) / 2 if llr else None,
        identification_rate=cmc[0] if cmc else None,
        rank_k={k: cmc[k - 1] for k in (1, 2, 5, 10, 20)} if cmc else None,
        best_rival_eer=(
            curve(margins, tally.margins_above, found.impostors).equal_error_rate() if cmc else None
        ),
        false_accept_rate=rate,
        threshold=float(threshold),
        miss_rate=float(np.mean(targets <= threshold)),
        open_set=_open_set(found, tally.mated, rate),
    )
    confusions = sorted(tally.confusions.items(), key=lambda item: (-item[1], item[0]))
    return metrics, Curves(
        *_thinned(roc),
        cmc[: max(found.speakers)],
        cuts.edges.tolist(),
        _histogram(np.sort(targets), cuts.edges).tolist(),
        tally.histogram.tolist(),
        [(*pair, count) for pair, count in confusions[:CONFUSIONS]],
    )


class _Survey(NamedTuple):
    targets: list[Scores]
    margins: list[Scores]
    named: list[Scores]  # the target scores that are their probe's best
    strangers: list[Scores]  # the best score of each probe that has no target
    impostors: int
    extremes: list[float]
    speakers: list[int]


class _Cuts(NamedTuple):
    targets: Scores
    margins: Scores
    grid: Scores
    edges: Scores
    clusters: int
    llr: bool


class _Tally(NamedTuple):
    above: Counts
    by_speaker: Counts  # (speaker, impostor or target, cell of the grid)
    histogram: Counts
    bits: float
    margins_above: Counts
    identified: NDArray[np.float64]  # probes whose own label is within each rank
    mated: int
    confusions: Counter[tuple[int, int]]


def _is_complete(probes: Codes, labels: Codes) -> bool:
    """Whether each probe meets each of several labels exactly once."""
    met = [np.bincount(codes) > 0 for codes in (probes, labels)]
    if met[1].sum() < 2 or len(probes) != met[0].sum() * met[1].sum():
        return False
    seen = np.zeros((met[0].sum(), met[1].sum()), bool)
    seen[(met[0].cumsum() - 1)[probes], (met[1].cumsum() - 1)[labels]] = True
    return bool(seen.all())


def _survey(trials: Trials) -> _Survey:
    scores, targets, speakers, probes = trials
    if not len(scores):
        return _Survey([scores], [scores], [scores], [scores], 0, [], [0])
    margins = named = strangers = scores[:0]
    if probes is not None:
        margins = _margins(scores, probes)[targets]
        named, best = scores[targets][margins > 0], _best(scores, probes, int(probes.max()) + 1)
        best[probes[targets]] = -np.inf
        strangers = best[best > -np.inf]
    return _Survey(
        [scores[targets]],
        [margins],
        [named],
        [strangers],
        len(scores) - int(np.count_nonzero(targets)),
        [float(scores.min()), float(scores.max())],
        [0 if speakers is None else int(speakers.max()) + 1],
    )


def _open_set(found: _Survey, mated: int, rate: float) -> OpenSet | None:
    strangers = np.sort(np.concatenate(found.strangers))[::-1]
    if not len(strangers) or not mated:
        return None
    threshold = strangers[int(rate * len(strangers))]
    named = np.count_nonzero(np.concatenate(found.named) > threshold)
    return OpenSet(len(strangers), float(threshold), int(named) / mated)


def _tally(cuts: _Cuts, trials: Trials) -> _Tally:
    scores, targets, speakers, probes = trials
    impostors = np.sort(scores[~targets])
    cells = 2 * len(cuts.grid) + 1
    by_speaker = np.zeros(0, np.int64)
    if speakers is not None:
        # Cells alternate between the scores that lie between two thresholds and those on one.
        edges = np.stack([cuts.grid, np.nextafter(cuts.grid, np.inf)], axis=1).ravel()
        cell = (speakers % cuts.clusters * 2 + targets).astype(np.int32) * cells
        high = np.flatnonzero(scores >= edges[0])
        cell[high] += np.searchsorted(edges, scores[high], side="right")
        by_speaker = np.bincount(cell, minlength=cuts.clusters * 2 * cells)
    common = (
        count_above(impostors, cuts.targets),
        by_speaker.reshape(-1, 2, cells),
        _histogram(impostors, cuts.edges),
        _bits(impostors) if cuts.llr else 0.0,
    )
    if probes is None or speakers is None or not len(scores):
        return _Tally(*common, np.zeros((1, 2), np.int64), np.zeros(RANKS), 0, Counter())
    margins_above = count_above(_margins(scores, probes)[~targets], cuts.margins)
    return _Tally(*common, margins_above, *_identification(scores, targets, speakers, probes))


def _best(scores: Scores, probes: Codes, size: int) -> Scores:
    best = np.full(size, -np.inf, scores.dtype)
    np.maximum.at(best, probes, scores)
    return best


def _margins(scores: Scores, probes: Codes) -> Scores:
    """Each score less the best that its probe has with any other label (section 6.2.3)."""
    size = int(probes.max()) + 1
    margins = scores - _best(scores, probes, size)[probes]
    leaders = np.flatnonzero(margins == 0)
    leaders = leaders[np.bincount(probes[leaders])[probes[leaders]] == 1]  # a tie keeps its 0
    margins[leaders] = -np.inf
    margins[leaders] = -_best(margins, probes, size)[probes[leaders]]
    return margins


def _identification(
    scores: Scores, targets: NDArray[np.bool_], speakers: Codes, probes: Codes
) -> tuple[NDArray[np.float64], int, Counter[tuple[int, int]]]:
    size = int(probes.max()) + 1
    own = _best(scores[targets], probes[targets], size)
    mated = own > -np.inf
    own[~mated] = np.inf
    rivals = np.flatnonzero((scores >= own[probes]) & ~targets)
    ahead = rivals[scores[rivals] > own[probes[rivals]]]
    higher = np.bincount(probes[ahead], minlength=size)[mated, None]
    tied = np.bincount(probes[rivals], minlength=size)[mated, None] - higher
    # A tie is broken at random: the probe gets the chance of its label being within the rank.
    credit = np.clip((np.arange(1, RANKS + 1) - higher) / (tied + 1), 0, 1)

    winners = ahead[scores[ahead] == _best(scores[ahead], probes[ahead], size)[probes[ahead]]]
    truth = np.zeros(size, np.int64)
    truth[probes[targets]] = speakers[targets]
    pairs = zip(truth[probes[winners]].tolist(), speakers[winners].tolist(), strict=True)
    return credit.sum(axis=0), int(mated.sum()), Counter(pairs)


def _interval(by_speaker: Counts, eer: float) -> tuple[float, float] | None:
    """The middle 95% of EERs when claimed speakers are drawn again, with all their trials."""
    by_speaker = by_speaker[by_speaker.any(axis=(1, 2))]
    if len(by_speaker) < 2:
        return None
    flat = by_speaker.reshape(len(by_speaker), -1)
    flat = flat[np.lexsort(flat.T)].astype(np.float64)  # so that the speakers' order is nothing
    draws = np.random.default_rng(0).multinomial(
        len(flat), np.full(len(flat), 1 / len(flat)), RESAMPLES
    )
    below = (draws @ flat).reshape(RESAMPLES, 2, -1).cumsum(axis=2)
    below = below[below[:, :, -1].all(axis=1)]
    shares = np.pad(below / below[:, :, -1:], ((0, 0), (0, 0), (1, 0)))
    low, high = np.quantile(crossing(shares[:, 1], 1 - shares[:, 0]), [0.025, 0.975])
    return min(float(low), eer), max(float(high), eer)


def _bits(llrs: Scores) -> float:
    """The sum of log2(1 + exp(llr)): what these scores cost if they are impostors'."""
    nats = np.log1p(np.exp(-np.abs(llrs))).sum(dtype=np.float64)
    return float(nats + llrs[llrs > 0].sum(dtype=np.float64)) / math.log(2)


def _histogram(ordered: Scores, edges: Scores) -> Counts:
    inner = np.searchsorted(ordered, edges[1:-1].astype(ordered.dtype))
    return np.diff(inner, prepend=0, append=len(ordered))


def _thinned(roc: Roc) -> tuple[list[float], list[float]]:
    """Enough points to draw the curve on DET axes, which stretch both of its ends."""
    steps = np.geomspace(1, len(roc.miss), CURVE_POINTS // 2).astype(int) - 1
    kept = np.unique(np.concatenate([steps, len(roc.miss) - 1 - steps]))
    return roc.miss[kept].tolist(), roc.false_accept[kept].tolist()
