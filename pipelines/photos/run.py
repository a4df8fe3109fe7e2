"""Naming people in LFW's news photographs, from three photos of each."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click

from pipelines.headline import measure, peers_option, show
from pipelines.recipe import FOLDER, Workspace, recipe, settings_option

ENROLLED = 3  # photos of each person
FEWEST, MOST = 3, 6  # further photos of an enrolled person, as probes


def cast(folder: Path) -> Iterator[tuple[Path, str, str]]:
    """People with enough photos enrol. Those with one are strangers among the probes."""
    people = defaultdict(list)
    for path in sorted(folder.rglob("*_[0-9][0-9][0-9][0-9].jpg")):
        people[path.parent.name].append(path)
    if sum(len(paths) >= ENROLLED + FEWEST for paths in people.values()) < 2:
        raise click.ClickException(
            f"{folder} must hold two people with {ENROLLED + FEWEST} photos each, "
            "in files such as Al_Gore/Al_Gore_0001.jpg"
        )
    for person, paths in people.items():
        if len(paths) == 1:
            yield paths[0], person, "probe"
        elif len(paths) >= ENROLLED + FEWEST:
            for number, path in enumerate(paths[: ENROLLED + MOST]):
                yield path, person, "enroll" if number < ENROLLED else "probe"


@recipe
@click.argument("lfw", type=FOLDER)
@settings_option
@peers_option
def main(work: Workspace, lfw: Path, settings: dict[str, str], peers: bool) -> None:
    """Score every probe against every enrolled person."""
    show(measure(work, "lfw", {"lfw": work.manifest("lfw", cast(lfw))}, "photos", settings, peers))


if __name__ == "__main__":
    main()
