"""Trial lists, in VoxCeleb form (`1 a.wav b.wav`) or Kaldi form (`enrol probe target`)."""

import logging
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import permutations

import numpy as np
import pandas as pd

from gmia_dist.corpus import locations
from gmia_dist.corpus.kinds import BY_EXTENSION
from gmia_dist.corpus.recordings import Corpus
from gmia_dist.corpus.tables import TARGETS, column_name, find_list, read_targets, refuse, some
from gmia_dist.errors import InputError

log = logging.getLogger("gmia_dist")

HEADINGS = {
    "group": "enrol enroll enrolment enrollment enrol_id enroll_id model modelid model_id "
    "reference gallery speaker label file1 path1 utt1",
    "probe": "probe probe_id test test_id segment segmentid file2 path2 utt2",
    "target": "target targettype target_type is_target same key label",
}
UNKNOWN_IDS = 100  # that one message names


def read_trials(location: str) -> pd.DataFrame:
    """The `group`, `probe` and `target` of each line."""
    cells = find_list(location, widths=(2, 3)).read()
    if header := _header([column_name(cell) for cell in cells.iloc[0]]):
        cells = cells.iloc[1:].set_axis(header, axis=1)
    elif cells.shape[1] == 2:
        cells.columns = ["group", "probe"]
    else:
        flags = [cells[c].head(1000).str.lower().isin(TARGETS.keys() - {""}).sum() for c in "02"]
        voxceleb = flags[0] > flags[1]
        cells.columns = ["target", "group", "probe"] if voxceleb else ["group", "probe", "target"]
    if cells.empty:
        raise InputError(f"{location} has a header but no trials")
    refuse(
        location,
        cells["group"][(cells["group"] == "") | (cells["probe"] == "")],
        "a trial needs two ids",
        "Write '1 enrol.wav probe.wav', or 'enrol probe target'.",
    )
    targets = read_targets(location, cells["target"]) if "target" in cells else np.int8(-1)
    return cells.assign(target=targets)[["group", "probe", "target"]]


def _header(headings: list[str]) -> tuple[str, ...] | None:
    for order in permutations(list(HEADINGS)[: len(headings)]):
        if all(h in HEADINGS[name].split() for h, name in zip(headings, order, strict=True)):
            return order
    return None


class _Finder:
    """Finds the rows of the recordings that an id in a trial list stands for."""

    def __init__(self, recordings: pd.DataFrame, folder: str) -> None:
        self.folder = folder
        self.names: list[str] = recordings["name"].tolist()
        self.urls: list[str] = recordings["url"].tolist()
        # A recording that a manifest lists in two roles is still one recording.
        self.by_name = {name: row for row, name in reversed(list(enumerate(self.names)))}

    @cached_property
    def by_ending(self) -> dict[str, list[int]]:
        """Rows by each tail of their path, less its extension."""
        found = defaultdict(list)
        for row in self.by_name.values():
            parts = posixpath.splitext(self.urls[row])[0].split("/")
            for depth in range(len(parts)):
                found["/".join(parts[depth:])].append(row)
        return found

    def find(self, listed: str) -> list[int]:
        """The one row that fits, or none, or several if the id is ambiguous."""
        if listed in self.by_name:
            return [self.by_name[listed]]
        url = locations.resolve(self.folder, [listed])[0]
        path = listed.replace("\\", "/").removeprefix("./")
        # VoxCeleb 2 lists .wav, and comes as .m4a. Its lists also leave out the folders above.
        stem, extension = posixpath.splitext(path)
        endings = [posixpath.splitext(url)[0], path]
        if extension[1:].lower() in BY_EXTENSION:
            endings.append(stem)
        rows = next(filter(None, map(self.by_ending.get, endings)), [])
        return [row for row in rows if self.urls[row].endswith(extension)] or rows


def _rows_by(keys: Sequence[str], rows: Iterable[int]) -> dict[str, list[int]]:
    found = defaultdict(list)
    for row in rows:
        if keys[row]:
            found[keys[row]].append(row)
    return dict(found)


def apply_trials(corpus: Corpus, location: str) -> Corpus:
    """Let a trial list set the roles of a corpus."""
    trials, recordings = read_trials(location), corpus.recordings
    finder = _Finder(recordings, locations.parent(location))
    was_probe = (recordings["role"] == "probe").to_numpy()
    groups = _rows_by(recordings["group"].tolist(), np.flatnonzero(was_probe).tolist())
    speakers = _rows_by(recordings["label"].tolist(), np.flatnonzero(~was_probe).tolist())
    unknown: list[str] = []
    ambiguous: list[str] = []

    def recording(listed: str) -> list[int]:
        rows = finder.find(listed)
        if len(rows) != 1:
            (ambiguous if rows else unknown).append(listed)
        return rows

    probe_ids, probes = {}, {}
    for listed in trials["probe"].unique():
        if rows := groups.get(listed) or recording(listed):
            probe_ids[listed] = listed if listed in groups else finder.names[rows[0]]
            probes[probe_ids[listed]] = rows
    probed = {finder.names[row] for rows in probes.values() for row in rows}
    entries = {
        listed: [row for row in speakers[listed] if finder.names[row] not in probed]
        if listed in speakers and listed not in finder.by_name
        else recording(listed)
        for listed in trials["group"].unique()
    }
    _check_ids(location, trials, unknown, ambiguous, finder.names[0])
    refuse(
        location,
        trials["group"][trials["group"].isin([e for e, rows in entries.items() if not rows])],
        "every recording of {} is listed as a probe",
        "A speaker is enrolled from the recordings that are not.",
    )

    listed_names = probed | {finder.names[row] for rows in entries.values() for row in rows}
    unlisted = ~was_probe & ~recordings["name"].isin(listed_names).to_numpy()
    cast = [(row, "enroll", entry) for entry, rows in entries.items() for row in rows]
    cast += [(row, "probe", probe) for probe, rows in probes.items() for row in rows]
    cast += [(row, "background", "") for row in np.flatnonzero(unlisted).tolist()]
    order, roles, ids = map(list, zip(*sorted(cast), strict=True))
    trials = _distinct(location, trials.assign(probe=trials["probe"].map(probe_ids)))
    return replace(
        corpus,
        layout=f"{corpus.layout}; {len(trials):,} listed trials",
        recordings=recordings.iloc[order].assign(role=roles, group=ids),
        trials=trials.reset_index(drop=True),
    )


def _check_ids(
    location: str, trials: pd.DataFrame, unknown: list[str], ambiguous: list[str], example: str
) -> None:
    problems = []
    for ids, problem in (unknown, "not in the corpus"), (ambiguous, "fit several recordings"):
        if ids := list(dict.fromkeys(ids)):
            line = trials.index[trials[["group", "probe"]].isin(ids).any(axis=1)][0]
            problems.append(
                f"{location}: ids that {'are ' * (problem[0] == 'n')}{problem} "
                f"({len(ids):,}, from line {line}): {some(ids, UNKNOWN_IDS)}"
            )
    if problems:
        raise InputError("\n".join([*problems, f"The corpus's recordings have ids like {example}"]))


def _distinct(location: str, trials: pd.DataFrame) -> pd.DataFrame:
    if not trials.duplicated(["group", "probe"]).any():
        return trials
    distinct = trials.drop_duplicates()
    refuse(
        location,
        distinct["probe"][distinct.duplicated(["group", "probe"])],
        "this trial of {} is on an earlier line with another answer",
        "Keep one of them.",
    )
    log.warning("%s: %d repeated trials are scored once", location, len(trials) - len(distinct))
    return distinct
