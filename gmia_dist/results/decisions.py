"""Who is this, and is it who they claim? Answered in this process, with no cluster."""

import os
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Literal

import msgspec
import numpy as np

from gmia_dist.errors import InputError, UnusableError
from gmia_dist.frontends.base import Extractor, Floats
from gmia_dist.locations import Location, locate, open_file
from gmia_dist.media.view import View
from gmia_dist.results.summary import warn_if_out_of_date
from gmia_dist.settings import Settings
from gmia_dist.store.gallery import PROBE_BYTES, Gallery
from gmia_dist.store.layout import State
from gmia_dist.store.store import Store
from gmia_dist.text import printable

FILES_AT_ONCE = 64

Verdict = Literal["accept", "reject", "identified", "unknown", "undecided", "unusable"]


class Candidate(msgspec.Struct):
    label: str
    score: float


class Decision(msgspec.Struct):
    """The answer for one file."""

    file: str
    decision: Verdict
    label: str | None = None  # who was identified, or who was claimed
    score: float | None = None
    candidates: list[Candidate] = []
    cause: str | None = None  # why the file is unusable

    def __repr__(self) -> str:
        if self.cause:
            return printable(f"{self.file}: unusable: {self.cause}")
        verdict = self.label if self.decision == "identified" else self.decision
        scores = ", ".join(f"{each.label} {each.score:.3f}" for each in self.candidates)
        return printable(f"{self.file}: {verdict} ({scores})")


class Decisions(msgspec.Struct):
    """The answers, and the threshold behind them. It is None where none can be estimated."""

    results: list[Decision]
    false_accept_rate: float
    threshold: float | None
    note: str

    def __repr__(self) -> str:
        return "\n".join([*map(repr, self.results), self.note])


def identify(
    store: Location,
    files: Location | Iterable[Location],
    *,
    top: int = 5,
    false_accept_rate: float = 0.01,
    channel: int | None = None,
) -> Decisions:
    """The `top` labels for each file, and the best one if it is good enough.

    A stranger is taken for somebody, rather than called unknown, at `false_accept_rate`.
    """
    return _decide(Store(store), None, files, max(1, top), false_accept_rate, View(channel=channel))


def verify(
    store: Location,
    label: str,
    files: Location | Iterable[Location],
    *,
    false_accept_rate: float = 0.01,
    channel: int | None = None,
) -> Decisions:
    """Accept or reject each file as `label`'s. An impostor is accepted at `false_accept_rate`."""
    return _decide(Store(store), str(label), files, 1, false_accept_rate, View(channel=channel))


def _decide(
    store: Store,
    claim: str | None,
    files: Location | Iterable[Location],
    top: int,
    rate: float,
    view: View,
) -> Decisions:
    if not 0 < rate < 1:
        raise InputError(f"the false-accept rate is a fraction between 0 and 1, not {rate}")
    names = [os.fspath(f) for f in ([files] if isinstance(files, str | os.PathLike) else files)]

    places = {name: locate(name) for name in names}

    def read(state: State) -> Decisions:
        path = store.result(state, "gallery", "enroll")
        warn_if_out_of_date(state, "gallery")
        attributes = store.attributes(path)
        settings = Settings.from_dict(attributes["settings"])
        gallery = Gallery.published(store, path, settings.enroll)
        labels = store.get(path, "label")["label"]
        wanted = None if claim is None else np.array([_position(claim, labels.tolist(), store)])
        labels = labels if wanted is None else labels[wanted]
        threshold, note = _threshold(gallery, rate, len(labels))
        width = attributes["width"]
        results = [Decision(name, "unusable", claim) for name in names]
        for first in range(0, len(results), FILES_AT_ONCE):
            scored, probes = [], []
            for result in results[first : first + FILES_AT_ONCE]:
                try:
                    segments = _segments(settings.extract, places[result.file], view, width)
                except UnusableError as error:
                    result.cause = str(error)
                else:
                    scored.append(result)
                    probes.append(settings.enroll.probes([[segments]], gallery.model))
            if scored:
                scores = gallery.reported(gallery.raw_scores(np.concatenate(probes), wanted))
                for result, row in zip(scored, scores, strict=True):
                    best = np.argsort(-row, kind="stable")[:top]
                    _judge(result, [Candidate(labels[n], float(row[n])) for n in best], threshold)
        return Decisions(results, rate, threshold, note)

    return store.snapshot(read)


def _position(label: str, labels: list[str], store: Store) -> int:
    if label not in labels:
        close = ", ".join(get_close_matches(label, labels) or labels[:3])
        raise InputError(f"{store.url} has no label {label!r}. It has, for instance: {close}")
    return labels.index(label)


def _threshold(gallery: Gallery, rate: float, labels: int) -> tuple[float | None, str]:
    calibration = gallery.calibration
    if calibration is None or not calibration.supports(rate):
        return None, (
            f"No decision: too little data to calibrate a false-accept rate of {rate * 100:g}%. "
            "Enrol more labels with several recordings each, or give --background a "
            "larger store that was recorded in the same way."
        )
    threshold = float(gallery.reported(np.array([calibration.threshold(rate, labels)], "f4"))[0])
    kind = "log-likelihood ratios" if gallery.gives_llr else "the preset's own"
    return threshold, (
        f"Scores are {kind}. Threshold {threshold:.3f}, for a false-accept rate of {rate * 100:g}%."
    )


def _segments(extractor: Extractor, name: str, view: View, width: int) -> Floats:
    blocks, size = [], 0
    try:
        with open_file(name) as file:
            for block in extractor.checked(file, view):
                blocks.append(block)
                if (size := size + block.nbytes) >= PROBE_BYTES:
                    break
    except OSError as error:
        raise UnusableError(error.strerror or "no such file") from error
    if blocks[0].shape[1] != width:
        raise UnusableError(f"its rows have {blocks[0].shape[1]} values, the gallery's {width}")
    return np.concatenate(blocks)[: PROBE_BYTES // (4 * width)]


def _judge(result: Decision, candidates: list[Candidate], threshold: float | None) -> None:
    result.candidates, result.score = candidates, candidates[0].score
    if threshold is None:
        result.decision = "undecided"
    elif result.label is not None:
        result.decision = "accept" if result.score > threshold else "reject"
    elif result.score > threshold:
        result.decision, result.label = "identified", candidates[0].label
    else:
        result.decision = "unknown"
