"""What workers do in extraction: read recordings, and write their segments as parts."""

import math
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from gmia_dist.errors import InputError, MissingExtraError, StoreError, UnusableError
from gmia_dist.frontends.base import Extractor
from gmia_dist.locations import open_file, openers
from gmia_dist.media.view import EYES, View
from gmia_dist.store.arrays import RowWriter
from gmia_dist.store.spectra import Selection, batches
from gmia_dist.store.store import Store

FETCH_BYTES = 32 << 20  # of remote files fetched at once; a larger file is streamed
FETCH_FILES = 64


class Receipt(NamedTuple):
    """What became of one recording."""

    key: str
    part: str = ""
    start: int = 0
    rows: int = 0
    width: int = 0
    digest: str = ""
    problem: str = ""
    retry: bool = False


@dataclass(frozen=True, eq=False)
class Batch:
    """Recordings to decode: their keys, and their columns of the scanned table."""

    columns: dict[str, NDArray[Any]]

    def __len__(self) -> int:
        return len(self.columns["key"])

    def __getitem__(self, rows: slice) -> "Batch":
        return Batch({name: values[rows] for name, values in self.columns.items()})

    def views(self) -> Iterator[View]:
        names = ("start", "end", "channel", *EYES)
        for start, end, channel, *eyes in zip(
            *(self.columns[n].tolist() for n in names), strict=True
        ):
            yield View(
                None if math.isnan(start) else start,
                None if math.isnan(end) else end,
                None if channel < 0 else channel,
                None if math.isnan(eyes[0]) else (eyes[0], eyes[1], eyes[2], eyes[3]),
            )


def extract(store: Store, extractor: Extractor, batch: Batch) -> list[Receipt]:
    """Write the batch's segments to a new part, or to one for each width if widths differ."""
    writers: dict[int, RowWriter] = {}
    receipts = []
    keys, urls = batch.columns["key"].tolist(), batch.columns["url"].tolist()
    runs = batches(batch.columns["size"], FETCH_BYTES, FETCH_FILES)
    files = (opener for run in runs for opener in openers(urls[run]))
    for key, url, view, opener in zip(keys, urls, batch.views(), files, strict=True):
        try:
            with _opened(url, opener) as file:
                receipts.append(_extract_one(store, writers, key, extractor.checked(file, view)))
        except UnusableError as error:
            receipts.append(Receipt(key, problem=str(error)))
        except (InputError, StoreError):
            raise
        except Exception as error:  # one file must not end the job, whatever a library makes of it
            cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
            problem = str(error) if isinstance(error, MissingExtraError) else f"unreadable: {cause}"
            receipts.append(Receipt(key, problem=problem, retry=True))
    for writer in writers.values():
        _close(writer, receipts)
    return receipts


def compact(selection: Selection, receipts: NDArray[Any]) -> list[Receipt]:
    """Copy the recordings of one part that are still wanted to a new one."""
    writer = _new_part(selection.store)
    pieces = selection.pieces(FETCH_BYTES)
    for run in batches(pieces.sizes, FETCH_BYTES, len(pieces)):
        writer.append(np.concatenate(pieces[run].recordings()))
    starts = (np.cumsum(selection.count) - selection.count).tolist()
    moved = [
        Receipt(*fields)._replace(part=writer.path, start=start)
        for fields, start in zip(receipts, starts, strict=True)
    ]
    _close(writer, moved)
    return moved


def read_receipts(store: Store, part: str) -> list[Receipt]:
    """The recordings in a complete part."""
    metadata = store.read_metadata(part)
    return [
        Receipt(key, part, start, rows, metadata["shape"][1], digest)
        for key, start, rows, digest in metadata["attributes"]["receipts"]
    ]


def try_files(urls: Sequence[str]) -> None:
    """Fail unless one of these can be read."""
    for number, url in enumerate(urls, 1):
        try:
            with open_file(url) as file:
                file.read(1)
        except OSError:
            if number == len(urls):
                raise
        else:
            return


def _opened(url: str, opener: Callable[[], BinaryIO]) -> BinaryIO:
    """The file. Storage that is away fails the job, which would else drop people from the store."""
    try:
        return opener()
    except PermissionError:
        raise
    except Exception as error:
        gone = isinstance(error, FileNotFoundError)
        raise InputError(
            f"{url} was there when it was scanned, and {'is gone' if gone else f'now: {error}'}.\n"
            "Nothing is lost. Run again once the corpus can be reached, or on what is left of it."
        ) from error


def _extract_one(
    store: Store, writers: dict[int, RowWriter], key: str, blocks: Iterator[NDArray[np.float32]]
) -> Receipt:
    digest, rows, width = xxhash.xxh3_128(), 0, 0
    for block in blocks:
        rows, width = rows + len(block), block.shape[1]
        if width not in writers:
            writers[width] = _new_part(store)
        writers[width].append(block)
        digest.update(block.data)
    writer = writers[width]
    return Receipt(key, writer.path, writer.rows - rows, rows, width, digest.hexdigest())


def _new_part(store: Store) -> RowWriter:
    # A name for each attempt: a task that runs twice cannot touch what the other run wrote.
    return store.writer(f"parts/{uuid.uuid4().hex}")


def _close(writer: RowWriter, receipts: list[Receipt]) -> None:
    held = [(r.key, r.start, r.rows, r.digest) for r in receipts if r.part == writer.path]
    writer.close({"receipts": held})
