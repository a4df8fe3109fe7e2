"""The error rates of both face presets, each beside the mean in GMIA's place."""

from pathlib import Path
from typing import Any

import click

from pipelines.recipe import FOLDER, Workspace, print_table, rates, recipe

YALE = {"protocol": "leave-one-out", "label_pattern": r"(subject\d+)"}
CROP = {"crop": [45, 80, 150, 200]}
MEAN = {"lam": "inf"}

# source, preset, settings, options
RUNS: list[tuple[str, str, dict[str, Any], dict[str, Any]]] = [
    ("yale-centered", "faces-paper", CROP, YALE),
    ("yale-centered", "faces-paper", CROP | {"lam": 0}, YALE),
    ("yale-centered", "faces", CROP, YALE),
    ("yale", "faces", {}, YALE),
    ("yale-b-frontal.csv", "faces", {}, {}),
    ("yale-b-harsh.csv", "faces", {}, {}),
    ("orl.csv", "faces", {}, {}),
]


@recipe
@click.argument("data", type=FOLDER)
def main(work: Workspace, data: Path) -> None:
    """DATA is the folder that README.md describes."""
    rows = []
    for number, (source, preset, settings, options) in enumerate(RUNS):
        runs = (
            work.run(data / source, f"{number}-{name}", preset=preset, settings=each, **options)
            for name, each in (("gmia", settings), ("mean", settings | MEAN))
        )
        lam = f", lam={settings['lam']}" if "lam" in settings else ""
        rows.append([source, preset + lam, *map(rates, runs)])
    print_table(["source", "preset", "GMIA", "mean"], rows)


if __name__ == "__main__":
    main()
