"""The answers of `identify` and `verify`, and how scores become them."""

from typing import Literal

import msgspec
import numpy as np

from gmia_dist.gallery.search import Top
from gmia_dist.media.view import Box
from gmia_dist.scoring.calibration import Calibration
from gmia_dist.scoring.method import Floats
from gmia_dist.store.gallery import Scorer
from gmia_dist.text import once_each, printable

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
    reason: str | None = None  # why it is undecided
    box: Box | None = None  # of the face, in a photo that may show several

    def __repr__(self) -> str:
        if self.cause:
            return printable(f"{self.file}: unusable: {self.cause}")
        verdict = self.label if self.decision == "identified" else self.decision
        scores = ", ".join(f"{each.label} {each.score:.3f}" for each in self.candidates)
        box = " at {:.0f},{:.0f},{:.0f},{:.0f}".format(*self.box) if self.box else ""
        return printable(f"{self.file}: {verdict} ({scores}){box}")


class Decisions(msgspec.Struct):
    """The answers, and the threshold behind them. It is None where none can be estimated."""

    results: list[Decision]
    false_accept_rate: float
    threshold: float | None
    note: str

    def __repr__(self) -> str:
        lines = [repr(each) for each in self.results if not each.cause]
        lines += once_each((e.file, f"unusable: {e.cause}") for e in self.results if e.cause)
        lines += once_each((each.file, each.reason) for each in self.results if each.reason)
        return "\n".join(map(printable, [*lines, self.note]))


def decide(
    scorer: Scorer,
    calibration: Calibration | None,
    results: list[Decision],
    probes: Floats,
    top: Top,
    rate: float,
    labels: int,
    claimed: bool,
) -> tuple[float | None, str]:
    """Fill in each probe's result, in a gallery of so many labels. Gives a threshold and a note."""
    threshold, note = _threshold(scorer, calibration, rate, 1 if claimed else labels)
    scores = scorer.reported(top.score).tolist()
    for result, names, row in zip(results, top.label.tolist(), scores, strict=True):
        result.candidates, result.score = list(map(Candidate, names, row)), row[0]
        if threshold is None or result.reason:
            result.decision = "undecided"
        elif claimed:
            result.decision = "accept" if row[0] > threshold else "reject"
        elif row[0] > threshold:
            result.decision, result.label = "identified", names[0]
        else:
            result.decision = "unknown"
    return threshold, note


def _threshold(
    gallery: Scorer, calibration: Calibration | None, rate: float, labels: int
) -> tuple[float | None, str]:
    if calibration is None or not calibration.supports(rate):
        return None, (
            f"No decision: too little data to calibrate a false-accept rate of {rate * 100:g}%. "
            "Enrol more labels with several recordings each, or give --background a "
            "larger store that was recorded in the same way."
        )
    threshold = float(gallery.reported(np.array([calibration.threshold(rate, labels)], "f4"))[0])
    kind = "log-likelihood ratios" if gallery.calibration else "the preset's own"
    return threshold, (
        f"Scores are {kind}. Threshold {threshold:.3f}, for a false-accept rate of {rate * 100:g}%."
    )
