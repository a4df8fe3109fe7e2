"""The answers of `identify` and `verify`, and how scores become them."""

from typing import Literal

import msgspec

from gmia_dist.errors import InputError
from gmia_dist.gallery.search import Top
from gmia_dist.media.view import Box
from gmia_dist.scoring.calibration import Calibration
from gmia_dist.scoring.method import Floats
from gmia_dist.store.gallery import Scorer
from gmia_dist.text import once_each, printable

Verdict = Literal["accept", "reject", "identified", "unknown", "undecided", "unusable"]

MORE = (
    "Enrol at least five labels with several recordings each, or give --background a larger store "
    "that was recorded in the same way."
)
BEYOND = (
    "it and the label {!r} were both recorded unlike the rest of the store, so a match may be of "
    "the equipment and not of the person. Add five or more people recorded in that way, with the "
    "role background or calibration, or enrol the label as the others were"
)


class Candidate(msgspec.Struct):
    label: str
    score: float


class Decision(msgspec.Struct):
    """The answer for one file."""

    file: str
    decision: Verdict
    label: str | None = None  # who was identified, or who was claimed
    score: float | None = None
    threshold: float | None = None  # for this channel, length and label: a higher score passes
    candidates: list[Candidate] = []
    cause: str | None = None  # why the file is unusable
    reason: str | None = None  # why it is undecided
    box: Box | None = None  # of the face, in a photo that may show several
    hint: str | None = None  # what to do about a file that holds several voices

    def __repr__(self) -> str:
        if self.cause:
            return printable(f"{self.file}: unusable: {self.cause}")
        verdict = self.label if self.decision == "identified" else self.decision
        scores = ", ".join(f"{each.label} {each.score:.3f}" for each in self.candidates)
        box = " at {:.0f},{:.0f},{:.0f},{:.0f}".format(*self.box) if self.box else ""
        needed = "" if self.threshold is None else f"; threshold {self.threshold:.3f}"
        return printable(f"{self.file}: {verdict} ({scores}{needed}){box}")


class Decisions(msgspec.Struct):
    """The answers, and the threshold of a usual recording, if any can be estimated."""

    results: list[Decision]
    false_accept_rate: float
    threshold: float | None
    note: str

    def __repr__(self) -> str:
        lines = [repr(each) for each in self.results if not each.cause]
        lines += once_each((e.file, f"unusable: {e.cause}") for e in self.results if e.cause)
        lines += once_each((each.file, each.reason) for each in self.results if each.reason)
        lines += once_each((each.file, each.hint) for each in self.results if each.hint)
        return "\n".join(map(printable, [*lines, self.note]))


def check_rate(rate: float) -> None:
    if not 0 < rate < 1:
        raise InputError(f"the false-accept rate is a fraction between 0 and 1, not {rate}")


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
    if calibration and not calibration.supports(rate):
        calibration = None
    percent, labels = f"{rate * 100:g}%", 1 if claimed else labels
    for result, names, row in zip(
        results, top.label.tolist(), _reported(scorer, top.score, probes), strict=True
    ):
        result.candidates, result.score = list(map(Candidate, names, row)), row[0]
        result.decision = "undecided"
    if calibration is None:
        return (
            None,
            f"No decision: too little data to calibrate a false-accept rate of {percent}. {MORE}",
        )

    def thresholds(probes: Floats, norms: Floats) -> list[float]:
        raw = calibration.thresholds(rate, labels, probes, norms)
        return [row[0] for row in _reported(scorer, raw[:, None], probes)]

    if results:
        beyond = calibration.is_beyond(probes, top.norms[:, 0])
        for result, threshold, odd in zip(
            results, thresholds(probes, top.norms[:, 0]), beyond, strict=True
        ):
            _judge(result, threshold, odd, claimed)
    [usual] = thresholds(*calibration.usual())
    kind = "log-likelihood ratios" if scorer.calibration else "the preset's own"
    return usual, f"Scores are {kind}. Thresholds are for a false-accept rate of {percent}."


def _reported(scorer: Scorer, raw: Floats, probes: Floats) -> list[list[float]]:
    return scorer.reported(raw, probes).tolist() if len(probes) else []


def _judge(result: Decision, threshold: float, beyond: bool, claimed: bool) -> None:
    """Beyond what the store can judge, scores are too high: a low one still means no."""
    best = result.candidates[0]
    if best.score > threshold and beyond and not result.reason:
        result.reason = BEYOND.format(best.label)
    if result.reason:
        return
    result.threshold = threshold
    if claimed:
        result.decision = "accept" if best.score > threshold else "reject"
    elif best.score > threshold:
        result.decision, result.label = "identified", best.label
    else:
        result.decision = "unknown"
