"""A table with a row for each recording."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gmia_dist.corpus import kinds, labels, listing
from gmia_dist.corpus.recordings import Corpus, Request, find_files, part_names, shared_files
from gmia_dist.corpus.spans import check_spans, read_spans
from gmia_dist.corpus.tables import EXTRA, find_table, numbers, refuse, some
from gmia_dist.errors import InputError
from gmia_dist.media import view
from gmia_dist.text import clean_label

log = logging.getLogger("gmia_dist")

COLUMNS = {
    "path": ["path", "file", "filename", "file_name", "filepath", "file_path"],
    "label": ["label", "speaker", "speaker_id", "client_id", "person", "subject"],
    **{name: [name] for name in ["role", "session", "probe", "start", "end", *view.EYES]},
}
ROLES = {
    **dict.fromkeys(["enroll", "enrol", "enrollment", "enrolment"], "enroll"),
    **{role: role for role in ("probe", "background", "calibration")},
}


@dataclass(frozen=True)
class Manifest:
    """Rows as some tool wrote them, under the names of `COLUMNS` and further ones."""

    location: str
    layout: str
    cells: pd.DataFrame
    folders: list[str]  # to one of which the paths are relative
    advice: str = "Paths are relative to the manifest's folder."
    commas: bool = False  # whether one may be a decimal mark


def read_table(location: str) -> Manifest:
    """Our manifest, or Common Voice's."""
    table, folder = find_table(location, COLUMNS, required=["path"]), listing.parent(location)
    # Common Voice leaves the quotes in its sentences unescaped, and keeps its audio in clips/.
    if {"client_id", "sentence"} <= set(table.headings):
        cells, folders = table.read(quoted=table.separator != "\t"), [f"{folder}/clips", folder]
        advice = "Common Voice keeps its audio in clips/, beside the table."
        return Manifest(location, "Common Voice table", cells, folders, advice)
    layout = f"manifest with {some([name for name in table.headings if name], 12)}"
    return Manifest(location, layout, table.read(), [folder], commas=table.commas)


def read_manifest(manifest: Manifest, request: Request) -> Corpus:
    """The recordings that a manifest lists."""
    location, cells = manifest.location, _chosen(manifest.location, manifest.cells, request)
    paths = cells["path"]
    rows = find_files(location, paths, manifest.folders, manifest.advice)
    medium = kinds.listed_medium(location, rows["url"], rows["size"], request.medium)
    if medium == "audio":
        rows = rows.assign(**read_spans(location, cells, rows["url"], manifest.commas))
    elif medium == "vectors":
        rows = rows.assign(**_matrix_rows(location, cells, manifest.commas))
    else:
        cells = cells.rename(columns={EXTRA + name: name for name in view.BOX})
        cells = cells.rename(columns={name: EXTRA + name for name in ("start", "end")})
    rows = rows.assign(**_faces(location, cells, manifest.commas))
    rows["name"] = part_names(paths, rows)
    rows["label"], rows["session"] = _labels(location, cells, rows, request)
    rows["role"], rows["group"] = cells["role"], cells.get("probe", "")
    _check_labels(location, rows, request)

    alike = rows[rows["url"].duplicated(keep=False)].drop(columns=["name", "size", "stamp"])
    rows = rows.assign(**cells.filter(regex=f"^{EXTRA}"))
    if len(repeated := alike.index[alike.duplicated()]):
        log.warning("%s: passed over lines that repeat others: %s", location, some(repeated))
        rows = rows.drop(repeated)
    return Corpus(medium, manifest.layout, len(manifest.cells) - len(rows), rows)


def _chosen(location: str, cells: pd.DataFrame, request: Request) -> pd.DataFrame:
    """The rows that were asked for, with their roles."""
    if not (listed := len(cells)):
        raise InputError(f"{location} has a header but no recordings")
    paths = cells["path"]
    refuse(location, paths[paths == ""], "the path is empty", "Fill it in, or remove the row.")
    if request.excluded:
        cells = cells[[not request.excluded(path) for path in paths]]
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
    location: str, cells: pd.DataFrame, rows: pd.DataFrame, request: Request
) -> tuple[list[str], pd.Series]:
    paths = [clean_label(path).replace("\\", "/") for path in cells["path"].tolist()]
    if request.pattern:
        found, below, _ = labels.by_pattern(location, paths, request.pattern, request.needs_labels)
    elif "label" in cells:
        found = list(map(clean_label, cells["label"].tolist()))
        below = list(map(labels.session_below, paths, found))
    elif request.needs_labels:
        raise InputError(
            f"{location} has no 'label' column. Add one, or take the labels from the paths "
            "with --label-pattern."
        )
    else:
        found = below = [""] * len(paths)
    sessions = pd.Series(below, index=cells.index, dtype=object)
    sessions = sessions.mask((sessions == "") & shared_files(rows), cells["path"])
    if "session" in cells:
        sessions = cells["session"].map(clean_label).where(cells["session"] != "", sessions)
    return found, sessions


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
