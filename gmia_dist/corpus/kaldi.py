"""A Kaldi data directory: `wav.scp`, `utt2spk` and perhaps `segments`."""

import re

import pandas as pd

from gmia_dist.corpus import labels, listing
from gmia_dist.corpus.recordings import Corpus, Request, find_files, shared_files
from gmia_dist.corpus.spans import check_spans
from gmia_dist.corpus.tables import numbers, open_text, refuse
from gmia_dist.errors import InputError
from gmia_dist.text import clean_label

ARCHIVE_OFFSET = re.compile(r".*\.ark:\d+")


def read_kaldi(folder: str, request: Request) -> Corpus:
    """The utterances of a data directory, named by their ids."""
    if request.medium not in (None, "audio"):
        raise InputError(
            f"{folder} is a Kaldi directory of audio, but the preset is for {request.medium}"
        )
    scp, segments, utt2spk = (f"{folder}/{name}" for name in ("wav.scp", "segments", "utt2spk"))
    has_segments, has_speakers = listing.is_file(segments), listing.is_file(utt2spk)
    entries = _read(scp, ["name", "path"], "<recording> <path>", counts={2}, splits=1)
    rows = _segments(segments, entries) if has_segments else entries.assign(file=entries["name"])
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
        names = rows["name"].tolist()
        rows["label"] = labels.by_pattern(folder, names, request.pattern, request.needs_labels)[0]
    elif has_speakers:
        speakers = _read(utt2spk, ["name", "label"], "<utterance> <speaker>", counts={2})
        spoken = speakers["label"].map(clean_label).set_axis(speakers["name"])
        rows["label"] = rows["name"].map(spoken).fillna("")
        if request.needs_labels:
            unknown, where = rows["name"][rows["label"] == ""], segments if has_segments else scp
            refuse(where, unknown, "{} has no speaker", "Add it to utt2spk.")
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
    names = rows["name"] = rows["name"].map(clean_label)
    refuse(location, names[names.duplicated()], "{} is listed again", "Ids must be unique.")
    return rows


def _segments(location: str, entries: pd.DataFrame) -> pd.DataFrame:
    form = "<utterance> <recording> <start> <end> [<channel>]"
    rows = _read(location, ["name", "file", "start", "end", "channel"], form, counts={2, 4, 5})
    rows["file"] = rows["file"].map(clean_label)
    unknown = rows["file"][~rows["file"].isin(entries["name"])]
    refuse(location, unknown, "the recording {} is unknown", "Add it to wav.scp.")
    for column in ("start", "end", "channel"):
        rows[column] = numbers(location, rows[column])
    rows["end"] = rows["end"].mask(rows["end"] == -1)  # Kaldi's "to the end of the file"
    check_spans(location, rows)
    return rows


def _files(scp: str, entries: pd.DataFrame) -> pd.DataFrame:
    names, paths = entries["name"], entries["path"]
    refuse(
        scp,
        names[[path.endswith("|") or path.startswith("|") for path in paths]],
        "the entry for {} is a shell command, and commands are never run",
        "Write '<recording> <path of the audio file>' instead. SPHERE, FLAC, MP3 and m4a are read "
        "as they are, at any rate, and a fifth field in `segments` picks a channel. That counts "
        "from 0: write 0 for sph2pipe's -c 1 or sox's remix 1, and 1 for -c 2 or remix 2.",
    )
    refuse(
        scp,
        names[[bool(ARCHIVE_OFFSET.fullmatch(path)) for path in paths]],
        "the entry for {} points into an archive",
        "Write each recording to a file of its own with wav-copy, and list those.",
    )
    advice = "Paths are relative to the data directory, a folder above it, or the current folder."
    # They start from the recipe, which is usually two folders above the data.
    return find_files(scp, paths, listing.above(listing.parent(scp)), advice).set_index(names)
