"""Figure 5: mutual faces of synthetically lit images, scored against frontally lit ones."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click
import numpy as np
import pandas as pd
from PIL import Image

from pipelines.recipe import BLUE, FOLDER, GREY, ORANGE, Workspace, panels, print_table, recipe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LIT = re.compile(r"(?P<person>yaleB\d+)_P00A(?P<azimuth>[+-]\d+)E(?P<elevation>[+-]\d+)\.pgm")
INPUTS, MIXED = 20, 5  # images in a set, and basis images in each of them
LAMBDAS = [0, 0.01, 0.1, 1, 10, 100, np.inf]


def find_images(folder: Path) -> pd.DataFrame:
    """By path, each frontal image's `person`, and its lamp's `angle` to the camera in degrees."""
    found = {str(path): LIT.fullmatch(path.name) for path in sorted(folder.rglob("*.pgm"))}
    fields = {path: match.groupdict() for path, match in found.items() if match}
    if not fields:
        raise click.ClickException(f"{folder} holds no images such as yaleB01_P00A+000E+00.pgm")
    images = pd.DataFrame.from_dict(fields, orient="index")
    azimuth, elevation = (np.radians(images[name].astype(int)) for name in ("azimuth", "elevation"))
    return images.assign(angle=np.degrees(np.arccos(np.cos(azimuth) * np.cos(elevation))))


def write_sets(paths: pd.Index, sets: int, folder: Path) -> Iterator[tuple[Path, str, str]]:
    """Mix basis images by equation 20, and yield manifest rows in which each set is a label."""
    basis = np.stack([np.asarray(Image.open(path)) for path in paths])
    rng = np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    for number, image in np.ndindex(sets, INPUTS):
        chosen = basis[rng.choice(len(basis), MIXED, replace=False)]
        mixture = np.average(chosen, axis=0, weights=rng.uniform(size=MIXED))
        path = folder / f"{number}-{image}.pgm"
        Image.fromarray(mixture.round().astype(np.uint8)).save(path)
        yield path, f"set{number}", "enroll"


def table_row(lam: float, scores: pd.DataFrame, own: pd.Series, others: pd.Index) -> list[object]:
    """`scores` has a row for each image, and a column for each set."""
    rivals = scores.loc[others].to_numpy()
    return [
        f"{lam:g}",
        f"{own.mean():.3f} ± {own.std():.4f}",
        f"{rivals.mean():.3f} ± {rivals.std():.3f}",
        f"{(own - rivals.max(axis=0)).min():.3f}",
    ]


def draw(
    scores: dict[float, pd.DataFrame], test: str, others: pd.Index, angles: pd.Series
) -> "Figure":
    figure, (sweep, lamps) = panels(1, 2, (10, 3.6))
    for place, table in enumerate(scores.values()):
        for rows, colour, label in (others, GREY, "other people"), ([test], BLUE, "same person"):
            values = table.loc[rows].to_numpy().ravel()
            label = "" if place else label
            sweep.plot([place] * len(values), values, "_", ms=14, color=colour, label=label)
    sweep.set_xticks(range(len(scores)), [f"{lam:g}" for lam in scores])
    sweep.set(title="(a) frontally lit test images", xlabel="λ", ylabel="score", ylim=(0, 1))
    sweep.legend(frameon=False, loc="upper left", ncols=2)
    lamps.plot(angles, scores[0].loc[angles.index].mean(axis=1), "o", color=ORANGE)
    lamps.set(title="(b) basis images, GMIA(0)", xlabel="lamp's angle to the camera, degrees")
    lamps.set_ylim(0, 1)
    return figure


@recipe
@click.argument("yale_b", type=FOLDER)
@click.option("--person", default="yaleB01", show_default=True, help="Whose images are mixed.")
@click.option("--sets", type=click.IntRange(2), default=50, show_default=True)
def main(work: Workspace, yale_b: Path, person: str, sets: int) -> None:
    """Light one person of the cropped Yale B at random, and score their mutual faces."""
    images = find_images(yale_b)
    frontal, theirs = images["angle"] == 0, images["person"] == person
    tests, others = images.index[frontal & theirs], images.index[frontal & ~theirs]
    basis = images[theirs & ~frontal]
    if len(tests) != 1 or others.empty or len(basis) < MIXED:
        raise click.ClickException(
            f"{yale_b} must hold one A+000E+00 image of {person}, {MIXED} or more of them under "
            "other lamps, and an A+000E+00 image of somebody else. --person chooses whom."
        )
    probes = [(Path(path), "", "probe") for path in images.index[frontal | theirs]]
    mixtures = write_sets(basis.index, sets, work.folder / "mixtures")
    manifest = work.manifest("lighting", [*mixtures, *probes])

    scores = {}
    for lam in LAMBDAS:
        work.run(manifest, "lighting", preset="faces-paper", settings={"lam": lam}, strict=True)
        scores[lam] = work.scores("lighting").pivot(index="probe", columns="label", values="score")
    print_table(
        ["λ", "same person", "other people", "smallest lead over the best other"],
        [table_row(lam, table, table.loc[tests[0]], others) for lam, table in scores.items()],
    )
    by_lamp = scores[0].loc[basis.index].mean(axis=1)
    agreement = by_lamp.rank().corr(basis["angle"].rank())
    click.echo(f"Rank correlation of a basis image's score with its lamp's angle: {agreement:.2f}")
    work.save(draw(scores, tests[0], others, basis["angle"]), "figure5")


if __name__ == "__main__":
    main()
