"""Figures of error rates. They use no pyplot, and leave matplotlib's settings as they were."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np
from scipy.special import expit, ndtri

from gmia_dist.errors import InputError, import_extra
from gmia_dist.evaluation.groups import wilson
from gmia_dist.locations import Location, replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from gmia_dist.comparing.table import Comparison
    from gmia_dist.evaluation.metrics import Curves, Metrics

P = ParamSpec("P")
T = TypeVar("T")

BLUE, ORANGE, GREY = "#1d5fa8", "#d9730d", "#5b6673"
FORMATS = (".png", ".svg", ".pdf")
DET_PERCENTS = np.array([0.001, 0.01, 0.1, 1, 5, 20, 50, 80, 95, 99.5])
LLR_BANDS = [-4, -2, -0.7, 0.7, 2, 4]  # between which scores are pooled, to check them
_ABOVE: dict[str, Any] = {"loc": "outside upper center", "ncols": 2, "handlelength": 1}
_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "text.color": GREY,
    "text.parse_math": False,  # users' values may hold a $
    "axes.labelcolor": GREY,
    "axes.edgecolor": "#c3cad3",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9ecf0",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.linewidth": 2,
    "legend.frameon": False,
    "savefig.dpi": 160,
    "svg.hashsalt": "gmia-dist",  # the same figure gives the same bytes
}


def _styled(draw: Callable[P, T]) -> Callable[P, T]:
    @wraps(draw)
    def styled(*args: P.args, **kwargs: P.kwargs) -> T:
        with import_extra("matplotlib.style", "plot").context(["default", _STYLE]):
            return draw(*args, **kwargs)

    return styled


@_styled
def det(metrics: Metrics, curves: Curves) -> Figure:
    """Misses against false accepts, on normal-deviate axes. Lower rates lie on the axis."""
    figure, axes = _figure("false accepts (%)", "misses (%)")
    rates = DET_PERCENTS / 100
    top = rates[min(np.searchsorted(rates, max(0.5, 1.5 * metrics.eer)), len(rates) - 1)]
    left, bottom = (
        rates[np.clip(np.searchsorted(rates, 1 / trials) - 1, 0, 3)]
        for trials in (metrics.impostors, metrics.targets)
    )
    for axis, low in ((axes.xaxis, left), (axes.yaxis, bottom)):
        shown = rates[(low <= rates) & (rates <= top)]
        shown = np.delete(shown, 1) if low == rates[0] else shown  # its text would touch the first
        axis.set_ticks(ndtri(shown), [f"{100 * rate:g}" for rate in shown])
    axes.set(xlim=ndtri([left, top]) - [0.05, 0], ylim=ndtri([bottom, top]) - [0.05, 0])
    axes.axline((0, 0), slope=1, color="#c3cad3", linewidth=1, linestyle="--")
    x, y = (
        ndtri(np.clip([*curve, metrics.eer], low, 1 - 1e-6))
        for curve, low in ((curves.false_accept, left), (curves.miss, bottom))
    )
    axes.plot(x[:-1], y[:-1], color=BLUE)
    _mark(axes, x[-1], y[-1], f"EER {metrics.eer:.2%}", (9, 6))
    return figure


@_styled
def cmc(curves: Curves) -> Figure:
    """The share of probes whose own label is within each rank."""
    from matplotlib.ticker import MaxNLocator

    figure, axes = _figure("rank", "identified (%)")
    percents = 100 * np.array(curves.cmc)
    axes.plot(np.arange(len(percents)) + 1, percents, color=BLUE)
    margin = max(100 - percents[0], 2) * 0.12
    axes.set_ylim(min(percents[0], 98) - margin, 100 + margin / 3)
    ticks = MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]).tick_values(0, len(percents))
    axes.set_xticks([1, *(tick for tick in ticks if 1 < tick <= len(percents))])
    _mark(axes, 1, percents[0], f"rank 1: {curves.cmc[0]:.2%}", (9, -14))
    return figure


@_styled
def histograms(curves: Curves, threshold: float, llr: bool) -> Figure:
    """Where target and impostor scores lie, each as a share of its own kind."""
    figure, axes = _score_figure("share of trials (%)", threshold, llr)
    kinds = [
        ("impostors", curves.impostor_histogram, ORANGE),
        ("true matches", curves.target_histogram, BLUE),
    ]
    for name, counts, colour in kinds:
        shares = 100 * np.array(counts) / sum(counts)
        axes.stairs(shares, curves.edges, fill=True, color=colour, alpha=0.65, label=name)
    figure.legend(**_ABOVE)
    return figure


@_styled
def errors(curves: Curves, threshold: float, llr: bool) -> Figure:
    """Misses and false accepts at every threshold."""
    figure, axes = _score_figure("errors (%)", threshold, llr)
    impostors, targets = (
        100 * np.cumsum([0, *counts]) / sum(counts)
        for counts in (curves.impostor_histogram[::-1], curves.target_histogram)
    )
    kinds = ("false accepts", impostors[::-1], ORANGE), ("misses", targets, BLUE)
    for name, percents, colour in kinds:
        axes.plot(curves.edges, np.ma.masked_equal(percents, 0), color=colour, label=name)
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    figure.legend(**_ABOVE)
    return figure


@_styled
def calibration(curves: Curves) -> Figure:
    """The chance of a true match that log-likelihood ratios state, against the share that are.

    True matches and impostors weigh the same in all, as they do at even odds.
    """
    figure, axes = _figure("stated chance of a true match (%)", "true matches found (%)")
    middles = np.convolve(curves.edges, [0.5, 0.5], "valid")
    band = np.digitize(middles, LLR_BANDS)
    counts = np.array([curves.target_histogram, curves.impostor_histogram])
    weights = counts / counts.sum(axis=1, keepdims=True)
    held = np.unique(band[counts.any(axis=0)])
    stated, weight, targets, impostors = (
        np.bincount(band, each)[held]
        for each in (expit(middles) * weights.sum(axis=0), weights.sum(axis=0), *weights)
    )
    # A band's odds are a ratio of two shares, each of which is uncertain.
    (few, many), (least, most) = map(wilson, (targets, impostors), counts.sum(axis=1))
    x, bounds = 100 * stated / weight, 100 * np.array([few / (few + most), many / (many + least)])
    axes.axline((0, 0), slope=1, color="#c3cad3", linewidth=1, linestyle="--")
    axes.vlines(x, *bounds, color=BLUE, alpha=0.2, linewidth=6)
    axes.plot(x, 100 * targets / weight, "o-", color=BLUE, markersize=5, linewidth=1.5)
    axes.set(xlim=(-3, 103), ylim=(-3, 103))
    return figure


@_styled
def sweep(comparison: Comparison) -> Figure:
    """The error rates at each value of a setting, in the order given."""
    key, outcomes = str(comparison.sweep), list(comparison.methods.values())
    figure, axes = _figure(key, "error (%)", (6.4, 4))
    places = np.arange(len(outcomes))
    bounds = np.array([each.metrics.eer_interval or (each.eer,) * 2 for each in outcomes])
    axes.vlines(places, *100 * bounds.T, color=BLUE, alpha=0.2, linewidth=7)
    eers = [100 * each.eer for each in outcomes]
    axes.plot(places, eers, "o-", color=BLUE, label="EER, with its 95% interval", clip_on=False)
    rates = np.array([each.identification_rate for each in outcomes], float)
    if not np.isnan(rates).all():
        errors = 100 * (1 - rates)
        axes.plot(places, errors, "s-", color=ORANGE, label="rank-1 error", clip_on=False)
    values = [name.removeprefix(f"{key}=") for name in comparison.methods]
    slanted = len(values) * max(map(len, values)) > 60
    axes.set_xticks(places, values, rotation=30 * slanted, ha="right" if slanted else "center")
    axes.set_ylim(bottom=0)
    axes.tick_params(pad=7)  # clear of a marker at 0
    figure.legend(loc="outside upper center", ncols=2)
    return figure


@_styled
def rendered(figure: Figure, format: str) -> bytes:
    file = BytesIO()
    figure.savefig(file, format=format, metadata={"Date": None} if format == "svg" else None)
    return file.getvalue()


def check_picture(path: Location) -> None:
    """Fail now, if a figure could not be drawn in this kind of file later."""
    import_extra("matplotlib", "plot")
    if Path(path).suffix.lower() not in FORMATS:
        raise InputError(f"{path}: end a plot's name in one of {', '.join(FORMATS)}")


def save(figure: Figure, path: Location) -> str:
    """Write a figure in the format that the suffix names, and return the absolute path."""
    target = Path(path).expanduser().absolute()
    with replacing(target) as file:
        file.write(rendered(figure, target.suffix[1:].lower()))
    return str(target)


def _figure(across: str, up: str, inches: Sequence[float] = (3.7, 3.3)) -> tuple[Figure, Axes]:
    from matplotlib.figure import Figure

    figure = Figure((inches[0], inches[1]), layout="constrained")
    return figure, figure.add_subplot(xlabel=across, ylabel=up)


def _score_figure(up: str, threshold: float, llr: bool) -> tuple[Figure, Axes]:
    figure, axes = _figure("score (log-likelihood ratio)" if llr else "score", up)
    axes.axvline(threshold, color=GREY, linewidth=1, linestyle="--")
    return figure, axes


def _mark(axes: Axes, x: float, y: float, text: str, offset: tuple[int, int]) -> None:
    axes.plot(x, y, "o", color=BLUE, markersize=7, markeredgecolor="white", clip_on=False)
    axes.annotate(text, (x, y), offset, textcoords="offset points", color=BLUE, weight="bold")
