"""Trial lists, in VoxCeleb form (`1 a.wav b.wav`) or Kaldi form (`enrol probe target`)."""

import logging
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from gmia_dist.corpus import listing
from gmia_dist.corpus.cells import TARGETS, as_targets, read_flags, refuse
from gmia_dist.corpus.kinds import BY_EXTENSION
from gmia_dist.corpus.recordings import Corpus, plain_path
from gmia_dist.corpus.spans import SIDES
from gmia_dist.corpus.tables import find_header, find_list
from gmia_dist.errors import InputError
from gmia_dist.text import clean_label, some

log = logging.getLogger("gmia_dist")

COLUMNS = {
    name: headings.split()
    for name, headings in {
        "group": "enrol enroll enrolment enrollment enrol_id enroll_id model modelid model_id "
        "reference gallery file1 file_x img1 image1 path1 utt1 speaker label",
        "probe": "probe probe_id test test_id segmentid file2 file_y img2 image2 path2 utt2",
        "target": "target targettype target_type is_target same issame is_same decision label",
        "group_side": "enrol_side enroll_side model_side side1",
        "probe_side": "side probe_side test_side side2",
        "channel": "channel",
    }.items()
}
CHANNELS = SIDES | {"0": 0, "1": 1}
LFW_HEAD = re.compile(r"\d+(?: \d+)?|name1? imagenum1 .*")
UNKNOWN_IDS = 100  # that one message names


def read_trials(location: str) -> pd.DataFrame:
    """The `group`, `probe`, `target` and `probe_id` of each line. A side is added as `call:b`."""
    if table := find_header(location, COLUMNS, required=["group", "probe"]):
        cells = table.read()
    else:
        cells = _name_list(location, find_list(location).read())
    if cells.empty:
        raise InputError(f"{location} holds no trials")
    refuse(
        location,
        cells["group"][(cells["group"] == "") | (cells["probe"] == "")],
        "a trial needs two ids",
        "Write '1 enrol.wav probe.wav', or 'enrol probe target'.",
    )
    if "channel" in cells and "probe_side" not in cells and _are_sides(cells["channel"]):
        cells["probe_side"] = cells["channel"]
    cells["probe_id"] = cells["probe"]
    for name in "group", "probe":
        if (sides := cells.get(f"{name}_side")) is not None:
            wrong = sides[~sides.str.lower().isin([*CHANNELS, ""])]
            refuse(location, wrong, "{!r} is not a side", "Write a or b, or 0 or 1.")
            cells[name] = cells[name].mask(sides != "", cells[name] + ":" + sides)
    if "probe_side" in cells:  # an id that was written for both ends of a call keeps its side
        both = cells.groupby("probe_id")["probe"].transform("nunique") > 1
        cells["probe_id"] = cells["probe_id"].mask(both, cells["probe"])
    first: dict[str, str] = {}  # the spelling of each enrolment id
    spelled = {each: first.setdefault(clean_label(each), each) for each in cells["group"].unique()}
    trials = cells.assign(group=cells["group"].map(spelled), target=np.int8(-1))
    if "target" in cells:
        trials["target"] = as_targets(location, read_flags(location, cells["target"]))
    return trials[["group", "probe", "target", "probe_id"]]


def _are_sides(cells: pd.Series) -> bool:
    return all(word.lower() in CHANNELS for word in cells.unique())


def _name_list(location: str, cells: pd.DataFrame) -> pd.DataFrame:
    """Name the columns of a list that has no header."""
    cells = cells.assign(**{place: "" for place in "123" if place not in cells})
    if (pairs := _lfw_pairs(location, cells)) is not None:
        return pairs
    if _are_sides(cells["2"]) and not cells["2"].isin(TARGETS).all():
        names = ["group", "probe", "probe_side", "target"]
    else:
        flags = [cells[c].head(1000).str.lower().isin(TARGETS.keys() - {""}).sum() for c in "02"]
        voxceleb = flags[0] > flags[1] and (cells["2"] != "").any()
        names = ["target", "group", "probe"] if voxceleb else ["group", "probe", "target"]
        surplus = (cells.iloc[:, 3:] != "").any(axis=1)
        refuse(location, surplus[surplus], "more than 3 cells", "Give the list a header.")
    return cells.rename(columns=dict(zip(cells, names, strict=False)))


