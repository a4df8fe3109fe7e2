"""What `identify` and `verify` are given, as recordings to read."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from gmia_dist.locations import Location, locate, open_file
from gmia_dist.media.view import COLUMNS, View
from gmia_dist.stages.reading import views

Files = Location | Iterable[Location]
LISTS = (".csv", ".tsv", ".jsonl")  # how the name of a manifest ends


class Input(NamedTuple):
    name: str
    url: str
    open: Callable[[], BinaryIO]
    view: View


def inputs(files: Files, medium: str, view: View) -> Iterator[Input]:
    """Each file, and each recording of a folder or a manifest. `view` fills in what they omit."""
    for file in [files] if isinstance(files, str | os.PathLike) else files:
        name, url = os.fspath(file), locate(file)
        if not (name.lower().endswith(LISTS) or Path(url).is_dir()):
            yield Input(name, url, partial(open_file, url), view)
            continue
        from gmia_dist.corpus import read_corpus

        rows = read_corpus(url, medium=medium, role="probe").recordings
        folder = "" if name.lower().endswith(LISTS) else f"{name.rstrip('/')}/"
        listed = views({column: rows[column].to_numpy() for column in COLUMNS})
        for own, at, given in zip(rows["name"], rows["url"], listed, strict=True):
            filled = View._make(b if a is None else a for a, b in zip(given, view, strict=True))
            yield Input(folder + own, at, partial(open_file, at), filled)
