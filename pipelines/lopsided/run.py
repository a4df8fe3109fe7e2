"""Where GMIA beats the mean of a speaker's embeddings, and where it only ties."""

from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import pandas as pd
import soundfile

import gmia_dist
from gmia_dist.synthetic.channels import simulate
from pipelines.recipe import FILE, Workspace, print_table, rates, recipe

METHODS = ["cosine", "mean", "gmia"]
CALLS = 20  # telephone clips beside one clean clip

Row = tuple[Path, str, str]


def over_line(clips: list[Path], target: Path, seed: int) -> Path:
    """Write the clips, one after another, as one telephone call."""
    if not target.exists():
        sounds, hertz = zip(*(soundfile.read(clip, always_2d=True) for clip in clips), strict=True)
        samples = np.concatenate([sound.mean(axis=1) for sound in sounds])
        target.parent.mkdir(exist_ok=True)
        soundfile.write(target, simulate(samples, hertz[0], "line", seed), hertz[0])
    return target


def enrolments(speakers: dict[str, list[Path]], folder: Path) -> Iterator[tuple[str, list[Row]]]:
    """Each way to enrol the speakers: its name, and its rows of a manifest."""
    even, many, long = [], [], []
    for number, (label, (first, *rest)) in enumerate(speakers.items()):
        clips, seed = [rest[n % len(rest)] for n in range(CALLS)], number * CALLS
        calls = [over_line([c], folder / f"{seed + n}.flac", seed + n) for n, c in enumerate(clips)]
        call = over_line(clips, folder / f"{seed}-long.flac", seed)
        even += [(path, label, "enroll") for path in (first, *rest)]
        many += [(path, label, "enroll") for path in (first, *calls)]
        long += [(path, label, "enroll") for path in (first, call)]
    yield "clean clips", even
    yield f"one clean clip and {CALLS} short calls", many
    yield "one clean clip and one long call", long


@recipe
@click.argument("protocol", type=FILE)
@click.option("--network", type=FILE, help="A speaker network.  [default: the preset's]")
def main(work: Workspace, protocol: Path, network: Path | None) -> None:
    """Enrol the speakers of PROTOCOL, a manifest of clean speech with roles, in three ways."""
    table = pd.read_csv(protocol, dtype=str, keep_default_na=False)
    if not {"path", "label", "role"} <= set(table):
        raise click.ClickException(f"{protocol} needs the columns path, label and role")
    table["path"] = [protocol.parent / path for path in table["path"]]
    speakers = table[table["role"] == "enroll"].groupby("label")["path"].agg(list).to_dict()
    if not speakers or min(map(len, speakers.values())) < 2:
        raise click.ClickException(f"{protocol} must enrol two or more clips of each speaker")
    probes = table.loc[table["role"] == "probe", ["path", "label", "role"]].to_numpy().tolist()

    lines, settings = [], {"network": network or ""}
    for name, rows in enrolments(speakers, work.folder / "calls"):
        manifest = work.manifest("lopsided", rows + probes)
        work.run(manifest, "lopsided", preset="speech-neural", settings=settings)
        found = gmia_dist.compare(work.store("lopsided"), methods=METHODS, client=work.client)
        lines.append([name, *map(rates, found.methods.values())])
    print_table(["enrolment", "the network's cosine", "the mean", "GMIA"], lines)


if __name__ == "__main__":
    main()