def _lfw_pairs(location: str, cells: pd.DataFrame) -> pd.DataFrame | None:
    """Lines of `name 1 4` for one person and `name 1 other 2` for two, below their count."""
    if not (top := cells.head(100))["1"].iloc[1:].str.isdigit().any():
        return None
    counted = LFW_HEAD.fullmatch(" ".join(top.iloc[0]).strip().lower())
    rows = cells[1:] if counted else cells
    same = rows["3"] == ""
    other, number = rows["0"].where(same, rows["2"]), rows["2"].where(same, rows["3"])
    fits = rows["1"].str.isdigit() & number.str.isdigit()
    # `name 4 1` could also be an enrolment id, a probe id and a target.
    if fits.mean() <= 0.5 or not (counted or (~number.isin(TARGETS) & fits).mean() > 0.2):
        return None
    advice = "A line is like 'Ann_Lee 1 4' or 'Ann_Lee 1 Bo_Kim 2'."
    refuse(location, rows["0"][~fits], "this is no pair of LFW's", advice)
    photos = {
        "group": rows["0"] + "_" + rows["1"].str.zfill(4) + ".jpg",
        "probe": other + "_" + number.str.zfill(4) + ".jpg",
    }
    return pd.DataFrame(photos).assign(target=same.map({True: "1", False: "0"}))


class _Finder:
    """Finds the rows of the recordings that an id in a trial list stands for."""

    def __init__(self, corpus: Corpus, folder: str) -> None:
        self.folder, self.audio = folder, corpus.medium == "audio"
        names, urls = corpus.recordings["name"], corpus.recordings["url"]
        if corpus.medium == "vectors":  # a row may be named for the file that it was made from
            urls = urls.where(corpus.recordings["start"].isna(), names)
        self.names: list[str] = names.tolist()
        self.urls: list[str] = urls.tolist()
        self.channels: list[int] = corpus.recordings["channel"].tolist()
        # A recording that a manifest lists in two roles is still one recording.
        self.by_name = {plain_path(self.names[row]): row for row in range(len(self.names))[::-1]}
        self.deepest = max(plain_path(url).count("/") for url in self.urls) + 1
        self.by_ending: dict[int, dict[str, list[int]]] = {}
        # Sides of calls that the corpus holds whole become further rows.
        self.origins = list(range(len(self.names)))

    def ending_in(self, ending: str) -> list[int]:
        """The rows whose path, less its extension, ends in these folders and this name."""
        depth = min(ending.count("/") + 1, self.deepest)
        if depth not in self.by_ending:
            stems = (posixpath.splitext(plain_path(url))[0] for url in self.urls)
            endings = ["/".join(stem.split("/")[-depth:]) for stem in stems]
            rows = (row for row in self.by_name.values() if row < len(endings))
            self.by_ending[depth] = _rows_by(endings, rows)
        return self.by_ending[depth].get(ending, [])

    def find(self, listed: str) -> list[int]:
        """The one row that fits, or none, or several if the id is ambiguous."""
        if (path := plain_path(listed)) in self.by_name:
            return [self.by_name[path]]
        call, _, side = listed.rpartition(":")
        if call and side.lower() in CHANNELS:
            return self.side_of(call, side)
        # Lists leave out the folders above, and VoxCeleb 2 lists as .wav what comes as .m4a.
        stem, extension = posixpath.splitext(path)
        joined = stem.replace("/", "-")  # as Kaldi's recipes do
        if "/" in stem and joined in self.by_name:
            return [self.by_name[joined]]
        rows = self.ending_in(stem if BY_EXTENSION.get(extension[1:].lower()) else path)
        if len(rows) == 1:
            return rows
        url = plain_path(listing.resolve(self.folder, [listed])[0])
        beside = self.ending_in(posixpath.splitext(url)[0])
        # A list from another machine starts with folders that only that one has.
        tails = (path[at + 1 :] for at, mark in enumerate(path) if mark == "/")
        return (
            [row for row in beside if plain_path(self.urls[row]) == url]
            or [row for row in rows if self.urls[row].endswith(extension)]
            or rows
            or [self.by_name[t] for t in tails if path[1:3] == ":/" and t in self.by_name][:1]
        )

    def side_of(self, call: str, side: str) -> list[int]:
        """One end of a call: a recording named for it, or else that channel of the call."""
        channel = CHANNELS[side.lower()]
        for mark, letter in product("_-", ("AB"[channel], "ab"[channel])):
            if rows := self.find(f"{call}{mark}{letter}"):
                return rows
        rows = self.find(call)
        if exact := [row for row in rows if self.channels[row] == channel]:
            return exact
        if len(rows) != 1 or self.channels[rows[0]] >= 0 or not self.audio:
            return [row for row in rows if self.channels[row] < 0 and (self.audio or not channel)]
        whole = self.names[rows[0]]
        name = f"{whole}{'&' if '#t=' in whole else '#'}channel={channel}"
        if self.by_name.setdefault(plain_path(name), len(self.names)) == len(self.names):
            self.names.append(name)
            self.channels.append(channel)
            self.origins.append(rows[0])
        return self.find(name)


