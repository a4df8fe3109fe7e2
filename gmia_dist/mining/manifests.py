"""Manifests that `run` reads back as they were meant."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmia_dist.locations import Location, replacing
from gmia_dist.outputs.export import csv_cell


def write_manifest(path: Location, columns: Mapping[str, NDArray[Any]]) -> str:
    """Write `path`, `label`, and those other columns that say anything. Gives the file's path."""
    cells = {name: _cells(name, values) for name, values in columns.items()}
    cells = {name: own for name, own in cells.items() if name in ("path", "label") or any(own)}
    with replacing(target := Path(path).expanduser().absolute()) as file:
        for row in map(csv_cell, cells), *zip(*cells.values(), strict=True):
            file.write(f"{','.join(row)}\n".encode())
    return str(target)


def _cells(name: str, values: NDArray[Any]) -> list[str]:
    if values.dtype.kind not in "fi":
        return list(map(csv_cell, values.tolist()))
    given = values >= 0 if name == "channel" else ~np.isnan(values)
    return [f"{n:.15g}" if g else "" for n, g in zip(values.tolist(), given.tolist(), strict=True)]
