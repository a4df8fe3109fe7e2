"""Speaker verification on a VoxCeleb trial list."""

from collections import defaultdict
from collections.abc import Iterator
from math import ceil
from pathlib import Path

import click

from pipelines.recipe import FILE, FOLDER, Workspace, recipe

BACKGROUND = 10  # the most recordings of each speaker whom the list does not name


def cast(folder: Path, trials: Path) -> Iterator[tuple[Path, str, str]]:
    """The listed recordings, and a few of every other speaker, spread over their videos.

    Unlisted recordings of listed speakers are left out, or the background would know their voices.
    The list sets the roles.
    """
    listed = {word for word in trials.read_text(errors="replace").split() if "/" in word}
    tested = {name.partition("/")[0] for name in listed}
    speakers = defaultdict(list)
    for path in sorted(folder.rglob("id*/*/*.wav")):
        speakers[path.parts[-3]].append(path)
    if tested.isdisjoint(speakers):
        raise click.ClickException(
            f"{folder} holds none of the speakers of {trials}. "
            "Both should have paths such as id10270/x6uYqmx31kE/00001.wav"
        )
    for speaker, paths in speakers.items():
        if speaker in tested:
            chosen = [path for path in paths if "/".join(path.parts[-3:]) in listed]
        else:
            chosen = paths[:: ceil(len(paths) / BACKGROUND)]
        yield from ((path, speaker, "") for path in chosen)


@recipe
@click.argument("voxceleb", type=FOLDER)
@click.argument("trials", type=FILE)
def main(work: Workspace, voxceleb: Path, trials: Path) -> None:
    """Score the pairs of TRIALS, with a background model of the other speakers in VOXCELEB."""
    manifest = work.manifest("voxceleb", cast(voxceleb, trials))
    click.echo(work.run(manifest, "voxceleb", preset="speech", trials=trials))


if __name__ == "__main__":
    main()
