"""Speaker recognition on short sentences of speechocean762, each over its own telephone line."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from pipelines import unseen
from pipelines.headline import measure_speech, speech_options
from pipelines.recipe import FOLDER, Workspace, recipe

SENTENCES = 10  # of each speaker


def cast(folder: Path) -> Iterator[tuple[Path, str, str]]:
    """A speaker's first sentences enrol and probe in turn."""
    speakers = defaultdict(list)
    for path in sorted(folder.rglob(9 * "[0-9]" + ".[Ww][Aa][Vv]")):
        speakers[path.parent.name].append(path)
    if len(speakers) < 2:
        raise click.ClickException(
            f"{folder} must hold two speakers, in files such as WAVE/SPEAKER0001/000010011.WAV"
        )
    for speaker, paths in speakers.items():
        for number, path in enumerate(paths[:SENTENCES]):
            yield path, speaker, "probe" if number % 2 else "enroll"


@recipe
@click.argument("speechocean", type=FOLDER)
@click.option("--as-is", is_flag=True, help="The audio has crossed telephone lines already.")
@speech_options
def main(work: Workspace, speechocean: Path, as_is: bool, **options: Any) -> None:
    """Enrol every speaker on five sentences, and score five others against everybody."""
    rows = [
        (path if as_is else unseen.degraded(path, unseen.line, work.folder / "phone"), label, role)
        for path, label, role in cast(speechocean)
    ]
    measure_speech(work, "speechocean", {"phone": work.manifest("phone", rows)}, **options)


if __name__ == "__main__":
    main()
