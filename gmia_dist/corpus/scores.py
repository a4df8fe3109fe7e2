"""Any tool's table of scores."""

import os
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gmia_dist.corpus.tables import distinct, find_table, numbers, read_targets, refuse
from gmia_dist.errors import InputError
from gmia_dist.locations import locate
from gmia_dist.text import clean_label

IDS = ("probe", "label")
COLUMNS = {name: [name] for name in ("score", "target", *IDS)}
ESCAPED_FORMULAS = ("'=", "'+", "'-", "'@")  # as our export keeps an id from being a formula


@dataclass(frozen=True)
class ScoreFile:
    """The trials of a score file, in its order."""

    scores: NDArray[np.float64]
    targets: NDArray[np.int8]  # 1, 0, or -1 where the cell is empty
    probes: NDArray[np.int32] | None  # codes from 0, in the order of the sorted ids
    labels: NDArray[np.int32] | None


def read_scores(path: str | os.PathLike[str]) -> ScoreFile:
    """Read a table with the columns `score` and `target`, and perhaps `probe` and `label`."""
    location = locate(path)
    table = find_table(location, COLUMNS, required=["score", "target"])
    scores, targets = [], []
    ids = {name: _Ids() for name in IDS if name in table.names}
    for chunk in table.chunks(["target", *ids], number="score"):
        rows = _scored(
            location, chunk.assign(score=numbers(location, chunk["score"], table.commas))
        )
        scores.append(rows["score"].to_numpy())
        targets.append(read_targets(location, rows["target"]))
        for name, column in ids.items():
            column.add(rows[name])
    if not sum(map(len, scores)):
        raise InputError(f"{location} has a header but no scores")
    codes = {name: each.codes() for name, each in ids.items() if any(map(str.strip, each.seen))}
    return ScoreFile(
        np.concatenate(scores), np.concatenate(targets), codes.get("probe"), codes.get("label")
    )


class _Ids:
    """A column of ids, held as codes, a chunk at a time."""

    def __init__(self) -> None:
        self.seen: dict[str, int] = {}
        self.chunks: list[NDArray[np.int32]] = []

    def add(self, cells: pd.Series) -> None:
        codes, texts = distinct(cells)
        known = [self.seen.setdefault(text, len(self.seen)) for text in texts]
        self.chunks.append(np.array(known, dtype=np.int32)[codes])

    def codes(self) -> NDArray[np.int32]:
        """Numbered in sorted order, so that the order of the trials changes nothing."""
        ids = map(clean_label, self.seen)
        plain = [text[1:] if text.startswith(ESCAPED_FORMULAS) else text for text in ids]
        ranks = pd.factorize(np.array(plain, dtype=object), sort=True)[0].astype(np.int32)
        return np.concatenate([ranks.take(chunk) for chunk in self.chunks])


def _scored(location: str, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that are not blank, each of which must have a score."""
    empty = rows["score"].isna()
    if not empty.any():
        return rows
    filled = rows[empty].drop(columns="score").map(str.strip).ne("").any(axis=1)
    refuse(location, filled[filled], "the score is empty", "Put it right, or remove the row.")
    return rows[~empty]
