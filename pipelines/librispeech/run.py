"""Speaker recognition across the chapters of LibriSpeech."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click

from pipelines.recipe import FOLDER, Workspace, percent, print_table, recipe

ENROLLED = 5  # utterances of each speaker


def cast(folder: Path) -> Iterator[tuple[Path, str, str]]:
    """Enrol on a speaker's first chapter and probe on the rest. With one, they are background."""
    speakers: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path in sorted(folder.rglob("*-*-*.flac")):
        speakers[path.parent.parent.name][path.parent.name].append(path)
    if sum(len(chapters) > 1 for chapters in speakers.values()) < 2:
        raise click.ClickException(
            f"{folder} must hold two speakers with two chapters each, "
            "in files such as 1272/128104/1272-128104-0000.flac"
        )
    for speaker, chapters in speakers.items():
        first, *later = chapters.values()
        yield from ((path, speaker, "enroll") for path in first[:ENROLLED] if later)
        yield from ((path, speaker, "probe") for chapter in later for path in chapter)
        yield from ((path, speaker, "background") for path in first if not later)


@recipe
@click.argument("librispeech", type=FOLDER)
def main(work: Workspace, librispeech: Path) -> None:
    """Score every utterance of later chapters against every enrolled speaker."""
    manifest = work.manifest("librispeech", cast(librispeech))
    rows = []
    for preset in ("speech", "speech-paper"):
        result = work.run(manifest, preset, preset=preset)
        rows.append([f"`{preset}`", percent(result.eer), percent(result.identification_rate)])
    click.echo(", ".join(f"{count:,} {role}" for role, count in result.roles.items()) + "\n")
    print_table(["preset", "EER %", "identification %"], rows)


if __name__ == "__main__":
    main()
