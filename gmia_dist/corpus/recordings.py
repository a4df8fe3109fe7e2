"""The table of recordings that every kind of source is turned into."""

import fnmatch
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gmia_dist.corpus import kinds, listing
from gmia_dist.corpus.tables import refuse
from gmia_dist.errors import InputError
from gmia_dist.media.sound import MAX_CHANNELS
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
EXTRA = "extra:"  # before the heading of each further column of a manifest


@dataclass(frozen=True)
class Corpus:
    """What a source holds.

    `recordings` has the columns of `DEFAULTS`. Its `group` is a probe's id, an enrolled
    recording's gallery entry, or "" for background. `trials` has the columns `group`, `probe`
    and `target` (1, 0, or -1 if unknown), and is None when every pair is to be scored.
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


def exclusion(globs: Sequence[str]) -> Callable[[str], object] | None:
    """A test of whether a glob matches a path, or any run of its folders and file name."""
    if not globs:
        return None
    either = "|".join(
        fnmatch.translate(f"*/{glob.removeprefix('./').strip('/')}/*") for glob in globs
    )
    match = re.compile(either).match
    return lambda path: match("/" + path.replace("\\", "/") + "/")


def complete(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the columns that a source did not give, and name each row's group."""
    rows = rows.assign(**{name: value for name, value in DEFAULTS.items() if name not in rows})
    rows["label"] = rows["label"].map(clean_label)
    probe_ids = rows["group"].where(rows["group"] != "", rows["name"])
    entries = rows["label"].where(rows["role"] == "enroll", "")
    rows["group"] = probe_ids.where(rows["role"].isin(["probe", "calibration"]), entries)
    return rows[[*DEFAULTS, *(name for name in rows if name.startswith(EXTRA))]]


def find_files(location: str, paths: pd.Series, folder: str, advice: str) -> pd.DataFrame:
    """The `url`, `size` and `stamp` of each path that a list gives, indexed by its line."""
    urls = listing.resolve(folder, paths.tolist())
    found = listing.versions(urls)
    refuse(location, paths[[version is None for version in found]], "no such file: {}", advice)
    return pd.DataFrame(found, columns=["size", "stamp"], index=paths.index).assign(url=urls)


def listed_medium(location: str, rows: pd.DataFrame, asked: str | None) -> str:
    """The medium of the files that a list names."""
    media = kinds.media_of(rows["url"].tolist(), rows["size"].tolist())
    found = kinds.commonest(media)
    if asked and found and asked not in media:
        raise InputError(f"{location} lists {found} files, but the preset is for {asked}")
    if not (medium := asked or found):
        raise InputError(
            f"{location} lists no file known as audio, an image or .npy vectors. "
            "If they are one of these, say which with --preset."
        )
    return medium


def check_spans(location: str, rows: pd.DataFrame) -> None:
    """Refuse a `start`, `end` or `channel` that no file could have."""
    start, end, channel = rows["start"], rows["end"], rows["channel"]
    advice = "Both count seconds from the beginning of the file."
    refuse(location, start[start < 0], "the start, {:g}, is negative", advice)
    refuse(location, end[end <= start.fillna(0)], "the end, {:g}, is not after the start", advice)
    refuse(
        location,
        channel[channel.notna() & ~channel.isin(range(MAX_CHANNELS))],
        "there is no channel {:g}",
        f"Channels are counted from 0 to {MAX_CHANNELS - 1}.",
    )


def shared_files(rows: pd.DataFrame) -> pd.Series:
    """Which rows are one of several spans of a file, and so of one session."""
    spans = rows["start"].notna() | rows["end"].notna()
    return spans & rows["url"].duplicated(keep=False)
