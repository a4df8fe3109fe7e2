"""The report: a store's published results on one page, with no script and no link."""

import json
from base64 import b64encode
from collections import Counter
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

import msgspec

from gmia_dist import __version__
from gmia_dist.engine.steps import warn_if_out_of_date
from gmia_dist.errors import import_extra
from gmia_dist.evaluation.groups import GroupRates
from gmia_dist.evaluation.metrics import Curves
from gmia_dist.locations import Location, name_of, replacing
from gmia_dist.outputs import plots, portraits, wording
from gmia_dist.outputs.export import check_output
from gmia_dist.outputs.summary import summarise
from gmia_dist.outputs.weaknesses import weaknesses
from gmia_dist.stages.breakdown import Breakdown, known_columns
from gmia_dist.store.layout import State
from gmia_dist.store.store import Store
from gmia_dist.text import printable

LISTED = 200  # recordings that the page names, of those skipped and of those in doubt
CAUSES = 8  # of skipping, that it counts


class Report(msgspec.Struct):
    """A report that was written. A notebook shows the page itself."""

    path: str

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"wrote the report to {printable(self.path)}"

    def _repr_html_(self) -> str:
        page = escape(Path(self.path).read_text(encoding="utf-8"))
        return f'<iframe sandbox style="width:100%;height:48rem;border:0" srcdoc="{page}"></iframe>'


def report(
    store: Location, output: Location | None = None, *, by: str | Sequence[str] = ()
) -> Report:
    """Write a store's results as one self-contained HTML page. It needs no cluster.

    By default the page of `NAME.zarr` is `NAME-report.html`, in the current folder.
    It compares the groups of the columns that `by` names, or else of those with few values.
    """
    opened = Store(store)
    output = f"{name_of(store)}-report.html" if output is None else output

    def render(state: State) -> str:
        check_output(opened, state, output)
        opened.result(state, "index" if "index" in state.published else "recordings", "run")
        if "metrics" in state.published:
            warn_if_out_of_date(state, "metrics")
        columns = [by] if isinstance(by, str) else by
        return render_page("page.html", _contents(opened, state, columns))

    page, target = opened.snapshot(render), Path(output).expanduser().absolute()
    with replacing(target) as file:
        file.write(page.encode())
    return Report(str(target))


def _contents(store: Store, state: State, by: Sequence[str]) -> dict[str, Any]:
    summary, published = summarise(store, state), state.published
    asked = known_columns(store, state, by) if by else {}
    figures, confused, found = {}, [], None
    if metrics := summary.metrics:
        stored, llr = store.attributes(published["metrics"]), metrics.cllr is not None
        curves, confused = msgspec.convert(stored["curves"], Curves), stored["confused"]
        figures["det"] = plots.det(metrics, curves)
        if (threshold := metrics.threshold) is not None:  # a store of format 1 has none
            found = weaknesses(Breakdown(store, state, threshold), asked, summary.columns)
            figures["errors"] = plots.errors(curves, threshold, llr)
            figures["scores"] = plots.histograms(curves, threshold, llr)
            figures |= {"calibration": plots.calibration(curves)} if llr else {}
        if curves.cmc:
            figures["cmc"] = plots.cmc(curves)
    return {
        "name": name_of(store.url),
        "summary": summary,
        "metrics": metrics,
        "measures": wording.other_measures(metrics) if metrics else [],
        "eer_doubt": metrics and wording.eer_doubt(metrics),
        "found": found,
        "figures": {name: plots.rendered(figure, "svg") for name, figure in figures.items()},
        "confused": confused,
        "portraits": portraits.portraits(store, published["gallery"]) if summary.signatures else [],
        "box": (portraits.WIDTH, portraits.HEIGHT),
        "listed": LISTED,
        "causes": Counter(each.cause for each in summary.skipped).most_common(CAUSES),
    }


def _top(groups: dict[str, GroupRates], interval: str) -> float:
    """Where the scale of a column of intervals ends."""
    return float(max((getattr(each, interval) or (0, 0))[1] for each in groups.values()))


def render_page(template: str, contents: dict[str, Any]) -> str:
    """Fill in one of this package's templates."""
    jinja2 = import_extra("jinja2", "plot")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": lambda content: b64encode(content).decode(),
        "counted": wording.counted,
        "number": "{:,}".format,
        "percent": "{:.2%}".format,
        "text": printable,
        "worst": wording.worst,
        "top": _top,
        "value": lambda value: printable(json.dumps(value, ensure_ascii=False)),
    }
    return str(environment.get_template(template).render(contents, version=__version__))
