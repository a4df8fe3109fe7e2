"""Any tool's table of scores."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gmia_dist.corpus.tables import Table, find_table, read_targets, refuse
from gmia_dist.errors import InputError
from gmia_dist.locations import locate

IDS = ("probe", "label")
COLUMNS = {name: [name] for name in ("score", "target", *IDS)}
ID_SLACK = 2  # words of 8 bytes by which an id may be wider than those of the first rows
WIDEST_ID = 512  # bytes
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
    try:
        return _collect(table, _tidy_chunks(table))
    except ValueError:
        # Reading every cell as text takes whatever was in the way, or says on which line it is.
        return _collect(table, _text_chunks(table))


def _text_chunks(table: Table) -> Iterator[pd.DataFrame]:
    for rows in table.chunks(dict.fromkeys(table.columns, object)):
        yield rows.assign(score=table.numbers(rows["score"].str.strip()))


def _tidy_chunks(table: Table) -> Iterator[pd.DataFrame]:
    """Parse with no Python object for each cell. Raises `ValueError` on any surprise."""
    sample = {
        name: [row[place] for row in table.sample if len(row) > place]
        for name, place in table.columns.items()
    }
    # Not as categories: pandas would read the categories 007 and 7 as one number.
    widths = {
        name: 8 * (max((len(cell.encode()) for cell in cells), default=0) // 8 + ID_SLACK)
        for name, cells in sample.items()
        if name in IDS
    }
    if max(widths.values(), default=0) > WIDEST_ID:
        raise ValueError("ids too long for a fixed width")
    dtypes = {name: f"S{width}" for name, width in widths.items()}
    for rows in table.chunks(
        dtypes | {"score": "float64", "target": "category"},
        tidy=True,
        decimal=table.decimal_mark(sample["score"]),
        na_values={"score": ""},
    ):
        if any(rows[name].dtype != dtype for name, dtype in dtypes.items()):
            raise ValueError("pandas 2 does not keep the fixed width")
        yield rows


def _factorize(cells: NDArray[Any]) -> tuple[NDArray[np.intp], list[str]]:
    """Codes, and the text of each. Fixed-width bytes are compared eight at a time."""
    if cells.dtype.kind != "S":
        codes, texts = pd.factorize(cells)
        return codes, texts.tolist()
    if cells.view(np.uint8)[cells.itemsize - 1 :: cells.itemsize].any():
        raise ValueError("an id was cut short")
    number = partial(pd.factorize, size_hint=1024)  # a table sized for every row misses the cache
    codes = np.zeros(len(cells), dtype=np.intp)
    for word in cells.view(np.uint64).reshape(len(cells), -1).T:
        if (word != word[0]).any():
            finer, values = number(word)
            codes = number(codes * len(values) + finer)[0] if codes.any() else finer
    examples = np.empty(codes.max() + 1, dtype=np.intp)
    examples[codes] = np.arange(len(cells))
    texts = [text.decode() for text in cells[examples].tolist()]
    if '"' in "".join(texts):
        raise ValueError("a quote after a space was taken for part of an id")
    return codes, texts


class _Ids:
    """A column of ids, held as codes, a chunk at a time."""

    def __init__(self) -> None:
        self.seen: dict[str, int] = {}
        self.chunks: list[NDArray[np.int32]] = []

    def add(self, cells: pd.Series) -> None:
        codes, texts = _factorize(np.ascontiguousarray(cells))
        known = [self.seen.setdefault(text, len(self.seen)) for text in texts]
        self.chunks.append(np.array(known, dtype=np.int32)[codes])

    def codes(self) -> NDArray[np.int32]:
        """Numbered in sorted order, so that the order of the trials changes nothing."""
        ids = [text.strip() for text in self.seen]
        ids = [text[1:] if text.startswith(ESCAPED_FORMULAS) else text for text in ids]
        ranks = {text: rank for rank, text in enumerate(sorted(dict.fromkeys(ids)))}
        ranked = np.array([ranks[text] for text in ids], dtype=np.int32)
        return np.concatenate([ranked.take(chunk) for chunk in self.chunks])


def _collect(table: Table, chunks: Iterable[pd.DataFrame]) -> ScoreFile:
    scores, targets = [], []
    ids = {name: _Ids() for name in IDS if name in table.columns}
    for chunk in chunks:
        rows = _scored(table.location, chunk)
        if rows.empty:
            continue
        scores.append(rows["score"].to_numpy(np.float64))
        targets.append(read_targets(table.location, rows["target"]))
        for name, column in ids.items():
            column.add(rows[name])
    if not scores:
        raise InputError(f"{table.location} has a header but no scores")
    codes = {
        name: column.codes() for name, column in ids.items() if any(map(str.strip, column.seen))
    }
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
    filled = np.array([any(cell != b"" and str(cell).strip() for cell in row) for row in cells])
    wrong = others["score"][filled | others["score"].notna()]
    refuse(location, wrong, "the score is empty or not finite", "Put it right, or remove the row.")
    return rows[finite]
