"""Many recordings' vectors in one file, and the list of their labels."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from sys import intern
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from gmia_dist.corpus import listing, manifests
from gmia_dist.corpus.cells import refuse
from gmia_dist.corpus.kaldi import read_lines
from gmia_dist.corpus.manifests import Manifest
from gmia_dist.corpus.recordings import Request
from gmia_dist.corpus.tables import as_cells, find_header
from gmia_dist.corpus.textfiles import open_text
from gmia_dist.errors import InputError, UnusableError
from gmia_dist.locations import open_file, reading
from gmia_dist.media import ark, npy, parquet
from gmia_dist.text import clean_label

# Here a path only names the recording that a vector was made from, and so do its times.
COLUMNS = {
    "label": [
        *manifests.COLUMNS["label"],
        *["labels", "speakers", "spk_ids", "identity", "y", "name", "names"],
    ],
    "name": [
        *["id", "ids", "utt", "utts", "utt_id", "utt_ids", "utterance", "utterance_id", "key"],
        *["keys", *manifests.COLUMNS["path"], "paths", "files", "filenames", "name", "names"],
    ],
    **{name: [name] for name in ("role", "session", "probe")},
}
# Where the labels of a file are looked for: under its own name, and then as the folder's.
OWN_LISTS = ["{}_labels.txt", "{}_labels.csv", "{}_labels.npy", "{}.txt", "{}.csv", "{}.tsv"]
FOLDER_LISTS = ["labels.txt", "labels.csv", "labels.tsv", "labels.npy", "utt2spk"]
GAP = re.compile(r"\s*[,;]\s*|\s+")  # between an id and its label


def read_embeddings(folder: str, names: Sequence[str], kind: str) -> Manifest:
    """A recording for each entry of some files of one format."""
    read = {"ark": _archive, "npy": _array, "npz": _arrays, "parquet": _table}[kind]
    parts = []
    for name in names:
        with _named(location := f"{folder}/{name}"), open_file(location) as file:
            cells = read(file)
        if in_bulk := "path" not in cells:
            starts = cells.get("start", np.arange(len(cells), dtype=np.float64))
            cells = cells.assign(
                path=pd.Series(name, cells.index, object), start=starts, end=starts + 1
            )
        parts.append(cells)
    cells = pd.concat(parts, ignore_index=True).fillna("").rename_axis("row")
    layout = {"ark": "Kaldi archive", "parquet": "Parquet table"}.get(kind, f".{kind} file")
    return Manifest(folder, layout, cells, [folder], by_name=in_bulk, in_bulk=in_bulk)


@contextmanager
def _named(location: str) -> Iterator[None]:
    try:
        with reading(location):
            yield
    except UnusableError as error:
        raise InputError(f"{location}: {error}") from error


def _archive(file: BinaryIO) -> pd.DataFrame:
    entries = np.fromiter(ark.entries(file), [("name", object), ("start", np.float64)])
    return pd.DataFrame(
        {name: pd.Series(entries[name], dtype=entries[name].dtype) for name in ("name", "start")}
    )


def _array(file: BinaryIO) -> pd.DataFrame:
    return pd.DataFrame(index=range(npy.read_matrix(file).matrix()[0]))


def _arrays(file: BinaryIO) -> pd.DataFrame:
    with npy.open_archive(file) as archive:
        if not (matrix := npy.matrix_member(archive)):
            return pd.DataFrame({"name": [name[:-4] for name in archive.namelist()]}, dtype=object)
        count = npy.read_header(archive.open(matrix)).matrix()[0]
        if archive.getinfo(matrix).file_size < count:
            raise UnusableError("truncated: it holds fewer values than its header says")
        columns: dict[str, list[Any]] = {}
        for name in archive.namelist():
            header = npy.read_header(member := archive.open(name))
            wanted = name[:-4].lower() in COLUMNS["label"]
            if wanted or (header.shape in ((count,), (count, 1)) and not header.dtype.hasobject):
                try:
                    columns[name[:-4]] = npy.read_list(member)
                    _check_count(len(columns[name[:-4]]), count)
                except UnusableError as error:
                    raise UnusableError(f"its array `{name[:-4]}`: {error}") from error
    if columns.keys() == {"arr_1"}:  # np.savez(file, vectors, labels)
        columns = {"label": columns["arr_1"]}
    return as_cells(pd.DataFrame(columns, range(count), dtype=object), COLUMNS)


def _table(file: BinaryIO) -> pd.DataFrame:
    with parquet.open_table(file) as table:
        vectors = set(parquet.vector_columns(table))
        plain = [
            f.name for f in table.schema_arrow if not f.type.num_fields and f.name not in vectors
        ]
        frame = table.read(plain).to_pandas(ignore_metadata=True, integer_object_nulls=True)
        frame = frame.reindex(range(table.metadata.num_rows))
    if "__index_level_0__" in frame and (index := frame.pop("__index_level_0__")).dtype.kind != "i":
        frame["key"] = frame.get("key", index)  # pandas's index, if it has ids and no name
    cells = as_cells(frame, COLUMNS if vectors else manifests.COLUMNS)
    if not vectors and "path" not in cells:
        raise UnusableError("it has neither a column of vectors nor a column `path`")
    return cells


def _check_count(listed: int, count: int) -> None:
    if listed != count:
        raise UnusableError(
            f"it lists {listed:,} labels for {count:,} vectors, and needs one for each"
        )


def with_labels(manifest: Manifest, given: str | None, request: Request) -> Manifest:
    """Add a list of labels: the one that is given, or else one beside a file that has none."""
    cells, location = manifest.cells, manifest.location
    if not given and "label" not in cells:
        if "name" in cells:
            names = [] if request.pattern else ["utt2spk", *FOLDER_LISTS]
        else:  # the folder's list is likelier to be a gallery's than its probes'
            names = OWN_LISTS + FOLDER_LISTS * (request.role != "probe")
        stem = posixpath.splitext(posixpath.basename(location))[0]
        beside = (f"{listing.parent(location)}/{name.format(stem)}" for name in names)
        given = next((each for each in beside if each != location and listing.is_file(each)), None)
    if not given:
        unlabelled = f"{location} holds vectors with no labels. Name a list of them with --labels"
        return replace(manifest, unlabelled=unlabelled)
    listed = _read_labels(given, len(cells), cells.get("name"))
    if "name" in cells and "name" in listed:
        names = listed["name"].map(clean_label)
        refuse(given, names[names.duplicated()], "{} is listed again", "Ids must be unique.")
        listed = listed.drop(columns="name").set_axis(names)
        listed = listed.reindex(cells["name"].map(clean_label), fill_value="")
    else:
        with _named(given):
            _check_count(len(listed), len(cells))
        if "name" not in cells and "name" not in listed and listed["label"].is_unique:
            listed["name"] = listed["label"]
    layout = f"{manifest.layout}, with labels from {posixpath.basename(given)}"
    return replace(manifest, layout=layout, cells=cells.assign(**listed.set_axis(cells.index)))


def _read_labels(location: str, count: int, ids: pd.Series | None) -> pd.DataFrame:
    """An array, a table with a header, lines of `<id> <label>`, or a label on each line."""
    if location.lower().endswith(".npy"):
        with _named(location), open_file(location) as file:
            return as_cells(pd.DataFrame({"label": npy.read_list(file)}, dtype=object), COLUMNS)
    if "utt2spk" in posixpath.basename(location):
        return read_lines(location, ["name", "label"], "<utterance> <speaker>")
    table = find_header(location, COLUMNS, ["label"]) or find_header(location, COLUMNS, ["name"])
    with open_text(location) as text:
        lines = [intern(line.strip()) for line in text.read().strip().split("\n")]
    # With as many lines as vectors, one that reads `speaker` is a label.
    if table and (len(lines) != count or ("name" in table.names and ids is not None)):
        return table.read()
    if not _are_keyed([GAP.split(line, 1) for line in lines[:1000] if line], ids):
        return pd.DataFrame({"label": lines}, dtype=object)
    pairs = ((*GAP.split(line, 1), "")[:2] for line in lines if line)
    numbers = [number for number, line in enumerate(lines, 1) if line]
    return pd.DataFrame(pairs, numbers, ["name", "label"], dtype=object)


def _are_keyed(rows: list[list[str]], ids: pd.Series | None) -> bool:
    """Whether lines begin with an id, and are not just names with a space in them."""
    if any(len(row) < 2 for row in rows):
        return False
    if ids is not None:
        return bool(ids.isin([row[0] for row in rows]).any())
    return len({row[0] for row in rows}) == len(rows) >= 2 * len({row[1] for row in rows})
