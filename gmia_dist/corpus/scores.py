"""Any tool's table of scores."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gmia_dist.corpus import trials as lists
from gmia_dist.corpus.cells import TARGETS, as_targets, distinct, numbers, read_flags, refuse
from gmia_dist.corpus.tables import EXTRA, Table, column_name, find_header, find_list
from gmia_dist.errors import InputError
from gmia_dist.locations import locate
from gmia_dist.text import clean_label, some

# `claimed` and `real` are bob's: a trial is a target if they are the same person.
COLUMNS = {
    "score": ["score", "scores", "llr", "similarity", "cosine", "distance"],
    "claimed": ["bio_ref_subject_id", "bio_ref_reference_id", "claimed_id"],
    "real": ["probe_subject_id", "probe_reference_id", "real_id"],
    "target": lists.COLUMNS["target"],
    "probe": [*lists.COLUMNS["probe"], "probe_key", "probe_template_id", "key", "test_label"],
    "label": ["label", *lists.COLUMNS["group"]],
}
# With no header, columns are told by what they hold: scores, targets, 0 and 1 alone, or ids.
FORMS = {
    "s[t0]": "score target",  # what Kaldi's compute-eer reads
    "[t0]s": "target score",  # bob.measure
    "..s[t0].*": "label probe score target",  # WeSpeaker
    "..[t0]s": "label probe target score",  # SpeechBrain
    "[t0]iis": "target label probe score",  # a VoxCeleb list, with scores added
    "s..[t0]": "score label probe target",
    "..s": "label probe score",  # Kaldi
    "s..": "score label probe",
    "...s": "claimed real probe score",  # bob
    "....s": "claimed label real probe score",
}
NUMBER = re.compile(r"(?i)[-+\N{MINUS SIGN}]?(?:\d*[.,]?\d+(?:e[-+]?\d+)?|nan|inf)")
ESCAPED_FORMULAS = ("'=", "'+", "'-", "'@")  # as our export keeps an id from being a formula


@dataclass(frozen=True)
class ScoreFile:
    """The trials of a score file, in its order."""

    scores: NDArray[np.float64]
    targets: NDArray[np.int8]  # 1, 0, or -1 where it is not known
    probes: NDArray[np.int32] | None  # codes from 0, in the order of the sorted ids
    labels: NDArray[np.int32] | None
    by: dict[str, pd.Categorical] = field(default_factory=dict)  # each trial's value, as text


def read_scores(
    path: str | os.PathLike[str],
    *,
    trials: str | os.PathLike[str] | None = None,
    by: Sequence[str] = (),
) -> ScoreFile:
    """Read scores, and whether each is a target's, which a list of `trials` may say instead.

    `by` names further columns to keep.
    """
    location = locate(path)
    table = find_header(location, COLUMNS, required=["score"]) or _without_header(location)
    has = set(table.names)
    if trials and not {"label", "probe"} <= has:
        raise InputError(f"{location} does not name both sides of each trial, as --trials needs")
    if not (trials or "target" in has or {"claimed", "real"} <= has):
        raise InputError(
            f"{location} holds scores, but does not say which are targets. "
            "Add a column `target`, or give the trial list with --trials."
        )
    kept = {name: _further(table, name) for name in by}
    ids = {name: _Ids() for name in has & {"claimed", "real", "probe", "label"} | {*kept.values()}}
    scores, targets = [], []
    for chunk in table.chunks(sorted(has & {"target"} | ids.keys()), number="score"):
        rows = _scored(location, chunk, numbers(location, chunk["score"], table.commas))
        scores.append(rows["score"].to_numpy())
        for name in has & {"claimed", "real"}:
            nobody = rows[name][rows[name].to_numpy() == ""]
            refuse(location, nobody, "a subject is missing", "Put it right, or remove the row.")
        if "target" in has:
            targets.append(read_flags(location, rows["target"]))
        for name, column in ids.items():
            column.add(rows[name])
    if not sum(map(len, scores)):
        raise InputError(f"{location} has a header but no scores")
    texts = {name: ids.pop(name).coded() for name in list(ids)}
    if trials:
        answers = _answers(locate(trials), texts["label"], texts["probe"])
    elif targets:
        answers = as_targets(location, np.concatenate(targets))
    else:
        real = texts["real"].set_categories(texts["claimed"].categories)
        answers = (real.codes == texts["claimed"].codes).astype(np.int8)
    sides = texts.get("probe"), texts.get("label", texts.get("claimed"))
    probes, labels = (
        None if side is None or not any(side.categories) else side.codes.astype(np.int32)
        for side in sides
    )
    further = {name: texts[column] for name, column in kept.items()}
    return ScoreFile(np.concatenate(scores), answers, probes, labels, further)


def _without_header(location: str) -> Table:
    table = find_list(location)
    columns = [
        [row[int(n)].lower() for row in table.first_rows() if any(row[int(n) : int(n) + 1])]
        for n in table.names
    ]
    kinds = [
        "0" if set(cells) <= {"0", "1"} else "t" if set(cells) <= TARGETS.keys() else "i"
        for cells in columns
    ]
    numeric = [
        n
        for n, cells in enumerate(columns)
        if kinds[n] == "i" and 2 * sum(map(bool, map(NUMBER.fullmatch, cells))) > len(cells)
    ]
    # Ids may be numbers too, but have no fractions.
    for place in ([n for n in numeric if not "".join(columns[n]).isdigit()] or numeric[::-1])[:1]:
        kinds[place] = "s"
    if kinds == list("0iis"):  # bob's files may begin with all the trials of the subject `1`
        firsts = (set(chunk["0"].unique()) for chunk in table.chunks(["0"]))
        if "".join(columns[1]).isdigit() and any(each - {"0", "1", ""} for each in firsts):
            kinds[0] = "i"
    for form, names in FORMS.items():
        if re.fullmatch(form, "".join(kinds)):
            known = names.split()
            further = [f"{EXTRA}{int(name) + 1}" for name in table.names[len(known) :]]
            return replace(
                table,
                names=known + further,
                headings=known + [name.removeprefix(EXTRA) for name in further],
            )
    raise InputError(
        f"{location} has no header line that names 'score', and its lines are not like "
        "'enrol probe 0.73 target'.\nIts first line should be like: probe,label,score,target"
    )


def _further(table: Table, heading: str) -> str:
    named = {
        h: name for h, name in zip(table.headings, table.names, strict=True) if name != "score"
    }
    if (name := named.get(column_name(heading))) is None:
        raise InputError(
            f"{table.location} has no column {heading!r}, only {some(list(named), 20)}"
        )
    return name


class _Ids:
    """A column of text, held as codes, a chunk at a time."""

    def __init__(self) -> None:
        self.seen: dict[str, int] = {}
        self.chunks: list[NDArray[np.int32]] = []

    def add(self, cells: pd.Series) -> None:
        codes, texts = distinct(cells)
        known = [self.seen.setdefault(text, len(self.seen)) for text in texts]
        self.chunks.append(np.array(known, dtype=np.int32)[codes])

    def coded(self) -> pd.Categorical:
        """Numbered in sorted order, so that the order of the trials changes nothing."""
        ids = map(clean_label, self.seen)
        plain = [text[1:] if text.startswith(ESCAPED_FORMULAS) else text for text in ids]
        ranked = pd.Categorical(plain)
        codes = np.concatenate([ranked.codes.take(chunk) for chunk in self.chunks])
        return pd.Categorical.from_codes(codes, dtype=ranked.dtype, validate=False)


def _scored(location: str, rows: pd.DataFrame, scores: pd.Series) -> pd.DataFrame:
    """The rows that are not blank, each of which must have a score."""
    if not (empty := scores.isna()).any():
        return rows.assign(score=scores)
    filled = rows[empty].drop(columns="score").astype(str).map(str.strip).ne("").any(axis=1)
    refuse(location, filled[filled], "the score is empty", "Put it right, or remove the row.")
    return rows.assign(score=scores)[~empty]


def _answers(key: str, labels: pd.Categorical, probes: pd.Categorical) -> NDArray[np.int8]:
    """The target flag that a trial list gives each scored pair. All its trials must be scored."""
    listed = lists.once_each(key, lists.read_trials(key))
    left, right = (
        side.categories.get_indexer(listed[name].map(clean_label))
        for name, side in (("group", labels), ("probe_id", probes))
    )
    width = len(probes.categories)
    asked = pd.Index(np.where((left < 0) | (right < 0), -1, left * width + right))
    scored = labels.codes.astype(np.int64) * width + probes.codes
    missing = listed[~asked.isin(scored)]
    advice = "Error rates without it would mislead. Score it, or remove the line."
    refuse(key, missing["group"] + " " + missing["probe_id"], "the trial {} has no score", advice)
    first = ~asked.duplicated()
    return np.append(listed["target"].to_numpy()[first], np.int8(-1))[
        asked[first].get_indexer(scored)
    ]
