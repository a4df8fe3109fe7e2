"""A table with a row for each recording, ours or Common Voice's."""

import logging

import numpy as np
import pandas as pd

from gmia_dist.corpus import labels, listing
from gmia_dist.corpus.recordings import (
    EXTRA,
    Corpus,
    Request,
    check_spans,
    find_files,
    listed_medium,
    shared_files,
)
from gmia_dist.corpus.tables import Table, find_table, refuse, some
from gmia_dist.errors import InputError
from gmia_dist.media.view import BOX, EYES

log = logging.getLogger("gmia_dist")

NUMBERS = ["start", "end", "channel", *EYES, *BOX]
COLUMNS = {
    "path": ["path", "file", "filename", "file_name", "filepath", "file_path"],
    "label": ["label", "speaker", "speaker_id", "client_id", "person", "subject"],
    **{name: [name] for name in ["role", "session", "probe", *NUMBERS]},
}
ROLES = {
    **dict.fromkeys(["enroll", "enrol", "enrollment", "enrolment"], "enroll"),
    "probe": "probe",
    "background": "background",
    "calibration": "calibration",
}


def read_manifest(location: str, request: Request) -> Corpus:
    """The recordings that a manifest lists."""
    table = find_table(location, COLUMNS, required=["path"])
    # Common Voice leaves the quotes in its sentences unescaped, and keeps its audio in clips/.
    common_voice = {"client_id", "sentence"} <= set(table.headings)
    further = {
        EXTRA + h: n for n, h in enumerate(table.headings) if h and n not in table.columns.values()
    }
    known = list(table.columns)
    table.columns.update(further)
    cells = table.read(quoted=not (common_voice and table.separator == "\t"))
    if "channel" in cells and cells["channel"].str.contains("[a-zA-Z]").any():
        cells = cells.rename(columns={"channel": EXTRA + "channel"})
    listed = len(cells)
    if not listed:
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

    folder, advice = listing.parent(location), "Paths are relative to the manifest's folder."
    if common_voice and not any("/" in path for path in cells["path"]):
        folder, advice = (
            f"{folder}/clips",
            "Common Voice keeps its audio in clips/, beside the table.",
        )
    rows = _views(table, cells).join(find_files(location, cells["path"], folder, advice))
    rows["name"] = _names(cells["path"], rows)
    rows["label"], rows["session"] = _labels(location, cells, rows, request)
    rows["role"], rows["group"] = cells["role"], cells.get("probe", "")
    _check_labels(location, rows, request)

    if (repeated := rows.drop(columns="name").duplicated()).any():
        log.warning(
            "%s: passed over lines that repeat others: %s", location, some(rows.index[repeated])
        )
        rows = rows[~repeated]
    rows = rows.join(cells.filter(like=EXTRA))
    layout = f"manifest with {', '.join(known)}"
    medium = listed_medium(location, rows, request.medium)
    return Corpus(
        medium, "Common Voice table" if common_voice else layout, listed - len(rows), rows
    )


def _views(table: Table, cells: pd.DataFrame) -> pd.DataFrame:
    numbers = {name: table.numbers(cells[name]) for name in NUMBERS if name in cells}
    rows = pd.DataFrame(numbers, index=cells.index).reindex(columns=NUMBERS).astype(np.float64)
    check_spans(table.location, rows)
    given = rows[EYES].notna().sum(axis=1)
    advice = f"Give all of {', '.join(EYES)} in pixels, or none."
    refuse(table.location, given[given % len(EYES) > 0], "only {} of 4 eye coordinates", advice)
    together = (rows[EYES[:2]].to_numpy() == rows[EYES[2:]].to_numpy()).all(axis=1)
    refuse(table.location, given[together], "both eyes are at one point", advice)
    return rows.assign(channel=rows["channel"].fillna(-1).astype(np.int64))


def _names(paths: pd.Series, rows: pd.DataFrame) -> list[str]:
    """`a.wav`, or for a part of it `a.wav#t=1.5,4`, `a.wav#channel=1` or both."""

    def name(path: str, start: float, end: float, channel: int) -> str:
        span = ",".join(f"{time:.15g}" if time == time else "" for time in (start, end))
        parts = [f"t={span.rstrip(',')}"] * (span != ",") + [f"channel={channel}"] * (channel >= 0)
        return f"{path}#{'&'.join(parts)}" if parts else path

    views = [rows[column] for column in ("start", "end", "channel")]
    if views[0].isna().all() and views[1].isna().all() and (views[2] < 0).all():
        return paths.tolist()
    return list(map(name, paths.tolist(), *(view.tolist() for view in views)))


def _labels(
    location: str, cells: pd.DataFrame, rows: pd.DataFrame, request: Request
) -> tuple[list[str], pd.Series]:
    paths = [path.replace("\\", "/") for path in cells["path"].tolist()]
    if request.pattern:
        found, below, _ = labels.by_pattern(paths, request.pattern)
        if request.needs_labels:
            labels.check_matched(location, paths, found)
    elif "label" in cells:
        found = cells["label"].tolist()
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
        sessions = cells["session"].where(cells["session"] != "", sessions)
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
    roles = rows["role"]
    if request.needs_labels:
        unlabelled = rows["name"][(roles == "enroll") & (rows["label"] == "")]
        refuse(location, unlabelled, "{} has no label", "A recording needs one to be enrolled.")
    probes = rows[roles == "probe"]
    ids = probes["group"].where(probes["group"] != "", probes["name"])
    refuse(
        location,
        ids[ids.duplicated() & ~probes[["label"]].assign(id=ids).duplicated()],
        "the probe {!r} has another label on an earlier line",
        "The rows of one probe must have one label.",
    )
