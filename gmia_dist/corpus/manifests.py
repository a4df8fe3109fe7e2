"""A table with a row for each recording."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gmia_dist.corpus import kinds, labels
from gmia_dist.corpus.cells import numbers, refuse
from gmia_dist.corpus.recordings import (
    Corpus,
    Request,
    ambiguous,
    find_files,
    part_names,
    shared_files,
)
from gmia_dist.corpus.spans import check_spans, read_spans
from gmia_dist.corpus.tables import EXTRA
from gmia_dist.errors import InputError
from gmia_dist.media import view
from gmia_dist.text import clean_label, some

log = logging.getLogger("gmia_dist")

COLUMNS = {
    "path": [
        *["path", "file", "filename", "file_name", "filepath", "file_path", "wav", "wav_path"],
        *["audio_filepath", "audio_filename", "audio_file", "audio_path", "audio"],
        *["image_path", "image"],
    ],
    "label": ["label", "speaker", "speaker_id", "client_id", "person", "subject", "spk_id", "spk"],
    **{name: [name] for name in ["role", "session", "probe", "start", "end", *view.EYES]},
}
# A toolkit's paths start from where its recipe ran, which is usually some folders above the data.
FROM_RECIPE = "Paths are relative to this file's folder, a folder above it, or the current folder."
ROLES = {
    **dict.fromkeys(["enroll", "enrol", "enrollment", "enrolment"], "enroll"),
    **{role: role for role in ("probe", "background", "calibration")},
}


@dataclass(frozen=True)
class Manifest:
    """Rows as some tool wrote them, under the names of `COLUMNS` and further ones.

    A tool that gives its recordings ids has them in the column `name`.
    """

    location: str
    layout: str
    cells: pd.DataFrame
    folders: list[str]  # to one of which the paths are relative
    advice: str = "Paths are relative to the manifest's folder."
    unlabelled: str = ""  # what to say if labels are needed, and it has none
    commas: bool = False  # whether one may be a decimal mark
    by_name: bool = False  # whether ids say more than paths, and so are searched for labels
    in_bulk: bool = False  # whether its labels may come in a list of their own
    paths_at: tuple[str, pd.Series] | None = None  # the file and lines, if others, of the paths


def read_manifest(manifest: Manifest, request: Request) -> Corpus:
    """The recordings that a manifest lists."""
    location, cells = manifest.location, _chosen(manifest.location, manifest.cells, request)
    where, paths = location, cells["path"]
    if manifest.paths_at:
        where, paths = manifest.paths_at[0], paths.set_axis(manifest.paths_at[1][cells.index])
    rows = find_files(where, paths, manifest.folders, manifest.advice).set_axis(cells.index)
    medium = kinds.listed_medium(location, rows["url"], rows["size"], request.medium)
    if medium == "audio":
        rows = rows.assign(**read_spans(location, cells, rows["url"], manifest.commas))
    elif medium == "vectors":
        rows = rows.assign(**_matrix_rows(location, cells, manifest.commas))
    else:
        cells = cells.rename(columns={EXTRA + name: name for name in view.BOX})
        cells = cells.rename(columns={name: EXTRA + name for name in ("start", "end")})
    rows = rows.assign(**_faces(location, cells, manifest.commas))
    rows["name"] = _names(cells, rows, "row" if medium == "vectors" else "t")
    rows["label"], rows["session"] = _labels(manifest, cells, rows["name"], request)
    if medium == "audio":
        rows["session"] = rows["session"].mask(
            (rows["session"] == "") & shared_files(rows), cells["path"]
        )
    rows["role"], rows["group"] = cells["role"], cells.get("probe", "")
    _check_labels(location, rows, request)

    repeated = _repeats(rows)
    rows = rows.assign(**cells.filter(regex=f"^{EXTRA}"))
    if repeated.any():
        log.warning(
            "%s: passed over lines that repeat others: %s", location, some(rows.index[repeated])
        )
        rows = rows[~repeated]
    return Corpus(medium, manifest.layout, len(manifest.cells) - len(rows), rows)


def _names(cells: pd.DataFrame, rows: pd.DataFrame, span: str) -> pd.Series:
    """A tool's own id where that fits one recording, and otherwise the path and the part."""
    if "name" not in cells:
        return pd.Series(part_names(cells["path"], rows, span), rows.index, object)
    names = cells["name"].to_numpy(object, copy=True)
    unfit = (names == "") | ambiguous(names, rows)
    names[unfit] = part_names(cells["path"][unfit], rows[unfit], span)
    return pd.Series(names, rows.index, object)


def _repeats(rows: pd.DataFrame) -> NDArray[np.bool_]:
    """Which rows say what an earlier one says."""
    repeated = rows.filter(["url", "start"]).duplicated(keep=False).to_numpy(copy=True)
    repeated[repeated] = rows[repeated].drop(columns=["name", "size", "stamp"]).duplicated()
    return repeated


