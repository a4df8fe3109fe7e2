"""The error rates of the speech presets, a row for each step."""

from pathlib import Path
from typing import Any

import click

from pipelines.recipe import FOLDER, Workspace, print_table, rates, recipe

SOURCES = ["phone.csv", "audiobooks.csv"]
MEAN = {"lam": "inf"}
VOICE = {"spectrum_weight": 0}

# step, preset, settings
STEPS: list[tuple[str, str, dict[str, Any]]] = [
    ("the paper's pipeline", "speech-paper", {}),
    ("the same, with the mean in GMIA's place", "speech-paper", MEAN),
    ("GMIA on sound offsets", "speech", VOICE | {"whiten": False, "cohort": False}),
    ("+ within-speaker whitening", "speech", VOICE | {"cohort": False}),
    ("+ cohort normalisation", "speech", VOICE),
    ("+ the spectrum part: the default", "speech", {}),
    ("the default, with the mean in GMIA's place", "speech", MEAN),
]


@recipe
@click.argument("data", type=FOLDER)
def main(work: Workspace, data: Path) -> None:
    """DATA is the folder that README.md describes."""
    rows = []
    for number, (step, preset, settings) in enumerate(STEPS):
        runs = (
            work.run(
                data / source, f"{number}-{Path(source).stem}", preset=preset, settings=settings
            )
            for source in SOURCES
        )
        rows.append([step, *map(rates, runs)])
    print_table(["step", *SOURCES], rows)


if __name__ == "__main__":
    main()
