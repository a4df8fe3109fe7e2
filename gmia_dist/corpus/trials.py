"""Trial lists, in VoxCeleb form (`1 a.wav b.wav`) or Kaldi form (`enrol probe target`)."""

import logging
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gmia_dist.corpus import listing
from gmia_dist.corpus.kinds import BY_EXTENSION
from gmia_dist.corpus.recordings import Corpus
from gmia_dist.corpus.tables import TARGETS, find_header, find_list, read_targets, refuse, some
from gmia_dist.errors import InputError

log = logging.getLogger("gmia_dist")

COLUMNS = {
    name: headings.split()
    for name, headings in {
        "group": "enrol enroll enrolment enrollment enrol_id enroll_id model modelid model_id "
        "reference gallery file1 path1 utt1 speaker label",
        "probe": "probe probe_id test test_id segmentid file2 path2 utt2",
        "target": "target targettype target_type is_target same label",
    }.items()
}
UNKNOWN_IDS = 100  # that one message names


def read_trials(location: str) -> pd.DataFrame:
    """The `group`, `probe` and `target` of each line."""
    if table := find_header(location, COLUMNS, required=["group", "probe"]):
        cells = table.read()
    else:
        cells = find_list(location).read()
        flags = [cells[c].head(1000).str.lower().isin(TARGETS.keys() - {""}).sum() for c in "02"]
        voxceleb = flags[0] > flags[1] and (cells["2"] != "").any()
        cells.columns = ["target", "group", "probe"] if voxceleb else ["group", "probe", "target"]
    if cells.empty:
        raise InputError(f"{location} holds no trials")
    refuse(
        location,
        cells["group"][(cells["group"] == "") | (cells["probe"] == "")],
        "a trial needs two ids",
        "Write '1 enrol.wav probe.wav', or 'enrol probe target'.",
    )
    targets = read_targets(location, cells["target"]) if "target" in cells else np.int8(-1)
    return cells.assign(target=targets)[["group", "probe", "target"]]


class _Finder:
    """Finds the rows of the recordings that an id in a trial list stands for."""

    def __init__(self, recordings: pd.DataFrame, folder: str) -> None:
        self.folder = folder
        self.names: list[str] = recordings["name"].tolist()
        self.urls: list[str] = recordings["url"].tolist()
        # A recording that a manifest lists in two roles is still one recording.
        self.by_name = {name: row for row, name in reversed(list(enumerate(self.names)))}
        self.deepest = max(url.count("/") for url in self.urls) + 1
        self.by_ending: dict[int, dict[str, list[int]]] = {}

    def ending_in(self, ending: str) -> list[int]:
        """The rows whose path, less its extension, ends in these folders and this name."""
        depth = min(ending.count("/") + 1, self.deepest)
        if depth not in self.by_ending:
            stems = (posixpath.splitext(url)[0] for url in self.urls)
            endings = ["/".join(stem.split("/")[-depth:]) for stem in stems]
            self.by_ending[depth] = _rows_by(endings, self.by_name.values())
        return self.by_ending[depth].get(ending, [])

    def find(self, listed: str) -> list[int]:
        """The one row that fits, or none, or several if the id is ambiguous."""
        path = listed.replace("\\", "/").removeprefix("./")
        for name in listed, path:
            if name in self.by_name:
                return [self.by_name[name]]
        # Lists leave out the folders above, and VoxCeleb 2 lists as .wav what comes as .m4a.
        stem, extension = posixpath.splitext(path)
        rows = self.ending_in(stem if BY_EXTENSION.get(extension[1:].lower()) else path)
        if len(rows) == 1:
            return rows
        url = listing.resolve(self.folder, [listed])[0]
        beside = self.ending_in(posixpath.splitext(url)[0])
        return (
            [row for row in beside if self.urls[row] == url]
            or [row for row in rows if self.urls[row].endswith(extension)]
            or rows
        )


def _rows_by(keys: Sequence[str], rows: Iterable[int]) -> dict[str, list[int]]:
    found = defaultdict(list)
    for row in rows:
        if keys[row]:
            found[keys[row]].append(row)
    return dict(found)


def apply_trials(corpus: Corpus, location: str) -> Corpus:
    """Let a trial list set the roles of a corpus."""
    trials, recordings = read_trials(location), corpus.recordings
    finder = _Finder(recordings, listing.parent(location))
    was_probe = (recordings["role"] == "probe").to_numpy()
    apart = (recordings["role"] == "calibration").to_numpy()
    groups = _rows_by(recordings["group"].tolist(), np.flatnonzero(was_probe).tolist())
    speakers = _rows_by(recordings["label"].tolist(), np.flatnonzero(~was_probe & ~apart).tolist())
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
    unlisted = ~was_probe & ~apart & ~recordings["name"].isin(listed_names).to_numpy()
    cast = [(row, "enroll", entry) for entry, rows in entries.items() for row in rows]
    cast += [(row, "probe", probe) for probe, rows in probes.items() for row in rows]
    cast += [(row, "background", "") for row in np.flatnonzero(unlisted).tolist()]
    cast += [(row, "calibration", recordings["group"].iat[row]) for row in np.flatnonzero(apart)]
    order, roles, ids = map(list, zip(*sorted(cast), strict=True))
    trials = _distinct(
        location, trials.assign(probe=trials["probe"].map(probe_ids), probe_id=trials["probe"])
    )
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
    for ids, problem in (unknown, "are not in the corpus"), (ambiguous, "fit several recordings"):
        if ids := list(dict.fromkeys(ids)):
            line = trials.index[trials[["group", "probe"]].isin(ids).any(axis=1)][0]
            problems.append(
                f"{location}: ids that {problem} "
                f"({len(ids):,}, from line {line}): {some(ids, UNKNOWN_IDS)}"
            )
    if problems:
        raise InputError("\n".join([*problems, f"The corpus's recordings have ids like {example}"]))


def _distinct(location: str, trials: pd.DataFrame) -> pd.DataFrame:
    if not trials.duplicated(["group", "probe"]).any():
        return trials
    distinct = trials.drop_duplicates(["group", "probe", "target"])
    refuse(
        location,
        distinct["probe"][distinct.duplicated(["group", "probe"])],
        "this trial of {} is on an earlier line with another answer",
        "Keep one of them.",
    )
    log.warning("%s: %d repeated trials are scored once", location, len(trials) - len(distinct))
    return distinct
