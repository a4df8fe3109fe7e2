"""Kaldi's lists: a data directory's `wav.scp`, `segments` and `utt2spk`, and `xvector.scp`."""

import re
from array import array
from sys import intern

import numpy as np
import pandas as pd

from gmia_dist.corpus import listing
from gmia_dist.corpus.cells import numbers, refuse
from gmia_dist.corpus.manifests import FROM_RECIPE, Manifest
from gmia_dist.corpus.recordings import Request, shared_files
from gmia_dist.corpus.textfiles import open_text
from gmia_dist.errors import InputError
from gmia_dist.text import clean_label

ARCHIVE_OFFSET = re.compile(r"(.*):(\d{1,15})")


def read_directory(folder: str, request: Request) -> Manifest:
    """The utterances of a data directory, named by their ids."""
    scp, segments, utt2spk = (f"{folder}/{name}" for name in ("wav.scp", "segments", "utt2spk"))
    cells = entries = read_lines(scp, ["name", "path"], "<recording> <path>")
    location, layout, lines = scp, "Kaldi data directory", entries.index.to_series()
    if listing.is_file(segments):
        cells, location, layout = _segments(segments, entries), segments, f"{layout} with segments"
        lines = cells.pop("line")
    used = entries.loc[lines[request.kept(cells)].unique()]
    _refuse_commands(scp, used)
    refuse(
        scp,
        used["name"][used["path"].str.fullmatch(r".*\.ark:\d+")],
        "the entry for {} points into an archive",
        "Write each recording to a file of its own with wav-copy, and list those.",
    )
    if not request.pattern and listing.is_file(utt2spk):
        speakers = read_lines(utt2spk, ["name", "label"], "<utterance> <speaker>", counts={2})
        cells["label"] = cells["name"].map(speakers.set_index("name")["label"]).fillna("")
        if request.needs_labels:
            unknown = cells["name"][(cells["label"] == "") & request.kept(cells)]
            refuse(location, unknown, "{} has no speaker", "Add it to utt2spk.")
    unlabelled = f"{folder} has wav.scp but no utt2spk. Add one"
    folders, paths_at = listing.above(folder), (scp, lines)
    return Manifest(
        location,
        layout,
        cells,
        folders,
        FROM_RECIPE,
        unlabelled,
        by_name=True,
        paths_at=paths_at,
    )


def read_script(location: str) -> Manifest:
    """The entries of a script file, which are files or places in archives."""
    cells = read_lines(location, ["name", "path"], "<utterance> <archive>:<offset>")
    _refuse_commands(location, cells)
    ranges = cells["name"][cells["path"].str.endswith("]")]
    refuse(location, ranges, "the entry for {} is a range", "Copy the ranges out with copy-feats.")
    paths, offsets = [], np.full(len(cells), np.nan)
    for row, path in enumerate(cells.pop("path").tolist()):
        if match := ARCHIVE_OFFSET.fullmatch(path):
            path, offsets[row] = intern(match[1]), int(match[2])
        paths.append(path)
    cells = cells.assign(path=pd.Series(paths, cells.index, object), start=offsets, end=offsets + 1)
    folders = listing.above(listing.parent(location))
    return Manifest(
        location, "Kaldi script file", cells, folders, FROM_RECIPE, by_name=True, in_bulk=True
    )


def read_lines(
    location: str, columns: list[str], form: str, counts: set[int] | None = None
) -> pd.DataFrame:
    """Lines that begin with an id. Without `counts` of fields, the last runs to the line's end."""
    cells: list[str] = []
    lines, wrong = array("q"), {}
    with open_text(location) as text:
        for number, line in enumerate(text, 1):
            if fields := line.strip().split(None, -1 if counts else len(columns) - 1):
                if len(fields) not in (counts or {len(columns)}):
                    wrong[number] = len(fields)
                lines.append(number)
                cells += [clean_label(fields[0]), *fields[1:], *[""] * (len(columns) - len(fields))]
    if not lines:
        raise InputError(f"{location} is empty")
    refuse(location, pd.Series(wrong), "the number of fields is {}", f"Each line should be: {form}")
    table = np.array(cells, dtype=object).reshape(-1, len(columns))
    rows = pd.DataFrame(table, np.array(lines), columns, dtype=object)
    names = rows["name"]
    refuse(location, names[names.duplicated()], "{} is listed again", "Ids must be unique.")
    return rows


def _segments(location: str, entries: pd.DataFrame) -> pd.DataFrame:
    form = "<utterance> <recording> <start> <end> [<channel>]"
    rows = read_lines(location, ["name", "url", "start", "end", "channel"], form, counts={2, 4, 5})
    ids = rows["url"].map(clean_label)
    lines = ids.map(entries.index.to_series(entries["name"]))
    refuse(location, ids[lines.isna()], "the recording {} is unknown", "Add it to wav.scp.")
    for column in ("start", "end", "channel"):
        rows[column] = numbers(location, rows[column])
    rows["end"] = rows["end"].mask(rows["end"] == -1)  # Kaldi's "to the end of the file"
    rows = rows.assign(line=lines, path=lines.map(entries["path"]))
    return rows.assign(session=ids.where(shared_files(rows), "")).drop(columns="url")


def _refuse_commands(location: str, entries: pd.DataFrame) -> None:
    refuse(
        location,
        entries["name"][[path.endswith("|") or path.startswith("|") for path in entries["path"]]],
        "the entry for {} is a shell command, and commands are never run",
        "Write '<recording> <path of the audio file>' instead. SPHERE, FLAC, MP3 and m4a are read "
        "as they are, at any rate, and a fifth field in `segments` picks a channel. That counts "
        "from 0: write 0 for sph2pipe's -c 1 or sox's remix 1, and 1 for -c 2 or remix 2.",
    )
