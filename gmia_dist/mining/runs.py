"""Some minutes of audio as runs of one voice.

The sound is cut into short pieces. Neighbours that are like one label are joined. A piece that is
like nobody then joins the neighbour that it sounds like, if there is one.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from gmia_dist.errors import UnusableError
from gmia_dist.frontends.extraction import Source
from gmia_dist.gallery.inputs import inputs
from gmia_dist.gallery.loaded import Loaded
from gmia_dist.gallery.verdicts import Decision
from gmia_dist.media.view import View
from gmia_dist.mining.changes import FBANK, Sound
from gmia_dist.scoring.method import Floats, Recording
from gmia_dist.solvers.blocks import cut

SHORTEST = 30  # frames of a piece that is tried
PAUSE = 150  # frames of pause that a turn may hold
# In multiples of the false-accept rate, how often a stranger may pass for one given person:
LEANING = 3  # a piece, to join its neighbour
PLAUSIBLE = 10  # a run, to share in what the other runs of its voice show
DOUBT = (5, 25)  # nats: of a change to somebody else with a name, and of one to a stranger
HANG = 25  # frames that a turn may reach into a pause that it shares with a stranger
JUDGED_AT_ONCE = 128


@dataclass
class Span:
    first: int  # frame
    last: int  # the frame after it
    sure: list[int] = field(init=False)  # the same two, if a stranger speaks next to it
    segments: Floats = field(init=False)
    decision: Decision = field(init=False)

    def __post_init__(self) -> None:
        self.sure = [self.first, self.last]


def runs_of(gallery: Loaded, samples: Floats, rate: float, offset: int = 0) -> list[Span]:
    """All the speech, in order, with the first frame as number `offset`.

    A run's decision has a label if that is plausible at this false-accept rate.
    """
    sound = Sound(samples)
    pieces = [Span(first, last) for first, last in sound.pieces() if last - first >= SHORTEST]
    runs = _joined(gallery, _read(gallery, samples, pieces, rate), rate)
    for one, other in pairwise(runs):
        if (pause := other.first - one.last) <= PAUSE:
            likely, sure = sound.change((one.first, one.last), (other.first, other.last), DOUBT)
            if pause:
                sure = min(sure[0], one.last + HANG), max(sure[1], other.first - HANG)
            (one.last, other.first), (one.sure[1], other.sure[0]) = likely, sure
    runs = _read(gallery, samples, runs, PLAUSIBLE * rate)
    for run in runs:
        run.first, run.last, *run.sure = (offset + at for at in (run.first, run.last, *run.sure))
    return runs


def unjudged(first: int, last: int, reason: str) -> Span:
    """A span that cannot be listened to. It has no segments and no candidates."""
    span = Span(first, last)
    span.decision = Decision("", "undecided", reason=reason)
    return span


def judge(gallery: Loaded, pools: Sequence[Sequence[Span]], rate: float) -> list[Decision]:
    """The decision on each pool of spans, as `identify` would give it for all of them together."""
    decisions = [Decision("", "undecided") for _ in pools]
    for some in cut(len(pools), JUDGED_AT_ONCE):
        groups = [[Recording(np.concatenate([s.segments for s in pool]))] for pool in pools[some]]
        probes = gallery.scorer.method.probes(groups, gallery.scorer.model)
        _, note = gallery.judge(decisions[some], probes, None, 1, rate)
        for decision in decisions[some]:
            if decision.decision == "undecided":
                decision.reason = decision.reason or note
    return decisions


def _read(gallery: Loaded, samples: Floats, spans: list[Span], each: float) -> list[Span]:
    """The spans that hold speech, judged alone, at a false-accept rate for `each` label."""
    sounds = ((samples[s.first * FBANK.hop : s.last * FBANK.hop], FBANK.rate) for s in spans)
    sources = [Source(one.open()) for one in inputs(sounds, "audio", View())]
    spoken = []
    for span, blocks in zip(spans, gallery.reader.read(sources), strict=True):
        with suppress(UnusableError):
            span.segments = np.concatenate(list(blocks))
            spoken.append(span)
    rate = 1 - max(max(1 - each, 0) ** len(gallery.labels), 1e-15)
    for span, decision in zip(spoken, judge(gallery, [[s] for s in spoken], rate), strict=True):
        span.decision = decision
    return spoken


def _joined(gallery: Loaded, pieces: list[Span], rate: float) -> list[Span]:
    groups: list[list[Span]] = []
    for piece in pieces:
        last = groups[-1][-1] if groups and piece.decision.label else None
        if last and last.decision.label == piece.decision.label and _near(last, piece):
            groups[-1].append(piece)
        else:
            groups.append([piece])
    runs, chosen = list[Span](), _leanings(gallery, groups, min(LEANING * rate, 0.5))
    labels = [groups[number][0].decision.label for number in chosen]
    for at, group in enumerate(groups):
        leans = at and (chosen[at] == at - 1 or chosen[at - 1] == at)
        if leans or (
            at and labels[at] and labels[at] == labels[at - 1] and _near(runs[-1], group[0])
        ):
            runs[-1] = Span(runs[-1].first, group[-1].last)
        else:
            runs.append(Span(group[0].first, group[-1].last))
    return runs


def _leanings(gallery: Loaded, groups: list[list[Span]], rate: float) -> list[int]:
    """For each group of pieces, its own number or, if it has no name, that of one that it joins.

    The neighbour is enrolled on the spot, since a short piece matches its own session best. But so
    does anybody at that microphone, so the neighbour's label, if it has one, counts as much.
    """
    chosen, scorer, calibration = list(range(len(groups))), gallery.scorer, gallery.calibration
    if calibration is None or not groups:
        return chosen
    recordings = [[Recording(piece.segments) for piece in group] for group in groups]
    signatures, norms, _ = scorer.method.enroll(recordings, scorer.model)
    for at in (at for at, group in enumerate(groups) if not group[0].decision.label):
        sides = [
            side
            for side in (at - 1, at + 1)
            if 0 <= side < len(groups)
            and _near(groups[min(at, side)][-1], groups[max(at, side)][0])
        ]
        if not sides:
            continue
        probe = scorer.method.probes([recordings[at]], scorer.model)
        margins = scorer.method.score(probe, signatures[sides], norms[sides], scorer.model)[0]
        margins -= calibration.thresholds(rate, 1, probe.repeat(len(sides), 0), norms[sides])
        side, margin = sides[margins.argmax()], margins.max()
        if label := groups[side][0].decision.label:
            top = gallery.best(probe, gallery.position(label), 1)
            margin += top.score[0, 0] - calibration.thresholds(rate, 1, probe, top.norms[:, 0])[0]
        chosen[at] = side if margin > 0 else at
    return chosen


def _near(one: Span, following: Span) -> bool:
    return following.first - one.last <= PAUSE
