"""The turns of enrolled people in some minutes of audio.

The sound is cut into short pieces, and each is given a name on weak evidence. Neighbours with one
name make a turn. Turns in one voice are then judged together, as `identify` would judge them.
"""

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
from gmia_dist.mining.neighbours import members_of
from gmia_dist.mining.people import sort_people
from gmia_dist.mining.points import directions
from gmia_dist.scoring.method import Floats, Recording
from gmia_dist.store.index import hashes

LENIENT = 0.2  # the false-accept rate at which a piece gets a name to be tried
SHORTEST = 30  # frames of a piece that is tried
PAUSE = 150  # frames of pause that a turn may hold


@dataclass
class Span:
    first: int  # frame
    last: int  # the frame after it
    segments: Floats = field(init=False)
    decision: Decision = field(init=False)

    @property
    def likeliest(self) -> str:
        return self.decision.candidates[0].label


def turns(gallery: Loaded, samples: Floats, rate: float) -> list[Span]:
    """All the speech, in spans. A stranger's gets a name at this false-accept rate."""
    sound, runs = Sound(samples), list[Span]()
    pieces = [Span(first, last) for first, last in sound.pieces() if last - first >= SHORTEST]
    for piece in _read(gallery, samples, pieces, max(rate, LENIENT)):
        near = runs and piece.first - runs[-1].last <= PAUSE
        if near and piece.decision.label and piece.decision.label == runs[-1].decision.label:
            runs[-1].last = piece.last
        else:
            runs.append(piece)
    for one, other in pairwise(runs):
        if (pause := other.first - one.last) <= PAUSE:
            one.last, other.first = sound.change(
                one.first, one.last + pause // 2, other.last, pause
            )
    if runs := _read(gallery, samples, runs, rate):
        groups = [[Recording(run.segments)] for run in runs]
        voices = sort_people(directions(gallery.front_end.backend(), groups, gallery.scorer.model))
        # Two people who are taken for one voice still differ in the label that they are most like.
        pools = members_of(hashes(voices.tolist(), [run.likeliest for run in runs]).view(np.int64))
        _judge(gallery, [[runs[number] for number in pool] for pool in pools], rate)
    return runs


def _read(gallery: Loaded, samples: Floats, spans: list[Span], rate: float) -> list[Span]:
    """Those of the spans that hold speech, each with its segments, and judged alone."""
    sounds = ((samples[s.first * FBANK.hop : s.last * FBANK.hop], FBANK.rate) for s in spans)
    sources = [Source(each.open()) for each in inputs(sounds, "audio", View())]
    spoken = []
    for span, blocks in zip(spans, gallery.reader.read(sources), strict=True):
        with suppress(UnusableError):
            span.segments = np.concatenate(list(blocks))
            spoken.append(span)
    if spoken:
        _judge(gallery, [[span] for span in spoken], rate)
    return spoken


def _judge(gallery: Loaded, pools: list[list[Span]], rate: float) -> None:
    """Give the spans of each pool the decision on all of them together."""
    groups = [[Recording(np.concatenate([span.segments for span in pool]))] for pool in pools]
    decisions = [Decision("", "undecided") for _ in pools]
    probes = gallery.scorer.method.probes(groups, gallery.scorer.model)
    _, note = gallery.judge(decisions, probes, None, 1, rate)
    for pool, decision in zip(pools, decisions, strict=True):
        if decision.decision == "undecided":
            decision.reason = decision.reason or note
        for span in pool:
            span.decision = decision
