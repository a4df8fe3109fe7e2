"""Figure 2: how well GMIA(lambda) finds the common component, in three regimes."""

from typing import TYPE_CHECKING, Any

import click
import numpy as np
from numpy.typing import NDArray

import gmia_dist
from gmia_dist.synthetic.signals import draw_signals
from pipelines.recipe import ORANGE, Workspace, panels, print_table, recipe

if TYPE_CHECKING:
    from distributed import Client
    from matplotlib.figure import Figure

Correlations = NDArray[np.float64]  # (trials, lambdas)

REGIMES: dict[str, dict[str, Any]] = {
    "(a) weak, constant": {"common": (1, 0), "additive": (10, 0.05)},
    "(b) weak, varying": {"common": (1, 0.05), "additive": (10, 0.05)},
    "(c) strong": {"common": (10, 0.05), "additive": (1, 0.05)},
}
EXPONENTS = np.linspace(-5, 5, 31)
LAMBDAS = np.array([0, *10**EXPONENTS, np.inf])
SHARD = 100  # trials in a task


def shard(seeds: range, regime: dict[str, Any]) -> Correlations:
    """The correlation of each trial's signature with its common component, at each lambda."""
    trials = [draw_signals(seed, **regime) for seed in seeds]
    inputs = np.stack([trial.inputs for trial in trials])
    common = np.stack([trial.common for trial in trials])
    signatures = (gmia_dist.gmia(inputs, lam=lam).signature for lam in LAMBDAS)
    return np.column_stack([np.vecdot(signature, common) for signature in signatures])


def simulate(client: "Client", trials: int) -> dict[str, Correlations]:
    """Workers draw their own inputs. Trial n has the seed n, however the trials are sharded."""
    shards = [range(trials)[start : start + SHARD] for start in range(0, trials, SHARD)]
    futures = {name: client.map(shard, shards, regime=regime) for name, regime in REGIMES.items()}
    return {name: np.concatenate(parts) for name, parts in client.gather(futures).items()}


def table_row(name: str, correlations: Correlations) -> list[str]:
    means, deviations = correlations.mean(axis=0), correlations.std(axis=0)
    best = int(means.argmax())
    cells = [f"{means[n]:.4f} ± {deviations[n]:.4f}" for n in (0, best, -1)]
    return [name, *cells, f"{LAMBDAS[best]:.2g}"]


def draw(results: dict[str, Correlations]) -> "Figure":
    figure, axes = panels(1, len(results), (10, 3.2), sharey=True)
    levels = np.linspace(0, 1.001, 101)
    for panel, (name, correlations) in zip(axes, results.items(), strict=True):
        finite = correlations[:, 1:-1]
        counts = np.column_stack([np.histogram(column, levels)[0] for column in finite.T])
        centres = (levels[1:] + levels[:-1]) / 2
        panel.pcolormesh(EXPONENTS, centres, np.log1p(counts), cmap="Blues")
        panel.plot(EXPONENTS, np.median(finite, axis=0), color=ORANGE, lw=1, label="median")
        panel.set(title=name, xlabel=r"$\log_{10} \lambda$", ylim=(0, 1.03))
    axes[0].set_ylabel("correlation with s")
    axes[0].legend(frameon=False, loc="lower left")
    return figure


@recipe
@click.option("--trials", type=click.IntRange(1), default=1000, show_default=True)
def main(work: Workspace, trials: int) -> None:
    """Sweep lambda over random problems in each of the paper's three regimes."""
    results = simulate(work.client, trials)
    print_table(
        ["common component", "GMIA(0)", "GMIA(best λ)", "mean", "best λ"],
        [table_row(name, correlations) for name, correlations in results.items()],
    )
    work.save(draw(results), "figure2")


if __name__ == "__main__":
    main()