def _chosen(location: str, cells: pd.DataFrame, request: Request) -> pd.DataFrame:
    """The rows that were asked for, with their roles."""
    if not (listed := len(cells)):
        raise InputError(f"{location} lists no recordings")
    paths = cells["path"]
    refuse(location, paths[paths == ""], "the path is empty", "Fill it in, or remove the row.")
    if request.excluded:
        cells = cells[request.kept(cells)]
        if cells.empty:
            raise InputError(f"--exclude leaves none of the {listed:,} rows of {location}")
    cells = cells.assign(role=_roles(location, cells, request.role))
    if request.role:
        cells = cells[cells["role"] == request.role]
        if cells.empty:
            raise InputError(f"{location} has roles, but no row whose role is {request.role}")
    return cells


def _matrix_rows(location: str, cells: pd.DataFrame, commas: bool) -> pd.DataFrame:
    """The first row of each recording in its file of vectors, and the row after its last."""
    given = {
        name: numbers(location, cells[name], commas) for name in ("start", "end") if name in cells
    }
    for name, values in given.items():
        advice = "In a file of vectors, start and end count rows. If they are times, rename them."
        refuse(location, values[values % 1 > 0], f"the {name}, {{:g}}, is no row", advice)
    rows = pd.DataFrame(given, cells.index, ["start", "end"], dtype=np.float64)
    check_spans(location, rows.assign(channel=np.nan))
    return rows


def _faces(location: str, cells: pd.DataFrame, commas: bool) -> dict[str, pd.Series]:
    """The eyes and the box of each row's face, where a table has such columns."""
    found: dict[str, pd.Series] = {}
    for columns in view.EYES, view.BOX:
        if given := {n: numbers(location, cells[n], commas) for n in columns if n in cells}:
            advice = f"Give all of {', '.join(columns)} in pixels, or none."
            face = pd.DataFrame(given, columns=columns, dtype=np.float64)
            count, (x0, y0, x1, y1) = face.count(axis=1), face.to_numpy().T
            refuse(location, count[count % 4 > 0], "only {} of 4 coordinates", advice)
            if columns is view.EYES:
                refuse(
                    location, count[(x0 == x1) & (y0 == y1)], "both eyes are at one point", advice
                )
            else:
                refuse(location, count[(x0 >= x1) | (y0 >= y1)], "the box is inside out", advice)
            found |= given
    return found


def _labels(
    manifest: Manifest, cells: pd.DataFrame, names: pd.Series, request: Request
) -> tuple[pd.Series, pd.Series]:
    searched = (names if manifest.by_name else cells["path"]).tolist()
    paths = [clean_label(path).replace("\\", "/") for path in searched]
    location = manifest.location
    if request.pattern:
        found, below, _ = labels.by_pattern(location, paths, request.pattern, request.needs_labels)
    elif "label" in cells:
        found = list(map(clean_label, cells["label"].tolist()))
        below = list(map(labels.session_below, paths, found))
    elif request.needs_labels:
        problem = manifest.unlabelled or f"{location} has no 'label' column. Add one"
        raise InputError(f"{problem}.\n{labels.suggestion(paths)}")
    else:
        found = below = [""] * len(paths)
    sessions = pd.Series(below, cells.index, object)
    if "session" in cells:
        sessions = cells["session"].map(clean_label).where(cells["session"] != "", sessions)
    return pd.Series(found, cells.index, object), sessions


def _roles(location: str, cells: pd.DataFrame, default: str | None) -> pd.Series | str:
    if "role" not in cells or (cells["role"] == "").all():
        if default or "probe" not in cells:
            return default or "enroll"
        return (cells["probe"] != "").map({True: "probe", False: "enroll"})
    words = cells["role"]
    meanings = {word: ROLES.get(word.lower()) for word in words.unique()}
    # Marking only the probes is clear. A blank among rows marked `enroll` is an oversight.
    if "enroll" not in meanings.values():
        meanings[""] = "enroll"
    roles = words.map(meanings)
    advice = "A role is enroll, probe, background or calibration."
    refuse(location, words[roles.isna()], "{!r} is not a role", advice)
    return roles


def _check_labels(location: str, rows: pd.DataFrame, request: Request) -> None:
    roles, unlabelled = rows["role"], rows["label"] == ""
    needed = roles.isin(["calibration", "enroll"] if request.needs_labels else ["calibration"])
    advice = "A recording needs one to be enrolled, or to calibrate."
    refuse(location, rows["name"][needed & unlabelled], "{} has no label", advice)
    probes = rows[["name", "group", "label"]][roles.isin(["probe", "calibration"])]
    ids = probes["group"].where(probes["group"] != "", probes["name"])
    refuse(
        location,
        ids[ids.duplicated() & ~probes[["label"]].assign(id=ids).duplicated()],
        "the probe {!r} has another label on an earlier line",
        "The rows of one probe must have one label.",
    )
