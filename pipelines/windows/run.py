"""Figure 11: speaker verification against window length, for GMIA and for the mean."""

from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pipelines.ntimit.run import SETTINGS
from pipelines.recipe import BLUE, FOLDER, ORANGE, Workspace, panels, percent, print_table, recipe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WINDOWS_MS = (20, 50, 100, 250, 500, 1000)
SPEECH = {"all speech": False, "voiced": True}
METHODS = {"GMIA": "positive", "mean": "inf"}

Errors = dict[tuple[str, str], list[float]]  # by speech and method, the EER at each window


def sweep(work: Workspace, corpus: Path, windows: list[int]) -> Errors:
    errors: Errors = {key: [] for key in product(SPEECH, METHODS)}
    for window, (speech, method) in product(windows, errors):  # methods share their spectra
        settings = {"window": window / 1000, "voiced_only": SPEECH[speech], "lam": METHODS[method]}
        metrics = work.run(corpus, "windows", config=SETTINGS, settings=settings).metrics
        if metrics is None or metrics.best_rival_eer is None:
            raise click.ClickException(f"{corpus} needs two speakers with two recordings each")
        errors[speech, method].append(metrics.best_rival_eer)
    return errors


def draw(errors: Errors, windows: list[int]) -> "Figure":
    figure, axes = panels(1, len(SPEECH), (9, 3.4), sharey=True)
    for panel, speech in zip(axes, SPEECH, strict=True):
        for method, colour in zip(METHODS, (BLUE, ORANGE), strict=True):
            rates = [100 * eer for eer in errors[speech, method]]
            panel.semilogx(windows, rates, "o-", color=colour, label=method)
        panel.set(title=speech, xlabel="window, ms")
        panel.set_xticks(windows, map(str, windows))
        panel.minorticks_off()
    axes[0].set(ylabel="best-rival EER, %", ylim=(0, None))
    axes[0].legend(frameon=False)
    return figure


@recipe
@click.argument("corpus", type=FOLDER)
@click.option(
    "--window",
    "lengths",
    type=click.IntRange(10, 2000),
    multiple=True,
    default=WINDOWS_MS,
    show_default=True,
    help="A window length in ms. May be repeated.",
)
def main(work: Workspace, corpus: Path, lengths: tuple[int, ...]) -> None:
    """Sweep the window length on a folder of speakers, such as NTIMIT's TEST."""
    windows = sorted(set(lengths))
    errors = sweep(work, corpus, windows)
    print_table(
        ["best-rival EER %", *(f"{window} ms" for window in windows)],
        [[", ".join(key), *map(percent, rates)] for key, rates in errors.items()],
    )
    work.save(draw(errors, windows), "figure11")


if __name__ == "__main__":
    main()
