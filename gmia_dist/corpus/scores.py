"""Any tool's table of scores."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gmia_dist.corpus.locations import locate
from gmia_dist.corpus.tables import Table, find_table, read_targets, refuse
from gmia_dist.errors import InputError

COLUMNS = {name: [name] for name in ("score", "target", "probe", "label")}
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
    table = find_table(locate(path), COLUMNS, required=["score", "target"])
    # Ids are not categories, since pandas reads the categories 007 and 7 as one number.
    dtypes = dict.fromkeys(table.columns, object) | {"target": "category"}
    place = table.columns["score"]
    decimal = table.decimal_mark([row[place] for row in table.sample if len(row) > place])
    try:
        typed = dtypes | {"score": np.float64}
        return _collect(table, table.chunks(typed, decimal=decimal, na_values={"score": ""}))
    except InputError:
        raise
    except ValueError:
        # pandas does not say on which line a score is no number, so they are read again as text.
        texts = table.chunks(dtypes)
        chunks = (rows.assign(score=table.numbers(rows["score"].str.strip())) for rows in texts)
        return _collect(table, chunks)


class _Ids:
    """A column of ids, held as codes, a chunk at a time."""

    def __init__(self) -> None:
        self.seen: dict[str, int] = {}
        self.chunks: list[NDArray[np.int32]] = []

    def add(self, cells: pd.Series) -> None:
        codes, texts = pd.factorize(cells.to_numpy())
        seen = self.seen
        known = [seen.setdefault(text, len(seen)) for text in texts.tolist()]
        self.chunks.append(np.array(known, dtype=np.int32)[codes])

    def codes(self) -> NDArray[np.int32]:
        """Numbered in sorted order, so that the order of the trials changes nothing."""
        ids = [text.strip() for text in self.seen]
        ids = [text[1:] if text.startswith(ESCAPED_FORMULAS) else text for text in ids]
        ranks = {text: rank for rank, text in enumerate(sorted(dict.fromkeys(ids)))}
        return np.array([ranks[text] for text in ids], dtype=np.int32)[np.concatenate(self.chunks)]


def _collect(table: Table, chunks: Iterable[pd.DataFrame]) -> ScoreFile:
    scores, targets = [], []
    ids = {name: _Ids() for name in ("probe", "label") if name in table.columns}
    for chunk in chunks:
        rows = _scored(table.location, chunk)
        scores.append(rows["score"].to_numpy(np.float64))
        targets.append(read_targets(table.location, rows["target"]))
        for name, column in ids.items():
            column.add(rows[name])
    if not any(map(len, scores)):
        raise InputError(f"{table.location} has a header but no scores")
    codes = {name: column.codes() for name, column in ids.items()}
    return ScoreFile(
        np.concatenate(scores), np.concatenate(targets), codes.get("probe"), codes.get("label")
    )


def _scored(location: str, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that are not blank, each of which must have a finite score."""
    finite = np.isfinite(rows["score"].to_numpy())
    if finite.all():
        return rows
    others = rows[~finite]
    cells = others.drop(columns="score").to_numpy(object).tolist()
    filled = np.array([any(str(cell).strip() for cell in row) for row in cells])
    wrong = others["score"][filled | others["score"].notna()]
    refuse(location, wrong, "the score is empty or not finite", "Put it right, or remove the row.")
    return rows[finite]
