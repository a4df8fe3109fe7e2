"""The files of the centred Yale faces."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import click

SETTINGS = Path(__file__).with_name("settings.toml")


class Photograph(NamedTuple):
    path: Path
    person: str
    condition: str  # such as "happy" or "leftlight"


def find_photographs(folder: Path, conditions: Collection[str] | None = None) -> list[Photograph]:
    """The images in a folder: all of them, or those taken under some conditions."""
    paths = sorted(folder.glob("subject*.*.pgm"))
    found = [Photograph(path, *path.name.split(".")[:2]) for path in paths]
    wanted = [each for each in found if conditions is None or each.condition in conditions]
    if len({each.person for each in wanted}) < 3:
        raise click.ClickException(
            f"{folder} must hold the centred Yale faces of three people or more, "
            f"in files such as subject01.{min(conditions or ['normal'])}.pgm"
        )
    return wanted
