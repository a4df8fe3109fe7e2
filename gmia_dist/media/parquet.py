"""Parquet tables with a vector in each row: in one column of lists, or in numbered columns."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from gmia_dist.errors import UnusableError, import_extra
from gmia_dist.media.npy import VECTOR_NAME, Counted

BATCH_ROWS = 4096
OTHER = re.compile(r"(?i)box|landmark|kps|token|_ids$")  # lists that a manifest may have
NARROWEST = 8  # numbered columns that are taken for a vector
NUMBERED = re.compile(r"(.*?)\d+")
LISTED = re.compile(r"(?:\w*list<[^:]*: )+(?:halffloat|float|double|u?int\d+)\b")


@contextmanager
def open_table(file: BinaryIO) -> Iterator[Any]:
    arrow, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    try:
        yield parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    except (arrow.ArrowException, OSError, UnicodeError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise  # a fault of the machine
        raise UnusableError(f"damaged as a Parquet file: {error}") from error


def vector_columns(table: Any) -> list[str]:
    """The columns that hold the vectors, if any do."""
    types = {field.name: str(field.type) for field in table.schema_arrow}
    lists = [name for name, kind in types.items() if LISTED.match(kind) and not OTHER.search(name)]
    named = [name for name in lists if VECTOR_NAME.search(name)]
    if len(found := named or lists) > 1:
        raise UnusableError(f"it has several columns of vectors: {', '.join(found)}. Keep one")
    families = defaultdict(list)
    for name, kind in types.items():
        if kind in ("halffloat", "float", "double") and (match := NUMBERED.fullmatch(name)):
            families[match[1]].append(name)
    return found or max(
        (each for each in families.values() if len(each) >= NARROWEST), key=len, default=[]
    )


def counted(file: BinaryIO) -> Iterator[Counted]:
    """All the vectors. A cell may hold several, or none."""
    with open_table(file) as table:
        if not (columns := vector_columns(table)):
            raise UnusableError("it has no column of vectors")
        for batch in table.iter_batches(BATCH_ROWS, columns=columns, use_threads=False):
            if len(columns) > 1:
                values = [batch[name].to_numpy(zero_copy_only=False) for name in columns]
                yield np.column_stack(values), [1] * len(batch)
                continue
            lists, owners = batch[0], np.arange(len(batch))
            while hasattr(lists, "flatten"):
                lengths = lists.value_lengths().fill_null(0).to_numpy()
                rows, owners, lists = owners[lengths > 0], owners.repeat(lengths), lists.flatten()
            if len(widths := np.unique(lengths[lengths > 0])) > 1:
                raise UnusableError(f"its vectors differ in length: {widths[0]} and {widths[1]}")
            block = lists.to_numpy(zero_copy_only=False).reshape(len(rows), widths.sum())
            yield block, np.bincount(rows, minlength=len(batch)).tolist()
