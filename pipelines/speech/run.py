"""Print the error rates of the speech presets, a row for each step.

Usage: python pipelines/speech/run.py DATA

DATA is the folder that README.md describes.
"""

import sys
import tempfile
from pathlib import Path

import gmia_dist

SOURCES = ["phone.csv", "audiobooks.csv"]
MEAN = {"lam": "inf"}
VOICE = {"spectrum_weight": 0}

# step, preset, settings
STEPS = [
    ("the paper's pipeline", "speech-paper", {}),
    ("the same, with the mean in GMIA's place", "speech-paper", MEAN),
    ("GMIA on sound offsets", "speech", VOICE | {"whiten": False, "cohort": False}),
    ("+ within-speaker whitening", "speech", VOICE | {"cohort": False}),
    ("+ cohort normalisation", "speech", VOICE),
    ("+ the spectrum part: the default", "speech", {}),
    ("the default, with the mean in GMIA's place", "speech", MEAN),
]


def error_rates(source, store, preset, settings):
    result = gmia_dist.run(source, store, preset=preset, settings=settings)
    return f"{100 * result.eer:.2f} / {100 * (1 - result.identification_rate):.1f}"


def main(data):
    print(f"| step | {' | '.join(SOURCES)} |\n| --- | --- | --- |")
    for step, preset, settings in STEPS:
        with tempfile.TemporaryDirectory() as folder:
            rates = [
                error_rates(data / source, Path(folder) / f"{source}.zarr", preset, settings)
                for source in SOURCES
            ]
        print(f"| {step} | {' | '.join(rates)} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
