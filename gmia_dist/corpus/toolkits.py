"""Manifests as tables, JSON and DataFrames: ours, and those of the field's toolkits."""

import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from gmia_dist.corpus import lhotse, listing
from gmia_dist.corpus.cells import numbers
from gmia_dist.corpus.manifests import COLUMNS, FROM_RECIPE, Manifest
from gmia_dist.corpus.tables import EXTRA, MAX_COLUMNS, Table, as_cells, find_table
from gmia_dist.corpus.textfiles import open_text
from gmia_dist.errors import InputError
from gmia_dist.text import some

DATA_ROOT = re.compile(r"^(?:\$\w+|\$?\{\w+\})/*")  # which SpeechBrain fills in as it loads
SHORTEST_SAMPLES = 400  # spans of whole numbers that are usually shorter count seconds


def read_table(location: str) -> Manifest:
    """Our manifest, Common Voice's or SpeechBrain's."""
    table, folder = find_table(location, COLUMNS, required=["path"]), listing.parent(location)
    headings = set(table.headings)
    if "client_id" in headings and headings & {"sentence", "prompt"}:
        return _common_voice(table, folder)
    layout = f"manifest with {some([name for name in table.headings if name], 12)}"
    manifest = Manifest(location, layout, table.read(), [folder], commas=table.commas)
    if {"up_votes", "filename"} <= headings:
        return replace(
            manifest,
            folders=[folder, posixpath.splitext(location)[0]],  # Kaggle's copy is a folder deeper
            unlabelled=f"{location} is of Common Voice's 2017 release, which names no speakers. "
            "Give it as --probes, or add a column `label`",
        )
    is_speechbrain = "id" in headings and table.headings[table.names.index("path")] == "wav"
    return _speechbrain(manifest) if is_speechbrain else manifest


def _common_voice(table: Table, folder: str) -> Manifest:
    if "reason" in table.headings:
        raise InputError(
            f"{table.location} lists who reported each recording, and not who speaks in it. "
            "Give the table named ss-corpus instead."
        )
    # The quotes in its sentences are unescaped, unless a spreadsheet has saved it since.
    cells = table.read(quoted=table.separator != "\t" or "".join(table.sample)[:1] == '"')
    bare = ~cells["path"].str.contains(".", regex=False) & (cells["path"] != "")
    cells["path"] = cells["path"].mask(bare, cells["path"][bare] + ".mp3")  # in Corpus 1
    folders = [f"{folder}/clips", f"{folder}/audios", folder]
    advice = "Common Voice keeps its audio in clips/ or audios/, beside the table."
    return Manifest(table.location, "Common Voice table", cells, folders, advice)


def read_frame(frame: pd.DataFrame) -> Manifest:
    """A manifest that is in memory."""
    named = [name for name in frame.index.names if name and name not in frame]
    cells = as_cells(frame.reset_index(named).reset_index(drop=True), COLUMNS).rename_axis("row")
    if "path" not in cells:
        raise InputError(
            f"the DataFrame has no column 'path', only {some(list(frame))}. "
            "If it holds vectors, save it with to_parquet and give that file."
        )
    layout = f"DataFrame with {some(list(frame), 12)}"
    advice = "Paths are relative to the current folder."
    return Manifest("the DataFrame", layout, cells, [str(Path.cwd())], advice)


