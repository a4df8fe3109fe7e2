"""The ICA lecture's first experiment: recover two sources from two mixtures of them."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gmia_dist.baselines import ica, pca
from pipelines.recipe import BLUE, GREY, ORANGE, Workspace, panels, print_table, recipe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Pair = NDArray[np.float64]  # (samples, 2)

SAMPLES, SHOWN = 5000, 300
PERIODS = 73, 47  # samples, of the sine and of the sawtooth
MIXING = np.array([[1.0, 0.6], [0.7, 1.0]])  # A, in x = As


def make_sources() -> Pair:
    """A sine and a sawtooth, each of mean 0 and variance 1."""
    sine, saw = np.arange(SAMPLES) / np.array(PERIODS)[:, None]
    sources = np.column_stack([np.sin(2 * np.pi * sine), saw % 1])
    return (sources - sources.mean(axis=0)) / sources.std(axis=0)


def matched(components: Pair, sources: Pair) -> Pair:
    """Components in the order and with the signs of the sources, which ICA cannot know."""
    alike = np.abs(sources.T @ components) / components.std(axis=0)
    ordered = components if alike.trace() >= alike[::-1].trace() else components[:, ::-1]
    return ordered * np.sign(np.vecdot(ordered.T, sources.T)) / ordered.std(axis=0)


def unmix(sources: Pair) -> dict[str, Pair]:
    mixtures = sources @ MIXING.T
    found = {
        "mixtures": mixtures,
        "PCA": pca(mixtures, 2).project(mixtures),
        "ICA, kurtosis": ica(mixtures, 2, contrast="kurtosis").project(mixtures),
        "ICA, negentropy": ica(mixtures, 2, contrast="negentropy").project(mixtures),
    }
    return {name: matched(components, sources) for name, components in found.items()}


def draw(pairs: dict[str, Pair]) -> "Figure":
    figure, axes = panels(2, len(pairs), (12, 4.2), sharey=True)
    for (name, pair), (signals, joint) in zip(pairs.items(), axes.T, strict=True):
        signals.set_prop_cycle(color=[BLUE, ORANGE])
        signals.plot(pair[:SHOWN], lw=1)
        signals.set(title=name, xlabel="sample")
        joint.plot(*pair.T, ".", color=GREY, ms=1)
        joint.set(xlabel="one against the other", xlim=(-3, 3))
    return figure


@recipe
def main(work: Workspace) -> None:
    """Mix a sine and a sawtooth, and unmix them by PCA and by ICA."""
    sources = make_sources()
    found = unmix(sources)
    print_table(
        ["correlation with", "the sine", "the sawtooth"],
        [
            [name, *(f"{r:.4f}" for r in (pair * sources).mean(axis=0))]
            for name, pair in found.items()
        ],
    )
    work.save(draw({"sources": sources, **found}), "unmixing")


if __name__ == "__main__":
    main()
