"""An audit's findings: for people, for programs, and acted on in a manifest."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from gmia_dist.locations import Location
from gmia_dist.media.view import COLUMNS
from gmia_dist.mining.duplicates import Originals
from gmia_dist.mining.manifests import write_manifest
from gmia_dist.mining.neighbours import Links, components, members_of
from gmia_dist.outputs.wording import counted
from gmia_dist.store.index import Index, coded
from gmia_dist.store.segments import Rows
from gmia_dist.store.store import Table
from gmia_dist.text import printable, some

SHOWN = 20  # findings of each kind, as text


class Mislabelled(msgspec.Struct):
    recording: str
    label: str
    suggested: str | None  # None if it is of nobody who has a label
    score: float  # the natural log of the odds that its label is wrong

    def __repr__(self) -> str:
        owner = "nobody in the store" if self.suggested is None else self.suggested
        return f"{self.recording}: labelled {self.label}, but likely {owner}"


class SamePerson(msgspec.Struct):
    labels: list[str]  # the one with most recordings first
    score: float

    def __repr__(self) -> str:
        return " = ".join(self.labels)


class Mixed(msgspec.Struct):
    label: str
    people: list[list[str]]  # the recordings of each, the most first
    score: float

    def __repr__(self) -> str:
        each = (f"{len(names)} like {names[0]}" for names in self.people)
        return f"{self.label}: {'; '.join(each)}"


class Duplicates(msgspec.Struct):
    recordings: list[str]
    labels: list[str]  # of each

    def __repr__(self) -> str:
        differ = f" (labelled {some(self.labels)})" if len(set(self.labels)) > 1 else ""
        return some(self.recordings) + differ


TITLES = {
    "mislabelled": "Wrong labels",
    "same_person": "One person under several labels",
    "mixed": "Several people under one label",
    "duplicates": "Duplicates",
}


class Audit(msgspec.Struct):
    """What is believed wrong. Each list has the surest first."""

    store: str
    recordings: int
    labels: int
    skipped: int  # recordings that could not be used, and so were not judged
    mislabelled: list[Mislabelled]
    same_person: list[SamePerson]
    mixed: list[Mixed]
    duplicates: list[Duplicates]
    corrected: str | None = None
    report: str | None = None

    def __repr__(self) -> str:
        audited = f"{counted(self.recordings, 'recording')} of {counted(self.labels, 'label')}"
        lines = [f"{audited}; {self.skipped:,} skipped"]
        for name, title in TITLES.items():
            found = getattr(self, name)
            lines += [f"{title}: {len(found):,}", *(f"  {each}" for each in found[:SHOWN])]
            lines += [f"  and {len(found) - SHOWN:,} more, which --json lists"] * (
                len(found) > SHOWN
            )
        lines += [f"wrote {path}" for path in (self.corrected, self.report) if path]
        return "\n".join(map(printable, lines))


class Evidence(NamedTuple):
    rows: Rows  # the index's entries that were audited
    originals: Originals
    judged: Table  # the fields of `labels.Judged`, for the recordings that have a label
    copies: Links  # pairs of duplicates


class Findings:
    """The findings, with recordings as positions in `rows`, and labels in `labels`."""

    def __init__(self, index: Index, evidence: Evidence) -> None:
        self.index, self.rows, self.originals = index, evidence.rows, evidence.originals
        self.names, self.texts = index["name"][self.rows], index["label"][self.rows]
        self.known, self.judged = np.flatnonzero(self.texts != ""), evidence.judged
        self.labels, self.label = coded(self.texts[self.known])
        self.wrong: list[tuple[int, int, float]] = []  # recording, owner or -1, doubt
        self.mixed: list[tuple[list[Rows], float]] = []
        self.twins: list[tuple[Rows, float]] = []
        if len(self.known):
            self._read(**{name: self.judged[name] for name in ("doubt", "owner", "part", "core")})
        sizes = index["size"][self.rows]
        self.copies = [
            own[np.argsort(-sizes[own], stable=True)] for own, _ in _sets(evidence.copies)
        ]

    def _read(self, doubt: Any, owner: Rows, part: Rows, core: Rows) -> None:
        core, sizes = core[self.label], np.bincount(part)
        # Several unknown recordings that agree are a second person, or a session unlike the rest.
        apart = (doubt > 0) & (owner < 0) & (part != core) & ((core < 0) | (sizes[part] > 1))
        twins = Links.of(self.judged["twins"], self.judged["twins_doubt"])
        person = components(len(self.labels), twins.first, twins.second)
        twinned = (owner >= 0) & (person[owner] == person[self.label])  # joining them mends these
        wrong = np.flatnonzero((doubt > 0) & ~apart & ~twinned)
        wrong = wrong[np.argsort(-doubt[wrong], stable=True)]
        self.wrong = [(self.known[n], owner[n], float(doubt[n])) for n in wrong]
        listed = np.flatnonzero(np.isin(self.label, self.label[apart]) & (apart | (doubt <= 0)))
        for members in (listed[own] for own in members_of(self.label[listed])):
            people = members_of(np.where(apart[members], part[members], -1))
            people = sorted((self.known[members[own]] for own in people), key=len, reverse=True)
            self.mixed.append((people, float(doubt[members].max())))
        self.mixed.sort(key=lambda finding: -finding[1])
        counts = np.bincount(self.label)
        self.twins = [
            (own[np.argsort(-counts[own], stable=True)], odds) for own, odds in _sets(twins)
        ]

    def typical(self, label: int) -> int:
        """The recording that is most surely this label's."""
        members = np.flatnonzero(self.label == label)
        return int(self.known[members[self.judged["doubt"][members].argmin()]])

    def audit(self) -> Audit:
        names, texts, labels = self.names, self.texts, [*self.labels, None]
        return Audit(
            self.index.store.url,
            len(names),
            len(self.labels),
            len(self.index.skipped()),
            [Mislabelled(names[n], texts[n], labels[to], round(by, 2)) for n, to, by in self.wrong],
            [SamePerson(self.labels[own].tolist(), round(by, 2)) for own, by in self.twins],
            [
                Mixed(texts[people[0][0]], [names[own].tolist() for own in people], round(by, 2))
                for people, by in self.mixed
            ],
            [Duplicates(names[own].tolist(), texts[own].tolist()) for own in self.copies],
        )

    def write_corrected(self, path: Location) -> str:
        """Relabel, join and split as found. Leave out strangers, and all duplicates but one."""
        texts, kept, taken = self.texts.copy(), np.ones(len(self.rows), bool), set(self.labels)
        for recording, owner, _ in self.wrong:
            texts[recording], kept[recording] = self.labels[owner], owner >= 0
        for people, _ in self.mixed:
            for own in people[1:]:
                numbered = (f"{texts[own[0]]}-{n}" for n in range(2, len(taken) + 3))
                texts[own] = name = next(name for name in numbered if name not in taken)
                taken.add(name)
        joined = {self.labels[n]: self.labels[own[0]] for own, _ in self.twins for n in own}
        texts = np.array([joined.get(text, text) for text in texts], object)
        role, group = (self.index[name][self.rows] for name in ("role", "group"))
        for own in self.copies:  # an enrolled one stays before a probe, and then the largest file
            own = own[kept[own]]
            kept[own[np.argsort(role[own] != "enroll", stable=True)][1:]] = False

        columns = {"path": self.index["url"][self.rows], "label": texts}
        columns |= {"role": role} if (role != "enroll").any() else {}
        grouped = np.isin(role, ["probe", "calibration"]) & (group != self.names)
        columns |= {"probe": np.where(grouped, group, "")}
        columns |= {name: self.index[name][self.rows] for name in ("session", *COLUMNS)}
        columns = columns | {name: own for name, own in self._extras() if name not in columns}
        return write_manifest(path, {name: own[kept] for name, own in columns.items()})

    def _extras(self) -> Iterator[tuple[str, Any]]:
        """The manifest's own columns."""
        store, listed = self.index.store, self.index.recordings
        rows = self.index["recording"][self.rows]
        rows = rows if listed.rows is None else listed.rows[rows]
        for number, name in enumerate(store.attributes(listed.paths[0]).get("extras", [])):
            [values] = store.get(listed.paths[0], f"extra{number}").values()
            yield name, np.append(values, "")[np.minimum(rows, len(values))]  # `add` gives none


def _sets(pairs: Links) -> list[tuple[Rows, float]]:
    """What the pairs connect, each set with its highest value, by which they are sorted."""
    things, ends = np.unique_inverse(np.stack([pairs.first, pairs.second]))
    sets = components(len(things), *ends)
    highest = np.full(len(things), -np.inf)
    np.maximum.at(highest, sets[ends[0]], pairs.value)
    found = [(things[own], float(highest[sets[own[0]]])) for own in members_of(sets)]
    return sorted(found, key=lambda each: -each[1])
