"""The turns of enrolled people in some minutes of audio.

The sound is cut into short pieces, and each is given a name on weak evidence. Neighbours with one
name make a turn. Each turn is then judged as a whole, as `identify` would judge it.
"""

from dataclasses import dataclass
from itertools import pairwise

from gmia_dist.gallery.inputs import inputs
from gmia_dist.gallery.loaded import Loaded
from gmia_dist.gallery.verdicts import Decision
from gmia_dist.media.view import View
from gmia_dist.mining.changes import FBANK, Sound
from gmia_dist.scoring.method import Floats

LENIENT = 0.2  # the false-accept rate at which a piece gets a name to be tried
SHORTEST = 30  # frames of a piece that is tried
PAUSE = 150  # frames of pause that a turn may hold
EDGE = 3  # frames on each side of a change that go to nobody, since it is not exact


@dataclass
class Span:
    first: int  # frame
    last: int  # the frame after it
    decision: Decision


def turns(gallery: Loaded, samples: Floats, rate: float) -> list[Span]:
    """All the speech, in spans. A stranger's gets a name at this false-accept rate."""

    def judge(spans: list[Span], rate: float) -> None:
        sounds = ((samples[s.first * FBANK.hop : s.last * FBANK.hop], FBANK.rate) for s in spans)
        found = gallery.decide(list(inputs(sounds, "audio", View())), None, 1, rate)
        for span, decision in zip(spans, found.results, strict=True):
            span.decision = decision
            if decision.decision == "undecided":
                decision.reason = decision.reason or found.note

    sound, unjudged = Sound(samples), Decision("", "undecided")
    pieces = [Span(a, b, unjudged) for a, b in sound.pieces() if b - a >= SHORTEST]
    judge(pieces, max(rate, LENIENT))
    runs: list[Span] = []
    for piece in (piece for piece in pieces if not piece.decision.cause):
        near = runs and piece.first - runs[-1].last <= PAUSE
        if near and piece.decision.label == runs[-1].decision.label:
            runs[-1].last = piece.last
        else:
            runs.append(piece)
    for one, other in pairwise(runs):
        if (pause := other.first - one.last) <= PAUSE:
            change = sound.change(one.first, one.last + pause // 2, other.last, pause)
            one.last, other.first = change - EDGE, change + EDGE
    judge([run for run in runs if run.decision.label is not None], rate)
    return runs