def read_json(location: str) -> Manifest:
    """Lhotse's, NeMo's or SpeechBrain's manifest, or any other with our columns as keys."""
    records = _records(location)
    first = next(records, (0, {}))
    records, layout = chain([first], records), "JSON manifest"
    if lhotse.is_manifest(first[1]):
        location, records = lhotse.flatten(location, _records)
        layout = "Lhotse manifest"
    rows: dict[str, list[Any]] = {}
    row = 0
    for row, (_, record) in enumerate(records):
        if isinstance(wav := record.get("wav"), dict):  # SpeechBrain's, with its defaults
            record = record | {"start": 0, "stop": wav.get("start", 0)} | wav
        for key, value in record.items():
            if not isinstance(value, dict | list):
                column = rows.setdefault(key, [])
                column += [None] * (row - len(column)) + [value]
        if len(rows) > MAX_COLUMNS:
            raise InputError(f"{location} has more keys than the limit of {MAX_COLUMNS:,}")
    frame = pd.DataFrame({key: pd.Series(column, dtype=object) for key, column in rows.items()})
    frame = frame.reindex(range(row + 1)).set_axis(pd.RangeIndex(1, row + 2, name="entry"))
    cells = as_cells(frame, COLUMNS)
    if "path" not in cells:
        raise InputError(
            f"{location} is JSON, but no manifest of Lhotse, NeMo or SpeechBrain: its entries have "
            f"no `path`, `audio_filepath` or `wav`, only {some(list(first[1])) or 'nothing'}."
        )
    folders = listing.above(listing.parent(location))
    manifest = Manifest(location, layout, cells, folders, FROM_RECIPE)
    if layout.startswith("Lhotse"):
        return replace(manifest, cells=cells.rename(columns={EXTRA + "id": "name"}))
    if "audio_filepath" in frame or "audio_filename" in frame:
        return _nemo(manifest)
    return _speechbrain(manifest) if "wav" in first[1] and "id" in frame else manifest


def _records(location: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """The objects of a file, numbered from 1: one on each line, or a list, or one for each id."""
    with open_text(location, long_lines=True) as text:
        lines: Iterator[tuple[int, str]]
        lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
        number, line = next(lines, (1, ""))
        if not line:
            raise InputError(f"{location} is empty")
        values: Any
        try:
            first = json.loads(line)
        except (ValueError, RecursionError):
            first, lines = _parsed(location, number, line + text.read()), iter(())
        if isinstance(first, dict) and all(isinstance(each, dict) for each in first.values()):
            values = enumerate((each | {"id": key} for key, each in first.items()), 1)
        else:
            values = enumerate(first, 1) if isinstance(first, list) else [(number, first)]
        for place, value in chain(values, ((n, _parsed(location, n, each)) for n, each in lines)):
            if not isinstance(value, dict):
                raise InputError(f"{location}, entry {place}: this is JSON, but no object")
            yield place, value


def _parsed(location: str, line: int, text: str) -> Any:
    try:
        return json.loads(text.rstrip())
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", error)
        raise InputError(f"{location}, line {line}: this is not valid JSON: {cause}") from error


def _nemo(manifest: Manifest) -> Manifest:
    cells = manifest.cells.rename(columns={EXTRA + "channel_selector": EXTRA + "channel"})
    if "label" in cells:
        cells["label"] = cells["label"].replace(["infer", "UNK"], "")  # speakers yet to be found
        if (cells["label"] == "").all():
            del cells["label"]
    if (duration := EXTRA + "duration") in cells:
        cells[duration] = cells[duration].replace("0", "")  # to the end of the file
    if "start" not in cells and EXTRA + "offset" not in cells:
        cells[EXTRA + "offset"] = ""  # a duration still cuts the file short
    return replace(
        manifest,
        layout="NeMo manifest",
        cells=cells.assign(name=cells["path"]),
        unlabelled=f"{manifest.location} names no speakers. Give it as --probes, or list each "
        "turn with its `label`, `offset` and `duration`",
    )


def _speechbrain(manifest: Manifest) -> Manifest:
    cells = manifest.cells.rename(columns={EXTRA + "id": "name"})
    cells["path"] = [DATA_ROOT.sub("", path) for path in cells["path"].tolist()]
    if {"start", EXTRA + "stop"} <= set(cells):
        start = numbers(manifest.location, cells["start"], manifest.commas)
        stop = numbers(manifest.location, cells[EXTRA + "stop"].rename("stop"), manifest.commas)
        endless = start == stop  # its way to say "to the end of the file"
        # Most recipes count samples, and a few count seconds.
        if not ((stop % 1 > 0).any() or (stop - start)[~endless].median() < SHORTEST_SAMPLES):
            times = ["start", *(EXTRA + name for name in ("stop", "duration", "length"))]
            cells = cells.drop(columns=times, errors="ignore")
            cells["start_sample"] = start.mask(endless & (start == 0))
            cells["stop_sample"] = stop.mask(endless)
    folders = listing.above(listing.parent(manifest.location))
    advice = f"{FROM_RECIPE} So is the data root."
    return Manifest(
        manifest.location, "SpeechBrain manifest", cells, folders, advice, commas=manifest.commas
    )
