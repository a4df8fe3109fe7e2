"""Methods, or the values of a setting, side by side: as an object, as JSON and as a table."""

from html import escape
from typing import Any

import msgspec

from gmia_dist.evaluation.metrics import Metrics
from gmia_dist.text import aligned, printable


class Outcome(msgspec.Struct):
    """How one method did."""

    description: str
    metrics: Metrics
    seconds: float  # of learning, enrolling, scoring and measuring; in a sweep, of extracting too
    protocol: str
    protocol_description: str
    skipped: int  # recordings that could not be used
    sampled: list[str]  # each way in which it read less than all

    @property
    def eer(self) -> float:
        """The equal error rate, as a fraction."""
        return self.metrics.eer

    @property
    def identification_rate(self) -> float | None:
        """The fraction of probes whose own label scores highest."""
        return self.metrics.identification_rate


class Comparison(msgspec.Struct):
    """What `compare` measured. In a sweep, each of `methods` is named KEY=VALUE."""

    store: str
    preset: str
    methods: dict[str, Outcome] = {}
    not_applicable: dict[str, str] = {}  # name: why
    sweep: str | None = None  # the setting
    plot: str | None = None  # the file

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints: each method has the fields of its `metrics` among its own."""
        fields: dict[str, Any] = msgspec.to_builtins(self)
        for name, outcome in fields["methods"].items():
            fields["methods"][name] = outcome.pop("metrics") | outcome
        return fields

    def __repr__(self) -> str:
        rows = self._rows()
        figures = zip(aligned(row[:-1] for row in rows), rows, strict=True)
        lines = [f"{line}  {printable(row[-1])}".rstrip() for line, row in figures]
        return "\n".join([*lines, "", *map(printable, self._notes())])

    def _repr_html_(self) -> str:
        rows = [
            "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
            for number, row in enumerate(self._rows())
            for tag in ["td" if number else "th"]
        ]
        notes = "<br>".join(map(escape, self._notes()))
        return f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table><p>{notes}</p>"

    def _rows(self) -> list[list[str]]:
        first = "setting" if self.sweep else "method"
        rows = [[first, "EER", "95% interval", "minDCF", "rank-1 error", "seconds", ""]]
        for name, outcome in self.methods.items():
            metrics, rate = outcome.metrics, outcome.identification_rate
            interval = metrics.eer_interval
            rows.append(
                [
                    name + "*" * bool(outcome.sampled),
                    f"{metrics.eer:.2%}",
                    "{:.1%} to {:.1%}".format(*interval) if interval and metrics.eer else "-",
                    f"{metrics.min_dcf:.3f}",
                    "-" if rate is None else f"{1 - rate:.2%}",
                    f"{outcome.seconds:.1f}",
                    outcome.description,
                ]
            )
        return rows

    def _notes(self) -> list[str]:
        protocols: dict[str, list[str]] = {}
        samplings: dict[str, list[str]] = {}
        for name, each in self.methods.items():
            trials = (
                f"{each.metrics.targets:,} true matches and {each.metrics.impostors:,} impostor"
            )
            text = f"{each.protocol_description}; {trials} trials; {each.skipped:,} skipped"
            protocols.setdefault(text, []).append(name)
            for way in each.sampled:
                samplings.setdefault(way, []).append(name)
        return [
            *(
                f"{', '.join(names) if len(protocols) > 1 else 'test'}: {text}"
                for text, names in protocols.items()
            ),
            *(f"* {', '.join(names)}: {way}" for way, names in samplings.items()),
            *(f"{name} does not apply: {why}" for name, why in self.not_applicable.items()),
            *(["seconds leave out work that was already done"] if self.sweep else []),
            *([f"plot: {self.plot}"] if self.plot else []),
        ]
