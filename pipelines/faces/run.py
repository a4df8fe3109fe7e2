"""Print the error rates of both face presets, each beside the mean in GMIA's place.

Usage: python pipelines/faces/run.py DATA

DATA is the folder that README.md describes.
"""

import sys
import tempfile
from pathlib import Path

import gmia_dist

YALE = {"protocol": "leave-one-out", "label_pattern": r"(subject\d+)"}
CROP = {"crop": [45, 80, 150, 200]}
MEAN = {"lam": "inf"}

# source, preset, settings, options
RUNS = [
    ("yale-centered", "faces-paper", CROP, YALE),
    ("yale-centered", "faces-paper", CROP | {"lam": 0}, YALE),
    ("yale-centered", "faces", CROP, YALE),
    ("yale", "faces", {}, YALE),
    ("yale-b-frontal.csv", "faces", {}, {}),
    ("yale-b-harsh.csv", "faces", {}, {}),
    ("orl.csv", "faces", {}, {}),
]


def error_rates(source, preset, settings, options):
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "faces.zarr"
        result = gmia_dist.run(source, store, preset=preset, settings=settings, **options)
    return f"{100 * result.eer:.2f} / {100 * (1 - result.identification_rate):.2f}"


def main(data):
    print("| source | preset | GMIA: EER / rank-1 error, % | mean |\n| --- | --- | --- | --- |")
    for source, preset, settings, options in RUNS:
        gmia, mean = (
            error_rates(data / source, preset, each, options)
            for each in (settings, settings | MEAN)
        )
        lam = f", `lam={settings['lam']}`" if "lam" in settings else ""
        print(f"| `{source}` | `{preset}`{lam} | {gmia} | {mean} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