def _rows_by(keys: Sequence[str], rows: Iterable[int]) -> dict[str, list[int]]:
    found = defaultdict(list)
    for row in rows:
        if keys[row]:
            found[keys[row]].append(row)
    return dict(found)


def apply_trials(corpus: Corpus, location: str) -> Corpus:
    """Let a trial list set the roles of a corpus."""
    trials, recordings = read_trials(location), corpus.recordings
    finder = _Finder(corpus, listing.parent(location))
    roles, ids = recordings["role"].to_numpy(), recordings["group"].tolist()
    free = np.flatnonzero((roles == "enroll") | (roles == "background")).tolist()
    groups = _rows_by(list(map(plain_path, ids)), np.flatnonzero(roles == "probe").tolist())
    speakers = _rows_by(recordings["label"].tolist(), free)
    unknown: list[str] = []
    ambiguous: list[str] = []

    def recording(listed: str) -> list[int]:
        rows = finder.find(listed)
        if len(rows) != 1:
            (ambiguous if rows else unknown).append(listed)
        return rows

    def names(cast: dict[str, list[int]]) -> set[str]:
        return {finder.names[finder.origins[row]] for rows in cast.values() for row in rows}

    probe_ids, probes = {}, {}
    for listed in trials["probe"].unique():
        if rows := (grouped := groups.get(plain_path(listed))) or recording(listed):
            probe_ids[listed] = ids[rows[0]] if grouped else finder.names[rows[0]]
            probes[probe_ids[listed]] = rows
    probed, entries = names(probes), {}
    for listed in trials["group"].unique():
        spoken = speakers.get(clean_label(listed))
        if spoken and plain_path(listed) not in finder.by_name:
            entries[listed] = [row for row in spoken if finder.names[row] not in probed]
        else:
            entries[listed] = recording(listed)
    _check_ids(location, trials, unknown, ambiguous, finder.names[0])
    refuse(
        location,
        trials["group"][trials["group"].isin([e for e, rows in entries.items() if not rows])],
        "every recording of {} is listed as a probe",
        "A speaker is enrolled from the recordings that are not.",
    )

    used = probed | names(entries)
    cast = [(row, "enroll", entry) for entry, rows in entries.items() for row in rows]
    cast += [(row, "probe", probe) for probe, rows in probes.items() for row in rows]
    cast += [(row, "background", "") for row in free if finder.names[row] not in used]
    cast += [(row, "calibration", ids[row]) for row in recordings.index[roles == "calibration"]]
    order, new_roles, new_ids = map(list, zip(*sorted(cast), strict=True))
    rows = recordings.take(finder.origins).assign(name=finder.names, channel=finder.channels)
    # A call's label cannot be that of both its ends.
    halves = rows.index[len(recordings) :]
    rows["label"] = rows["label"].mask(rows.index.isin(halves[halves.duplicated()]), "")
    rows = rows.take(order).assign(role=new_roles, group=new_ids).reset_index(drop=True)
    trials = once_each(location, trials.assign(probe=trials["probe"].map(probe_ids)))
    layout = f"{corpus.layout}; {len(trials):,} listed trials"
    return replace(corpus, layout=layout, recordings=rows, trials=trials.reset_index(drop=True))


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


def once_each(location: str, trials: pd.DataFrame) -> pd.DataFrame:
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
