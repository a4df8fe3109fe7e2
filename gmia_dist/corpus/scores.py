"""Any tool's table of scores."""

import os
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gmia_dist.corpus.locations import locate
from gmia_dist.corpus.tables import Table, find_table, read_targets, refuse
from gmia_dist.errors import InputError

COLUMNS = {name: [name] for name in ("score", "target", "probe", "label")}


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
    rows = _rows(table)
    if (unscored := rows["score"].isna()).any():
        others = rows[unscored].drop(columns="score")
        filled = others.apply(lambda cells: cells.str.strip() != "").any(axis=1)
        refuse(
            table.location, filled[filled], "the score is empty", "Fill it in, or remove the row."
        )
        rows = rows[~unscored]
    if rows.empty:
        raise InputError(f"{table.location} has a header but no scores")
    return ScoreFile(
        rows["score"].to_numpy(np.float64),
        read_targets(table.location, rows["target"]),
        _codes(rows["probe"]) if "probe" in rows else None,
        _codes(rows["label"]) if "label" in rows else None,
    )


def _rows(table: Table) -> pd.DataFrame:
    dtypes: dict[str, object] = dict.fromkeys(table.columns, "category")
    place = table.columns["score"]
    decimal = table.decimal_mark([row[place] for row in table.sample if len(row) > place])
    try:
        rows = table.parse(dtypes | {"score": np.float64}, decimal=decimal, na_values={"score": ""})
        if not np.isinf(rows["score"]).any():
            return rows
    except InputError:
        raise
    except ValueError:
        pass  # pandas does not say on which line, so the scores are read again as text
    rows = table.parse(dtypes | {"score": object})
    return rows.assign(score=table.numbers(rows["score"].str.strip()))


def _codes(cells: pd.Series) -> NDArray[np.int32]:
    codes = cells.cat.codes.to_numpy()
    used = np.zeros(len(cells.cat.categories), dtype=bool)
    used[codes] = True
    merged = np.zeros(len(used), dtype=np.int32)
    merged[used] = pd.factorize(cells.cat.categories[used].str.strip(), sort=True)[0]
    return merged[codes]
