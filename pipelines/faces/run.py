"""The preset `faces` on Extended Yale B, ORL and Yale, beside OpenCV's recognisers."""

from importlib.util import find_spec
from pathlib import Path

import click
import pandas as pd

import gmia_dist
from pipelines.faces import opencv
from pipelines.headline import Table, joined, measure, peers_option, show
from pipelines.lighting.run import find_images
from pipelines.recipe import FOLDER, Workspace, rates, recipe

FRONTAL, HARSH = 12, 77  # degrees from the lamp to the camera: Yale B's subsets 1 and 5
ENROLLED = 5  # of a person's ten images in ORL
LEAVE_ONE_OUT = {"protocol": "leave-one-out", "label_pattern": r"subject\d+"}


def yale_b_protocols(work: Workspace, folder: Path) -> dict[str, Path]:
    """Enrol under the most frontal light, or under the harshest, and probe under all the rest."""
    images = find_images(folder)
    enrolled = {"frontal": images["angle"] <= FRONTAL, "harsh": images["angle"] > HARSH}
    return {
        f"yale-b-{name}": work.manifest(
            f"yale-b-{name}", zip(images.index, images["person"], _roles(chosen), strict=True)
        )
        for name, chosen in enrolled.items()
    }


def orl_protocol(work: Workspace, folder: Path) -> Path:
    paths = [path for path in sorted(folder.rglob("s*/*.pgm")) if path.stem.isdigit()]
    if not paths:
        raise click.ClickException(f"{folder} holds no images such as s1/1.pgm")
    roles = _roles(pd.Series([int(path.stem) <= ENROLLED for path in paths]))
    rows = zip(paths, (path.parent.name for path in paths), roles, strict=True)
    return work.manifest("orl", rows)


def _roles(enrolled: pd.Series) -> pd.Series:
    return enrolled.map({True: "enroll", False: "probe"})


@recipe
@click.option("--yale-b", type=FOLDER, help="The cropped Extended Yale B.")
@click.option("--orl", type=FOLDER, help="The ORL Database of Faces.")
@click.option("--yale", type=FOLDER, help="The Yale Face Database, not centred.")
@peers_option
def main(
    work: Workspace, yale_b: Path | None, orl: Path | None, yale: Path | None, peers: bool
) -> None:
    """Score every probe against every enrolled person."""
    protocols = yale_b_protocols(work, yale_b) if yale_b else {}
    protocols |= {"orl": orl_protocol(work, orl)} if orl else {}
    if not (protocols or yale):
        raise click.UsageError("give --yale-b, --orl or --yale")
    if peers and not find_spec("cv2"):
        raise click.ClickException("install opencv-contrib-python-headless, or give --no-peers")
    table: Table = {}
    for name, manifest in protocols.items():
        table = joined(table, measure(work, name, {name: manifest}, "faces", {}, peers))
        for method, recogniser in opencv.RECOGNISERS.items() if peers else ():
            opencv.scores(manifest, *recogniser).to_csv(path := work.folder / "opencv.csv")
            table.setdefault(method, {})[name] = rates(gmia_dist.evaluate(path))
    if yale:
        found = measure(work, "yale", {"yale": yale}, "faces", {}, peers, **LEAVE_ONE_OUT)
        table = joined(table, found)
    show(table)


if __name__ == "__main__":
    main()
