"""Speaker recognition across the chapters of LibriSpeech, and across channels."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import soundfile

from pipelines import unseen
from pipelines.headline import measure_speech, speech_options
from pipelines.recipe import FOLDER, Workspace, recipe

ENROLLED = 5  # utterances of a speaker's first chapter
CHAPTERS, PROBED = 3, 6  # later chapters, and utterances of each
SECONDS = 6  # at the start of each utterance
CHANNELS = {"codecs": unseen.codec, "hall": unseen.hall}


def cast(folder: Path) -> Iterator[tuple[Path, str, str]]:
    """Enrol on a speaker's first chapter and probe on later ones.

    Speakers of a training subset, and those with one chapter, are background.
    """
    speakers: dict[Path, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path in sorted(folder.rglob("*-*-*.flac")):
        speakers[path.parent.parent][path.parent.name].append(path)
    tested = [
        home
        for home, chapters in speakers.items()
        if len(chapters) > 1 and not home.parent.name.startswith("train-")
    ]
    if not 2 <= len(tested) < len(speakers):
        raise click.ClickException(
            f"{folder} must hold two speakers with two chapters each, and a speaker for the "
            "background, in files such as dev-clean/1272/128104/1272-128104-0000.flac"
        )
    for home, chapters in speakers.items():
        first, *later = chapters.values()
        role, later = ("enroll", later[:CHAPTERS]) if home in tested else ("background", [])
        yield from ((path, home.name, role) for path in first[:ENROLLED])
        yield from ((path, home.name, "probe") for chapter in later for path in chapter[:PROBED])


def protocols(work: Workspace, folder: Path) -> dict[str, Path]:
    """A manifest with the probes as they are, and one for each channel that they cross."""
    rows = list(cast(folder))
    # The talkers in the hall are nobody whom the gallery knows.
    others = {label: path for path, label, role in rows if role == "background"}
    babble = [unseen.read(path, SECONDS) for path in others.values()]

    def manifest(name: str) -> Path:
        listed = []
        for path, label, role in rows:
            if role == "probe" and name in CHANNELS:
                path = unseen.degraded(path, CHANNELS[name], work.folder / name, babble, SECONDS)
            long = path.is_relative_to(folder) and soundfile.info(path).duration > SECONDS
            listed.append((path, label, role, SECONDS if long else ""))
        return work.manifest(name, listed, "end")

    return {name: manifest(name) for name in ("audiobooks", *CHANNELS)}


@recipe
@click.argument("librispeech", type=FOLDER)
@speech_options
def main(work: Workspace, librispeech: Path, **options: Any) -> None:
    """Score utterances of later chapters against every enrolled speaker."""
    measure_speech(work, "librispeech", protocols(work, librispeech), **options)


if __name__ == "__main__":
    main()
