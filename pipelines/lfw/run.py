"""Face verification on LFW's official ten folds of pairs."""

from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray

from pipelines.recipe import FILE, FOLDER, Workspace, print_table, recipe


def cast(folder: Path, pairs: Path) -> Iterator[tuple[Path, str, str]]:
    """The listed photos, and those of everybody whom the list does not name.

    Unlisted photos of listed people are left out, or the background would know their faces.
    """
    listed = set()
    for cells in map(str.split, pairs.read_text().splitlines()[1:]):
        both = [cells[:2], cells[::2]] if len(cells) == 3 else [cells[:2], cells[2:]]
        listed |= {(name, f"{name}_{number.zfill(4)}") for name, number in filter(None, both)}
    tested = {name for name, _ in listed}
    for path in sorted(folder.rglob("*/*.jpg")):
        if path.parent.name not in tested or (path.parent.name, path.stem) in listed:
            yield path, path.parent.name, ""


def accuracies(scores: NDArray[np.float64], same: NDArray[np.bool_], folds: int) -> list[float]:
    """Of each fold, at the threshold that is best on the other folds."""
    fold, found = np.arange(len(scores)) * folds // len(scores), []
    for tested in fold == np.arange(folds)[:, None]:
        levels = np.unique(scores[~tested])
        thresholds = (levels[1:] + levels[:-1]) / 2
        right = (scores > thresholds[:, None]) == same
        found.append(float(right[right[:, ~tested].sum(axis=1).argmax(), tested].mean()))
    return found


@recipe
@click.argument("lfw", type=FOLDER)
@click.argument("pairs", type=FILE)
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="A setting of photos.")
def main(work: Workspace, lfw: Path, pairs: Path, settings: tuple[str, ...]) -> None:
    """Score the PAIRS of the photos in LFW, and print the mean accuracy over their folds."""
    heading = pairs.read_text().partition("\n")[0].split()
    if len(heading) != 2 or not "".join(heading).isdigit() or int(heading[0]) < 2:
        raise click.ClickException(f"{pairs} does not begin with its folds and pairs, as `10 300`")
    changes = dict(each.partition("=")[::2] for each in settings)
    manifest = work.manifest("lfw", cast(lfw, pairs))
    summary = work.run(manifest, "lfw", preset="photos", trials=pairs, settings=changes)
    trials, folds = work.scores("lfw"), int(heading[0])
    if len(trials) != (listed := 2 * folds * int(heading[1])):
        raise click.ClickException(
            f"{len(trials):,} pairs were scored, where {pairs} announces {listed:,}, so the folds "
            f"are not the official ones. `gmia-dist info {work.store('lfw')}` names skipped photos."
        )
    each = 100 * np.array(
        accuracies(trials["score"].to_numpy(), trials["target"].to_numpy() == 1, folds)
    )
    accuracy = f"{each.mean():.2f} ± {each.std(ddof=1) / folds**0.5:.2f}"
    print_table(
        ["pairs", "accuracy %", "EER %"],
        [[len(trials), accuracy, f"{100 * (summary.eer or 0):.2f}"]],
    )


if __name__ == "__main__":
    main()
