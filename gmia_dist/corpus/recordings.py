"""The table of recordings that every kind of source is turned into."""

import fnmatch
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gmia_dist.corpus import listing
from gmia_dist.corpus.cells import refuse
from gmia_dist.corpus.tables import EXTRA
from gmia_dist.media.view import BOX, EYES
from gmia_dist.text import clean_label

# Every column, in order, with the value that means "not given".
DEFAULTS: dict[str, Any] = {
    "name": "",
    "url": "",
    "size": 0,
    "stamp": "",
    "label": "",
    "role": "enroll",
    "session": "",
    "group": "",
    "start": np.nan,
    "end": np.nan,
    "channel": -1,
    **dict.fromkeys(EYES + BOX, np.nan),
}


@dataclass(frozen=True)
class Corpus:
    """What a source holds.

    `recordings` has the columns of `DEFAULTS`, and a manifest's further ones as `extra:<heading>`.
    Its `group` is a probe's or calibration recording's id, an enrolled recording's gallery entry,
    or "" for background. `trials` is None when every pair is to be scored. Otherwise it has the
    columns `group` (as the list wrote it), `probe` (a probe's `group`), `target` (1, 0, or -1 if
    unknown) and `probe_id` (as the list wrote it).
    """

    medium: str  # "audio", "image" or "vectors"
    layout: str  # a few words on what was understood
    ignored: int  # files or rows passed over
    recordings: pd.DataFrame
    trials: pd.DataFrame | None = None


@dataclass(frozen=True)
class Request:
    """What the user asked of a source."""

    medium: str | None
    pattern: re.Pattern[str] | None
    excluded: Callable[[str], object] | None
    role: str | None
    needs_labels: bool

    def kept(self, cells: pd.DataFrame) -> NDArray[np.bool_]:
        """Which rows are excluded by neither their path nor their id."""
        kept = np.ones(len(cells), dtype=bool)
        if self.excluded:
            for _, column in cells.filter(["path", "name"]).items():
                kept &= np.array([not (text and self.excluded(text)) for text in column], bool)
        return kept


def plain_path(path: str) -> str:
    """The one spelling of a path or id, whichever system wrote it."""
    return clean_label(path).replace("\\", "/").removeprefix("./")


def exclusion(globs: Sequence[str]) -> Callable[[str], object] | None:
    """A test of whether a glob matches a path, or any run of its folders and file name."""
    if not globs:
        return None
    either = "|".join(fnmatch.translate(f"*/{plain_path(glob).strip('/')}/*") for glob in globs)
    match = re.compile(either).match
    return lambda path: match(f"/{plain_path(path)}/")


def complete(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the columns that a source did not give, and name each row's group."""
    given = DEFAULTS | {
        name: column.to_numpy() for name, column in rows.items() if column.notna().any()
    }
    role, group = np.asarray(given["role"], object), np.asarray(given["group"], object)
    entries = np.where(role == "enroll", given["label"], "")
    ids = np.where(group == "", given["name"], group)
    given["group"] = np.where((role == "probe") | (role == "calibration"), ids, entries)
    given["channel"] = np.nan_to_num(given["channel"], nan=-1).astype(np.int64)
    index = pd.RangeIndex(len(rows))
    absent = pd.Series(np.nan, index)  # one for all such columns, which pandas copies on writing
    columns = {
        name: absent if values is np.nan else pd.Series(values, index, type(DEFAULTS.get(name, "")))
        for name, values in given.items()
        if name in DEFAULTS or name.startswith(EXTRA)
    }
    return pd.DataFrame(columns, copy=False)


def find_files(
    location: str, paths: pd.Series, folders: Sequence[str], advice: str
) -> pd.DataFrame:
    """The `url`, `size` and `stamp` of each path that a list gives, indexed by its line.

    Relative paths start from the first of `folders` that holds the first of them.
    """
    codes, distinct = pd.factorize(paths.to_numpy(object))
    first = next((path for path in distinct if listing.is_relative(path)), None)
    if first and len(folders) > 1:
        holding = (folder for folder in folders if _look_up(folder, [first])["size"][0] >= 0)
        folders = [next(holding, folders[0])]
    found = _look_up(folders[0], distinct).take(codes).set_axis(paths.index)
    refuse(location, paths[found["size"] < 0], "no such file: {}", advice)
    return found


def _look_up(folder: str, paths: Sequence[str]) -> pd.DataFrame:
    found = listing.versions(listing.resolve(folder, paths))
    # A Mac stores an accent apart from its letter, and a keyboard types the two as one.
    absent = (row for row in found.index[found["size"] < 0] if not paths[row].isascii())
    if others := [(row, other) for row in absent for other in _spellings(paths[row])]:
        rows, spellings = map(list, zip(*others, strict=True))
        again = listing.versions(listing.resolve(folder, spellings)).set_axis(rows)
        again = again[again["size"] >= 0].groupby(level=0).first()
        found.loc[again.index] = again
    return found


def _spellings(path: str) -> list[str]:
    """The path with each of its names composed or decomposed, in a few dozen ways at most."""
    forms = [
        dict.fromkeys([unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)])
        for name in path.replace("\\", "/").split("/")
    ]
    mixed = map("/".join, islice(product(*forms), 32))
    return [*dict.fromkeys([*mixed, unicodedata.normalize("NFD", path)])]


def part_names(paths: pd.Series, rows: pd.DataFrame, span: str) -> NDArray[np.object_]:
    """Ids such as `a.wav`, `a.wav#t=1.5,4&channel=1` and `a.jpg#box=10,20,90,120`."""
    names = paths.to_numpy(object, copy=True)
    marks = np.full(len(rows), "#", dtype=object)
    parts = {span: ["start", "end"], "channel": ["channel"], "box": BOX, "eyes": EYES}
    for key, columns in parts.items():
        if columns[0] in rows:
            values = rows[columns].to_numpy(np.float64)
            named = ~np.isnan(values).all(axis=1)
            if key == "row" and (values[:, 1] == values[:, 0] + 1).all():
                values = values[:, :1]
            if key == "eyes":  # they name a face only where nothing else tells it from another
                named &= ambiguous(names, rows[columns])
            for row in np.flatnonzero(named):
                text = ",".join(f"{n:.15g}" if n == n else "" for n in values[row].tolist())
                names[row] += f"{marks[row]}{key}={text.rstrip(',')}"
            marks[named] = "&"
    return names


def ambiguous(names: NDArray[np.object_], rows: pd.DataFrame) -> NDArray[np.bool_]:
    """Which names are given to rows that differ."""
    index = pd.Index(names, dtype=object)
    shared = index.duplicated(keep=False)
    distinct = rows[shared].assign(name=names[shared]).drop_duplicates()["name"]
    return index.isin(distinct[distinct.duplicated()])


def shared_files(rows: pd.DataFrame) -> pd.Series:
    """Which rows are one of several spans of a file, and so of one session."""
    spans = rows.filter(["start", "end"]).notna().any(axis=1)
    return spans & rows["url"].duplicated(keep=False) if spans.any() else spans
