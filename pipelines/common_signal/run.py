"""Figure 1: GMIA against the mean, PCA and ICA, at finding a weak common component."""

from typing import TYPE_CHECKING

import click
import numpy as np
import pandas as pd

import gmia_dist
from gmia_dist.baselines import ica, pca
from gmia_dist.synthetic.signals import Rows, Signals, draw_signals
from pipelines.recipe import BLUE, GREY, ORANGE, Workspace, panels, print_table, recipe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LAMBDAS = {"GMIA(1)": 1, "GMIA(0.0025)": 0.0025, "GMIA(0)": 0, "mean": np.inf}
DRAWN = ["GMIA(1)", "mean", "best PCA component", "best ICA component"]
SHOWN = 50  # samples of each signal


def closest(components: Rows, common: Rows) -> Rows:
    """The column most like the common component, at length 1 and with the sign that fits.

    As in the paper, PCA and ICA are told the answer when it comes to choosing a component.
    """
    unit = components.T / np.linalg.norm(components, axis=0)[:, None]
    best = unit[np.abs(unit @ common).argmax()]
    return best * np.sign(best @ common)


def estimates(signals: Signals) -> dict[str, Rows]:
    """Each method's unit-length estimate of the common component."""
    found = {name: gmia_dist.gmia(signals.inputs, lam).signature for name, lam in LAMBDAS.items()}
    mixtures, sources = signals.inputs.T, len(signals.distractors) + 1
    for name, method in ("PCA", pca), ("ICA", ica):
        components = method(mixtures, sources).project(mixtures)
        found[f"best {name} component"] = closest(components, signals.common)
    return found


def correlations(seed: int) -> dict[str, float]:
    signals = draw_signals(seed)
    return {name: float(found @ signals.common) for name, found in estimates(signals).items()}


def draw(signals: Signals) -> "Figure":
    figure, axes = panels(2, 3, (10, 4.2), sharex=True)
    inputs, truth, *others = axes.T.flat
    found, common = estimates(signals), signals.common[:SHOWN]
    inputs.plot(signals.inputs[:3, :SHOWN].T, color=GREY, lw=0.6)
    inputs.plot(common, color="black", lw=1.2)
    inputs.set_title(f"3 of the {len(signals.inputs)} inputs")
    truth.plot(common, color="black", lw=1.2)
    truth.set_title("what they share, magnified")
    for panel, name in zip(others, DRAWN, strict=True):
        panel.plot(common, color="black", alpha=0.25, lw=3.5)
        panel.plot(found[name][:SHOWN], color=BLUE if "GMIA" in name else ORANGE, lw=1.2)
        panel.set_title(f"{name}: r = {found[name] @ signals.common:.3f}")
        panel.sharey(truth)
    return figure


@recipe
@click.option("--trials", type=click.IntRange(1), default=100, show_default=True)
def main(work: Workspace, trials: int) -> None:
    """Compare the methods on random problems, and draw the one nearest to their medians."""
    results = pd.DataFrame(work.client.gather(work.client.map(correlations, range(trials))))
    winners = results.idxmax(axis=1)
    rows = []
    for name, column in results.items():
        low, median, high = column.quantile([0.05, 0.5, 0.95])
        rows.append([name, f"{median:.3f}", f"{low:.3f} to {high:.3f}", sum(winners == name)])
    print_table(["method", "median correlation", "5th to 95th percentile", "trials won"], rows)
    typical = (results - results.median())[DRAWN].abs().sum(axis=1).idxmin()
    work.save(draw(draw_signals(typical)), "figure1")


if __name__ == "__main__":
    main()
