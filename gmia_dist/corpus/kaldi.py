"""A Kaldi data directory: `wav.scp`, `utt2spk` and perhaps `segments`."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from gmia_dist import locations
from gmia_dist.corpus import labels, listing
from gmia_dist.corpus.recordings import Corpus, Request, check_spans, find_files, shared_files
from gmia_dist.corpus.tables import numbers, open_text, refuse
from gmia_dist.errors import InputError

ARCHIVE_OFFSET = re.compile(r".*\.ark:\d+")


def read_kaldi(folder: str, request: Request) -> Corpus:
    """The utterances of a data directory, named by their ids."""
    if request.medium not in (None, "audio"):
        raise InputError(
            f"{folder} is a Kaldi directory of audio, but the preset is for {request.medium}"
        )
    scp, segments, utt2spk = (f"{folder}/{name}" for name in ("wav.scp", "segments", "utt2spk"))
    has_segments, has_speakers = listing.versions([segments, utt2spk])
    entries = _read(scp, ["name", "path"], "<recording> <path>", counts={2}, splits=1)
    if has_segments:
        rows = _segments(segments, entries)
    else:
        rows = entries.assign(file=entries["name"], start=np.nan, end=np.nan, channel=-1)
    listed = len(rows)
    if excluded := request.excluded:
        paths = rows["file"].map(entries.set_index("name")["path"])
        pairs = zip(rows["name"], paths, strict=True)
        rows = rows[[not (excluded(name) or excluded(path)) for name, path in pairs]]
        if rows.empty:
            raise InputError(f"--exclude leaves none of the {listed:,} utterances of {folder}")

    rows = rows.join(_files(scp, entries[entries["name"].isin(rows["file"])]), on="file")
    rows["session"] = rows["file"].where(shared_files(rows), "")
    if request.pattern:
        rows["label"] = labels.by_pattern(rows["name"].tolist(), request.pattern).labels
        if request.needs_labels:
            labels.check_matched(folder, rows["name"].tolist(), rows["label"].tolist())
    elif has_speakers:
        speakers = _read(utt2spk, ["name", "label"], "<utterance> <speaker>", counts={2})
        rows["label"] = rows["name"].map(speakers.set_index("name")["label"]).fillna("")
        if request.needs_labels:
            unknown = rows["name"][rows["label"] == ""]
            refuse(
                segments if has_segments else scp,
                unknown,
                "{} has no speaker",
                "Add it to utt2spk.",
            )
    elif request.needs_labels:
        raise InputError(
            f"{folder} has wav.scp but no utt2spk. Add one, or take the labels from the "
            "utterance ids with --label-pattern."
        )
    layout = "Kaldi data directory" + (" with segments" if has_segments else "")
    return Corpus("audio", layout, listed - len(rows), rows)


def _read(
    location: str, columns: list[str], form: str, counts: set[int], splits: int = -1
) -> pd.DataFrame:
    with open_text(location) as text:
        split = (line.strip().split(None, splits) for line in text)
        lines = {number: fields for number, fields in enumerate(split, 1) if fields}
    if not lines:
        raise InputError(f"{location} is empty")
    wrong = pd.Series({n: len(fields) for n, fields in lines.items() if len(fields) not in counts})
    refuse(location, wrong, "the number of fields is {}", f"Each line should be: {form}")
    padded = [fields + [""] * (len(columns) - len(fields)) for fields in lines.values()]
    rows = pd.DataFrame(padded, index=list(lines), columns=columns, dtype=object)
    refuse(
        location,
        rows["name"][rows["name"].duplicated()],
        "{} is listed again",
        "Ids must be unique.",
    )
    return rows


def _segments(location: str, entries: pd.DataFrame) -> pd.DataFrame:
    form = "<utterance> <recording> <start> <end> [<channel>]"
    rows = _read(location, ["name", "file", "start", "end", "channel"], form, counts={2, 4, 5})
    unknown = rows["file"][~rows["file"].isin(entries["name"])]
    refuse(location, unknown, "the recording {} is unknown", "Add it to wav.scp.")
    for column in ("start", "end", "channel"):
        rows[column] = numbers(location, rows[column])
    rows["end"] = rows["end"].mask(rows["end"] == -1)  # Kaldi's "to the end of the file"
    check_spans(location, rows)
    return rows.assign(channel=rows["channel"].fillna(-1).astype(np.int64))


def _files(scp: str, entries: pd.DataFrame) -> pd.DataFrame:
    names, paths = entries["name"], entries["path"]
    refuse(
        scp,
        names[[path.endswith("|") or path.startswith("|") for path in paths]],
        "the entry for {} is a shell command, and commands are never run",
        "Write '<recording> <path of the audio file>' instead. SPHERE, FLAC, MP3 and m4a are read "
        "as they are, at any rate, and a fifth field in `segments` picks a channel.",
    )
    refuse(
        scp,
        names[[bool(ARCHIVE_OFFSET.fullmatch(path)) for path in paths]],
        "the entry for {} points into an archive",
        "Write each recording to a file of its own with wav-copy, and list those.",
    )
    advice = "Paths are relative to the data directory, a folder above it, or the current folder."
    return find_files(scp, paths, _base(listing.parent(scp), paths), advice).set_index(names)


def _base(folder: str, paths: pd.Series) -> str:
    """Kaldi's paths are relative to the recipe, which is usually two folders above the data."""
    relative = next((p for p in paths if not (p.startswith("/") or locations.is_url(p))), None)
    if relative is None or locations.is_url(folder):
        return folder
    bases = map(str, [Path(folder), *Path(folder).parents, Path.cwd()])
    found = (b for b in bases if listing.local_version(listing.resolve(b, [relative])[0]))
    return next(found, folder)
