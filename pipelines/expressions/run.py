"""The ICA lecture's second experiment: expressions, by components in two orders."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np
from numpy.typing import NDArray

import gmia_dist
from gmia_dist.baselines import Subspace, ica, pca
from pipelines.recipe import BLUE, FOLDER, ORANGE, Workspace, panels, percent, print_table, recipe
from pipelines.yale.images import SETTINGS, find_photographs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Array = NDArray[Any]

EXPRESSIONS = ("happy", "normal", "sad", "sleepy", "surprised", "wink")
COMPONENTS = 40
TABULATED = (2, 5, 10, 20, COMPONENTS)


def read_faces(work: Workspace, yale: Path) -> tuple[Array, Array, Array]:
    """Cropped faces of mean 0 and variance 1, a row each, with their expressions and people."""
    photographs = find_photographs(yale, EXPRESSIONS)
    rows = [(each.path, f"{each.condition}/{each.person}", "enroll") for each in photographs]
    manifest = work.manifest("expressions", rows)
    work.run(manifest, "expressions", config=SETTINGS, protocol="none", strict=True)
    store = gmia_dist.open(work.store("expressions"))
    faces = store["spectra"].to_numpy()
    faces = (faces - faces.mean(axis=1, keepdims=True)) / faces.std(axis=1, keepdims=True)
    expressions, people = np.array([label.split("/") for label in store["owner"].to_numpy()]).T
    return faces, expressions, people


def independent_images(faces: Array) -> Subspace:
    """Coefficients on basis images that are independent from pixel to pixel, as in the lecture."""
    mean = faces.mean(axis=0)
    pixels = (faces - mean).T
    return Subspace(mean, np.linalg.pinv(ica(pixels, COMPONENTS).project(pixels)))


def hits(faces: Array, expressions: Array, held_out: Array) -> dict[str, Array]:
    """For each basis and order, the held-out faces that its first 1, 2, ... components get right.

    A face is given the expression whose mean is nearest. Held-out faces teach nothing.
    """
    known, labels = faces[~held_out], expressions[~held_out]
    names = np.unique(labels)
    means = np.stack([known[labels == name].mean(axis=0) for name in names])
    found = {}
    for method, basis in ("PCA", pca(known, COMPONENTS)), ("ICA", independent_images(known)):
        for order, axes in ("natural", basis), ("discriminability", basis.ranked(known, labels)):
            offsets = axes.project(faces[held_out])[:, None] - axes.project(means)
            guesses = names[np.cumsum(offsets**2, axis=2).argmin(axis=1)]
            right = (guesses == expressions[held_out, None]).sum(axis=0)
            found[f"{method}, {order} order"] = np.pad(right, (0, COMPONENTS - len(right)), "edge")
    return found


def draw(accuracy: dict[str, Array], chance: float) -> "Figure":
    figure, panel = panels(1, 1, (7, 4))
    for name, rates in accuracy.items():
        style = {
            "color": BLUE if "PCA" in name else ORANGE,
            "ls": ":" if "natural" in name else "-",
        }
        panel.plot(range(1, COMPONENTS + 1), 100 * rates, label=name, **style)
    panel.axhline(100 * chance, color="black", lw=0.6, label="chance")
    panel.set(xlabel="components", ylabel="expressions recognised, %", ylim=(0, 100))
    panel.legend(frameon=False, loc="upper left", ncols=2)
    return figure


@recipe
@click.argument("yale", type=FOLDER)
def main(work: Workspace, yale: Path) -> None:
    """Classify the expressions of the centred Yale faces, leaving out one person at a time."""
    faces, expressions, people = read_faces(work, yale)
    folds = [hits(faces, expressions, people == person) for person in np.unique(people)]
    accuracy = {name: np.sum([fold[name] for fold in folds], 0) / len(faces) for name in folds[0]}
    print_table(
        ["% recognised, by components", *map(str, TABULATED)],
        [[name, *(percent(rates[n - 1]) for n in TABULATED)] for name, rates in accuracy.items()],
    )
    work.save(draw(accuracy, 1 / len(set(expressions))), "expressions")


if __name__ == "__main__":
    main()
