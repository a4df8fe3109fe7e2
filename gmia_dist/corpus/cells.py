"""A column of text as numbers or target flags, and errors that name the lines at fault."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gmia_dist.errors import InputError
from gmia_dist.text import some

UNKNOWN, MINUS_ONE, NO_FLAG = -1, 2, -2
TARGETS = {
    word: meaning
    for meaning, words in {
        1: f"1 +1 1.0 {1:.18e} true target tgt yes genuine same",  # .18e is numpy.savetxt's
        0: f"0 0.0 {0:.18e} false nontarget non-target imp impostor imposter no different",
        MINUS_ONE: f"-1 \N{MINUS SIGN}1 -1.0 {-1:.18e}",
    }.items()
    for word in words.split()
} | {"": UNKNOWN}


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


def read_flags(location: str, cells: pd.Series) -> NDArray[np.int8]:
    """What `TARGETS` makes of each cell."""
    codes, words = distinct(cells)
    meanings = [TARGETS.get(word.strip().lower().replace(",", "."), NO_FLAG) for word in words]
    flags = np.array(meanings, dtype=np.int8)[codes]
    refuse(
        location,
        cells[flags == NO_FLAG],
        "'{}' does not say whether the trial is a target",
        "Write 1 or 0, true or false, or target or nontarget.",
    )
    return flags


def as_targets(location: str, flags: NDArray[np.int8]) -> NDArray[np.int8]:
    """All a file's flags as 1, 0 or `UNKNOWN`. Some tools write -1 for 0, and some for unknown."""
    if (minus := flags == MINUS_ONE).any() and (flags == 0).any():
        raise InputError(
            f"{location} marks some trials -1, and others as non-targets.\n"
            "Write 0 for every non-target, and leave the cell empty where it is not known."
        )
    return np.where(minus, np.int8(0), flags)
