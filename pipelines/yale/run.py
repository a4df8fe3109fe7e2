"""Table 1: identification on the Yale faces, by GMIA, Eigenfaces and Fisherfaces."""

from pathlib import Path
from typing import Any

import click

import gmia_dist
from pipelines.recipe import FOLDER, Workspace, percent, print_table, recipe
from pipelines.yale.images import SETTINGS, find_photographs

LAMPS = ("centerlight", "leftlight", "rightlight")
METHODS = {
    "gmia": "GMIA",
    "gmia-0": "GMIA(0)",
    "mean": "mean",
    "pca": "Eigenfaces",
    "pca-3": "Eigenfaces without the first three",
    "kernel-pca": "kernel PCA",
    "lda": "Fisherfaces",
}


def errors(work: Workspace, name: str, rows: list[tuple[Path, str, str]], **crop: Any) -> list[str]:
    """Each method's identification error, by leave-one-out unless the rows name probes."""
    work.run(work.manifest(name, rows), name, config=SETTINGS, settings=crop, strict=True)
    found = gmia_dist.compare(work.store(name), methods=list(METHODS), client=work.client).methods
    rates = [found[key].metrics.identification_rate if key in found else None for key in METHODS]
    return [percent(None if rate is None else 1 - rate) for rate in rates]


@recipe
@click.argument("yale", type=FOLDER)
def main(work: Workspace, yale: Path) -> None:
    """Measure each part of table 1 on the centred Yale faces."""
    photographs = find_photographs(yale)
    everything = [(each.path, each.person, "enroll") for each in photographs]
    lit = [(each.path, each.person, "enroll") for each in find_photographs(yale, LAMPS)]
    unseen = [
        (each.path, each.person, "probe" if each.condition in LAMPS else "enroll")
        for each in photographs
    ]
    columns = {
        "cropped": errors(work, "cropped", everything),
        "full face": errors(work, "full", everything, crop=None),
        "illumination only": errors(work, "illumination", lit),
        "unseen illumination": errors(work, "unseen", unseen),
    }
    print_table(["error %", *columns], zip(METHODS.values(), *columns.values(), strict=True))


if __name__ == "__main__":
    main()
