"""What the recipes share: a command line, a cluster, a folder of results, tables and pictures."""

import csv
import inspect
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import pandas as pd

import gmia_dist
from gmia_dist.cli.options import assignments
from gmia_dist.cluster import connect
from gmia_dist.comparing.table import Outcome
from gmia_dist.errors import import_extra

if TYPE_CHECKING:
    from distributed import Client
    from matplotlib.figure import Figure

FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#999999"  # apart in all common colour blindness

settings_option = click.option(
    "--set", "settings", metavar="KEY=VALUE", multiple=True, callback=assignments, help="A setting."
)


class Workspace(ExitStack):
    """A recipe's folder of results, and one cluster for all its runs, started on first use."""

    def __init__(self, folder: Path, scheduler: str | None) -> None:
        super().__init__()
        self.folder, self.scheduler = folder.resolve(), scheduler
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise click.ClickException(f"cannot make {folder}: {error.strerror}") from error

    @cached_property
    def client(self) -> "Client":
        return self.enter_context(connect(scheduler=self.scheduler))

    def store(self, name: str) -> Path:
        return self.folder / f"{name}.zarr"

    def run(self, source: Path, name: str, **options: Any) -> gmia_dist.Summary:
        """Run all stages in the store `name`.

        A store reuses its spectra and remembers its settings, so a sweep names in every run each
        setting that it varies.
        """
        summary = gmia_dist.run(
            source, self.store(name), client=self.client, replace=True, **options
        )
        if summary.skipped:
            click.echo(f"{name}: {len(summary.skipped)} recordings skipped", err=True)
        return summary

    def scores(self, name: str) -> pd.DataFrame:
        """The `probe`, `label`, `score` and `target` of each pair that a store has scored."""
        path = self.folder / f"{name}-scores.csv"
        gmia_dist.export(self.store(name), "scores", path)
        return pd.read_csv(path, dtype={"probe": str, "label": str})

    def manifest(self, name: str, rows: Iterable[Sequence[object]], *further: str) -> Path:
        """Write a manifest of each recording's path, label, role and `further` columns."""
        path = self.folder / f"{name}.csv"
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("path", "label", "role", *further), *rows])
        return path

    def save(self, figure: "Figure", name: str) -> None:
        path = self.folder / f"{name}.png"
        figure.savefig(path, dpi=100)
        click.echo(f"wrote {path}", err=True)


def recipe(main: Callable[..., None]) -> click.Command:
    """Make a command of a function whose first argument is a `Workspace`."""

    @click.command()
    @click.option(
        "--out",
        type=click.Path(file_okay=False, path_type=Path),
        default=Path(inspect.getfile(main)).with_name("results"),
        help="Where stores and pictures go.  [default: results/ in the recipe's folder]",
    )
    @click.option("--scheduler", metavar="ADDRESS", help="Join this cluster.  [default: local]")
    @wraps(main)
    def command(out: Path, scheduler: str | None, **arguments: Any) -> None:
        try:
            with Workspace(out, scheduler) as work:
                main(work, **arguments)
        except gmia_dist.GmiaError as error:
            raise click.ClickException(str(error)) from error

    return command


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table."""
    lines = [headings, ["---"] * len(headings), *rows]
    click.echo("".join(f"| {' | '.join(map(str, cells))} |\n" for cells in lines))


def percent(fraction: float | None) -> str:
    return "n/a" if fraction is None else f"{100 * fraction:.1f}"


def rates(summary: gmia_dist.Summary | Outcome) -> str:
    """EER / rank-1 error, in percent."""
    if summary.eer is None or summary.identification_rate is None:
        return "n/a"
    return f"{100 * summary.eer:.2f} / {100 * (1 - summary.identification_rate):.2f}"


def panels(rows: int, columns: int, inches: tuple[float, float], **options: Any) -> tuple[Any, Any]:
    """A figure and its axes, in the style of all recipes."""
    figure = import_extra("matplotlib.figure", "plot").Figure(inches, layout="constrained")
    axes = figure.subplots(rows, columns, **options)
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes
