"""A column of text as numbers or target flags, and errors that name the lines at fault."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gmia_dist.errors import InputError
from gmia_dist.text import some

TARGETS = (
    dict.fromkeys(["1", "1.0", "true", "target", "tgt", "yes", "genuine", "same"], 1)
    | dict.fromkeys(["0", "0.0", "false", "nontarget", "non-target", "imp", "impostor", "no"], 0)
    | {"imposter": 0, "different": 0, "": -1}
)


def refuse(location: str, cells: pd.Series, problem: str, advice: str) -> None:
    """Raise an error about these cells, if there are any. `problem` has {} for the first."""
    if len(cells):
        lines, unit = cells.index.unique(), cells.index.name or "line"
        others = f" The same goes for {unit} {some(lines[1:])}."
        raise InputError(
            f"{location}, {unit} {lines[0]}: {problem.format(cells.iloc[0])}\n"
            f"{advice}{others if len(lines) > 1 else ''}"
        )


def numbers(location: str, cells: pd.Series, commas: bool = False) -> pd.Series:
    """A column as finite numbers, and NaN where it is empty.

    With `commas`, those are the decimal marks of a column that has no points.
    """
    if cells.dtype.kind in "fiu":
        values, given = cells.astype(np.float64), cells.notna()
    else:
        texts = [str(cell).strip().replace("\N{MINUS SIGN}", "-") for cell in cells.tolist()]
        if commas and "." not in "".join(texts):
            texts = [text.replace(",", ".") for text in texts]
        text = pd.Series(texts, index=cells.index, dtype=object)
        values, given = pd.to_numeric(text, errors="coerce").astype(np.float64), text != ""
    refuse(
        location,
        cells[given & ~np.isfinite(values)],
        f"the {cells.name} '{{}}' is not a finite number",
        "Write it like 1234.5, with no unit and no thousands separator.",
    )
    return values


def distinct(cells: pd.Series) -> tuple[NDArray[np.intp], list[str]]:
    """A code for each cell, and the text of each code. A text may have several.

    pandas gives equal cells one object, and addresses are five times as quick to hash as text.
    """
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return cells.cat.codes.to_numpy(), list(map(str, cells.cat.categories))
    objects = cells.to_numpy(object)
    codes, addresses = pd.factorize(np.frombuffer(objects.tobytes(), np.intp), size_hint=1024)
    examples = np.empty(len(addresses), dtype=np.intp)
    examples[codes] = np.arange(len(codes))
    return codes, objects[examples].tolist()


def read_targets(location: str, cells: pd.Series) -> NDArray[np.int8]:
    """A column of target flags as 1, 0, or -1 where it is empty."""
    codes, words = distinct(cells)
    meanings = [TARGETS.get(word.strip().lower().replace(",", "."), -2) for word in words]
    targets = np.array(meanings, dtype=np.int8)[codes]
    refuse(
        location,
        cells[targets == -2],
        "'{}' does not say whether the trial is a target",
        "Write 1 or 0, true or false, or target or nontarget.",
    )
    return targets
