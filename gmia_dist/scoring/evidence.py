"""What a front end declares of each kind of evidence, and how their scores are fused."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.scoring.method import Floats, Model


class Whiten(NamedTuple):
    """How to damp the directions in which one label's samples differ."""

    rank: int = 128  # directions that are damped. With 0 it only centres
    shrinkage: float = 1.0  # added to the covariance, in units of its mean non-zero eigenvalue
    prior: float = 0.0  # labels at 0 that are averaged into the centre. With inf there is none
    # Whitened rows make the whitening GMIA's prior covariance. A whitened solution costs less.
    what: Literal["solution", "rows", "unit rows"] = "solution"
    # The variance between labels that is damped too, over that within them. Its strongest
    # directions, such as sex or language, are those that strangers share.
    between: float = 0.0
    # The squared length of the labels' common mean, over their variance, that `prior` is meant
    # for. A longer one is better evidence of a centre, and weakens the prior in proportion.
    common: float = np.inf


class Evidence(NamedTuple):
    """One part of a signature, which is scored on its own. By default, by its plain cosine."""

    columns: slice = slice(None)  # of a signature
    problems: int = 1  # in its stack. Their solutions all get the same length
    whiten: Whiten | None = None
    spread: float = 1.0  # usual for impostors' cosines, which are divided by it without a cohort
    closest: int = 0  # members of the cohort that normalise a score. With 0, there is no cohort
    # With z = normalised score - offset, the score of the kinds before it becomes
    #   sum:    score + weight z
    #   bonus:  score + weight log(1 + e^z), where a mismatch takes nothing away
    #   capped: score + weight / (1 + e^-z), where no match can add more than the weight
    #   either: log(e^score + e^(weight z)), where one match survives the other's failure
    fusion: Literal["sum", "bonus", "capped", "either"] = "sum"
    weight: float = 1.0
    offset: float = 0.0
    # Factors of `weight` for a probe like the originals, then like each kind of copy from A to Z
    by_channel: tuple[float, ...] = ()
    probe_side: float = 0.5  # the probe's share in normalising a score. The label has the rest


class Expected(NamedTuple):
    """What a front end knows of its scores that a store's own trials may be too few to show."""

    drift: float = 0  # the most of its score that a true match loses in a new session, as a share
    spread: float = 0  # of strangers' scores, if it is about the same on all data
    bend: float = 0.87  # the power of log rarity by which their tail rises. 1 is an exponential


class Samples(NamedTuple):
    """Examples of one kind of evidence, from which its whitening and its cohort are learned."""

    rows: Floats  # (n, D) or (P, n, D), before whitening
    labels: NDArray[np.intp]  # (n,): positions in `Background.groups`
    # (n,): numbers from 0. The cohort has a row for each of a label's channels, and the best counts
    channels: NDArray[np.intp] | int = 0


class Learned(NamedTuple):
    """What a front end makes of the background."""

    model: Model
    samples: Sequence[Samples] = ()  # for each kind of evidence, or none to learn nothing more
    offsets: Sequence[float] = ()  # added to each kind's `Evidence.offset`


def fuse(kinds: Sequence[Evidence], scores: Iterable[Floats], channels: Floats) -> Floats:
    """One score from each kind's, less its offset, given the probes' shares of each channel."""
    fused = None
    for kind, score in zip(kinds, scores, strict=True):
        if kind.fusion == "bonus":
            score = _softplus(score)
        if kind.fusion == "capped":
            score = (1 + np.tanh(score / 2)) / 2
        if kind.by_channel:
            score *= (
                kind.weight
                * channels[:, : len(kind.by_channel)]
                @ np.array(kind.by_channel, np.float32)[:, None]
            )
        elif kind.weight != 1:
            score *= kind.weight
        if fused is None:
            fused = score
        else:
            fused += _softplus(score - fused) if kind.fusion == "either" else score
    assert fused is not None
    return fused


def _softplus(scores: Floats) -> Floats:
    """log(1 + e^x), in a form that cannot overflow, and several times as fast as logaddexp."""
    return np.maximum(scores, 0) + np.log(1 + np.exp(-np.abs(scores)))
