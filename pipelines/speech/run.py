"""The error rates of the speech presets, a row for each step."""

from pathlib import Path
from typing import Any

import click

from pipelines.recipe import FILE, Workspace, print_table, rates, recipe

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
@click.argument("manifests", type=FILE, nargs=-1, required=True)
def main(work: Workspace, manifests: tuple[Path, ...]) -> None:
    """Each of MANIFESTS has the columns path, label and role."""
    rows = []
    for step, preset, settings in STEPS:
        options = {"preset": preset, "settings": settings, "forget": ["settings"]}
        runs = (work.run(each, f"{each.stem}-{preset}", **options) for each in manifests)
        rows.append([step, *map(rates, runs)])
    print_table(["step", *(each.stem for each in manifests)], rows)


if __name__ == "__main__":
    main()
