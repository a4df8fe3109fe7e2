"""A summary in plain words: how well it did, how that was tested, on what, and what to do next."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from gmia_dist.text import aligned, printable, some

if TYPE_CHECKING:
    from gmia_dist.evaluation.groups import GroupRates, Interval
    from gmia_dist.evaluation.metrics import Metrics
    from gmia_dist.outputs.summary import Summary

Rows = Iterator[tuple[str, str]]  # a heading and a text for each line

SHOWN = 5  # recordings of each list that the text names
VALUES, WORST = 50, 20  # of a column with more values, only so many are shown
ROLES = {"enroll": "to enrol", "probe": "to test (probes)"}
OTHER_PRESETS = {
    "speech": "if telephones, rooms or microphones vary, --preset speech-neural makes fewer errors",
    "faces": "unless faces are frontal and framed alike, --preset photos makes fewer errors",
}


def text(summary: Summary, next_steps: bool = True) -> str:
    paragraphs = [
        _lines(_results(summary)),
        *(_table(column, groups, summary) for column, groups in summary.by.items()),
        _lines([*_corpus(summary), *_problems(summary), *_store(summary)]),
        _lines(_next(summary)) if next_steps else "",
    ]
    return "\n\n".join(filter(None, paragraphs))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def rate(value: float | None, interval: Interval | None = None) -> str:
    if value is None:
        return "-"
    return f"{value:.2%}" + (" ({:.1%} to {:.1%})".format(*interval) if interval else "")


def worst(groups: dict[str, GroupRates]) -> dict[str, GroupRates]:
    """All of a few groups, in their order. Of many, those that are surest to have most errors."""
    if len(groups) <= VALUES:
        return groups

    def least_errors(value: str) -> float:
        intervals = groups[value].miss_interval, groups[value].false_accept_interval
        return sum(interval[0] for interval in intervals if interval)

    return {n: groups[n] for n in sorted(groups, key=least_errors, reverse=True)[:WORST]}


def eer_doubt(metrics: Metrics) -> str:
    """How far the EER may be off. Resampling cannot tell where there was no error to draw."""
    if metrics.eer == 0:
        most = 1 - 0.05 ** (1 / min(metrics.targets, metrics.impostors))
        return f"a test of this size could hide up to {most:.2%}"
    interval = metrics.eer_interval
    return "95% interval {:.2%} to {:.2%}".format(*interval) if interval else ""


def other_measures(metrics: Metrics) -> list[tuple[str, str, str]]:
    """The name, the value and the meaning of each measure that specialists ask for."""
    costs = metrics.costs
    weights = (
        f"0 is perfect, 1 is useless; target prior {costs.target_prior:g}, "
        f"a miss costs {costs.miss_cost:g} and a false accept {costs.false_accept_cost:g}"
    )
    found = [("minDCF", f"{metrics.min_dcf:.3f}", weights)]
    if metrics.cllr is not None:
        meaning = "bits; the scores as log-likelihood ratios: 0 is perfect, 1 is a guess"
        found.append(("Cllr", f"{metrics.cllr:.3f}", meaning))
    if metrics.best_rival_eer is not None:
        meaning = "the paper's measure, which assumes that everybody is enrolled"
        found.append(("best-rival EER", rate(metrics.best_rival_eer), meaning))
    return found


def _lines(rows: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"{heading:<16}{printable(line)}" for heading, line in rows)


def _under(heading: str, lines: Iterable[str]) -> Rows:
    return (("" if number else heading, line) for number, line in enumerate(lines))


def _results(summary: Summary) -> Rows:
    if summary.out_of_date:
        yield "out of date", f"{', '.join(summary.out_of_date)}: recordings or settings changed"
    how = (summary.protocol_description or "").split("; ")
    if metrics := summary.metrics:
        yield from _rates(metrics)
        trials = f"{metrics.targets:,} true matches and {metrics.impostors:,} impostor trials"
        skipped = len(summary.skipped)
        how.insert(0, trials + (f"; {counted(skipped, 'recording')} skipped" if skipped else ""))
    elif summary.scores:
        unmeasured = "evaluate" in summary.seconds and "metrics" not in summary.out_of_date
        why = "; error rates need labelled probes, of enrolled people and others" * unmeasured
        yield "scores", f"{summary.scores:,}{why}"
    if summary.scores is not None:
        yield from _under("test", how)
    if metrics:
        yield from ((name, f"{value} ({what})") for name, value, what in other_measures(metrics))


def _rates(metrics: Metrics) -> Rows:
    allowed = f"at most {100 * (metrics.false_accept_rate or 0):g}%"
    if metrics.threshold is not None:
        yield (
            "verification",
            f"{rate(metrics.miss_rate)} of true matches are missed, when {allowed} of impostors "
            f"pass (score above {metrics.threshold:.3f})",
        )
    if ranks := metrics.rank_k:
        yield (
            "identification",
            f"{ranks[1]:.2%} of probes have the right label first, {ranks[5]:.2%} in the top five",
        )
    if among := metrics.open_set:
        yield (
            "",
            f"{among.identification_rate:.2%} are named rightly, when {allowed} of strangers get a "
            f"name ({counted(among.strangers, 'probe')} of strangers)",
        )
    doubt = f" ({doubt})" if (doubt := eer_doubt(metrics)) else ""
    yield "EER", f"{metrics.eer:.2%}{doubt}: the rate at which misses equal false accepts"


def _table(column: str, groups: dict[str, GroupRates], summary: Summary) -> str:
    shown = worst(groups)
    rows = [[column, "true matches", "missed", "impostors", "accepted", "EER", "identified"]]
    rows += [
        [
            value or "(empty)",
            f"{each.targets:,}",
            rate(each.miss_rate, each.miss_interval),
            f"{each.impostors:,}",
            rate(each.false_accept_rate, each.false_accept_interval),
            rate(each.eer, each.eer_interval),
            rate(each.identification_rate),
        ]
        for value, each in shown.items()
    ]
    lines = aligned(rows)
    if len(shown) < len(groups):
        lines.append(f"These are the worst {len(shown)} of {len(groups):,}. --json has them all.")
    whose = "the value on its own line" if summary.protocol == "file" else "its probe's value"
    note = f"Each trial is grouped by {whose}. All groups share the threshold above."
    return "\n".join([*lines, f"{note} 95% intervals are in brackets."])


def _corpus(summary: Summary) -> Rows:
    yield from (("source", f"{url} ({layout})") for url, layout in summary.sources.items())
    if summary.recordings is not None:
        roles = (
            f"{n:,} {ROLES.get(role, f'for {role}')}" for role, n in summary.roles.items() if n
        )
        labels = counted(summary.labels or 0, "label")
        yield "recordings", f"{summary.recordings:,} of {labels}: {', '.join(roles)}"
    if summary.segments is None:
        yield from (("example", f"{name} is {label}") for name, label in summary.examples.items())
    elif summary.signatures is None:
        yield "segments", f"{summary.segments:,}"
    if summary.signatures is not None:
        note = "; too few labels or recordings to set a threshold, so answers will be `undecided`"
        yield "signatures", f"{summary.signatures:,}{'' if summary.calibrated else note}"
    if summary.probes:
        yield "probes", f"{summary.probes}, from `score --probes` (until --forget probes)"


def _problems(summary: Summary) -> Rows:
    if skipped := [f"{each.recording}: {each.cause}" for each in summary.skipped]:
        yield from _listed("skipped", f"{len(skipped):,} could not be used", skipped)
    if empty := summary.empty_labels:
        yield "empty labels", f"{len(empty):,} left with no usable recording: {some(empty)}"
    if twice := len(summary.duplicates):
        yield "duplicates", f"{counted(twice, 'probe')} also enrolled, which flatters the result"
    if doubts := [f"{each.recording}: {each.reason}" for each in summary.doubts]:
        yield from _listed("faces in doubt", f"{len(doubts):,}", doubts)


def _listed(heading: str, first: str, lines: list[str]) -> Rows:
    more = ["`gmia-dist info --json` lists them all"] * (len(lines) > SHOWN)
    return _under(heading, [first, *lines[:SHOWN], *more])


def _store(summary: Summary) -> Rows:
    if summary.store:
        yield "store", summary.store + (f" (preset {summary.preset})" if summary.preset else "")
    if summary.remembered:
        yield "remembered", f"{shlex.join(summary.remembered)} (until `run --forget`)"
    if summary.added:
        yield "added", f"{counted(summary.added, 'recording')}, by `add` (until --forget added)"
    if summary.removed:
        yield "removed", f"{some(summary.removed)} (until --forget removed)"


def _next(summary: Summary) -> Rows:
    if not summary.store or summary.recordings is None:
        return
    store, steps = shlex.quote(summary.store), []
    if summary.out_of_date or "evaluate" not in summary.seconds:
        steps.append(f"to run the remaining stages: gmia-dist evaluate {store}")
    elif summary.metrics:
        steps.append(f"to see the weakest labels and the worst files: gmia-dist report {store}")
        if summary.columns and not summary.by:
            column = shlex.quote(summary.columns[0])
            steps.append(f"to compare groups: gmia-dist evaluate {store} --by {column}")
    elif summary.scores:
        steps.append(f"to get the scores: gmia-dist export {store} scores scores.csv")
    if summary.signatures:
        steps.append(f"to ask who is in a new file: gmia-dist identify {store} FILE")
    if summary.advice:
        steps.insert(0, summary.advice)
    elif summary.signatures and summary.preset in OTHER_PRESETS:
        steps.append(f'{OTHER_PRESETS[summary.preset]} (pip install ".[neural]")')
    yield from _under("next", steps)
