"""What workers do in extraction: hash files, and write their segments as parts."""

import io
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import xxhash
from numpy.typing import NDArray

from gmia_dist.errors import GmiaError, InputError, MissingExtraError, UnusableError
from gmia_dist.frontends.extraction import Source
from gmia_dist.locations import is_url, open_file, openers
from gmia_dist.scoring.method import Floats
from gmia_dist.stages.reading import Reader, views
from gmia_dist.store.arrays import RowWriter
from gmia_dist.store.index import hashed
from gmia_dist.store.segments import batches, take
from gmia_dist.store.store import Store, Table

FETCH_BYTES = 32 << 20  # of files that are held at once; a larger file is streamed
FETCH_FILES = 64
PART_BYTES = 32 << 20  # after which another is begun, since erasing a person rewrites a whole one
UNREADABLE = "cannot be read: "  # how the problem begins where the fault is storage's

# What became of one recording. A part keeps the numbers of its own, as the attribute `receipts`.
HASHES, COUNTS = ["file", "content", "id", "key", "digest"], ["size", "row", "count"]
RECEIPT = np.dtype(
    [(name, "u8") for name in HASHES]
    + [(name, "i8") for name in [*COUNTS, "width", "recording"]]
    + [("retry", "?"), ("part", "O"), ("problem", "O"), ("copy", "O")]
)
Receipts = NDArray[Any]
# Files of several recordings, which stay open a while: (address, added) to the file and its hash.
Shared = dict[tuple[str, bool], tuple[BinaryIO, int]]


def blank_receipts(count: int) -> Receipts:
    receipts = np.zeros(count, RECEIPT)
    receipts["part"] = receipts["problem"] = receipts["copy"] = ""
    return receipts


def hash_files(urls: Sequence[str], sizes: Sequence[int]) -> list[int]:
    """The hash of each file's bytes, or 0 if it cannot be read. Decoding will say why."""
    found = [0] * len(urls)
    for run in batches(sizes, FETCH_BYTES, FETCH_FILES):
        for number, opener in enumerate(openers(urls[run]), run.start):
            with suppress(Exception), opener() as file:
                found[number] = content_of(file)
    return found


def extract(reader: Reader, extraction: str, batch: Table) -> Receipts:
    """Write the batch's segments to new parts. Those of another width go to parts of their own."""
    receipts = blank_receipts(len(batch["url"]))
    receipts["file"], receipts["size"] = batch["file"], batch["size"]
    writers: dict[int, list[RowWriter]] = defaultdict(list)
    with ExitStack() as stack:
        shared: Shared = {}
        for run in batches(batch["size"] * ~batch["shared"], FETCH_BYTES, FETCH_FILES):
            if len(shared) > FETCH_FILES:
                stack.close()
                shared.clear()
            with ExitStack() as own:
                opened = list(
                    _open(take(batch, run), receipts[run], extraction, own, stack, shared)
                )
                found = reader.read([source for _, _, source in opened])
                for (note, receipt, _), blocks in zip(opened, found, strict=True):
                    try:
                        _write(reader.store, writers, blocks, receipt)
                    except Exception as error:
                        note(error)
    for writer in chain(*writers.values()):
        close_part(writer, receipts)
    return receipts


def read_receipts(store: Store, part: str) -> Receipts:
    """The recordings in a part. None if it is incomplete, or of format 1."""
    array = store.array(part) if store.is_whole(part) else None
    if array is None or not isinstance(stored := array.attributes["receipts"], dict):
        return blank_receipts(0)
    receipts = blank_receipts(len(stored["key"]))
    for name, values in (stored | {"part": part, "width": array.shape[1]}).items():
        receipts[name] = np.array(values, RECEIPT[name])
    return receipts


def try_files(urls: Sequence[str]) -> None:
    """Fail unless one of these can be read."""
    for url in urls[:-1]:
        with suppress(OSError), open_file(url) as file:
            file.read(1)
            return
    with open_file(urls[-1]) as file:
        file.read(1)


def _open(
    run: Table,
    receipts: Receipts,
    extraction: str,
    own: ExitStack,
    lasting: ExitStack,
    shared: Shared,
) -> Iterator[tuple[Callable[[Exception], None], Any, Source]]:
    """The sources that can be opened, each with what notes its problem, and its receipt."""
    single = iter(openers(run["url"][~run["shared"]].tolist()))
    names = ("url", "shared", "content", "view", "copy", "main", "added")
    columns = (run[name].tolist() for name in names)
    for receipt, view, *row in zip(receipts, views(run), *columns, strict=True):
        url, is_shared, content, view_hash, copy, main_only, added = row
        note = partial(_note, url, receipt, bool(copy or added))
        try:
            if is_shared:  # it is hashed once for all its recordings: beforehand, unless added
                if (url, added) not in shared:
                    file = lasting.enter_context(open_file(url))
                    shared[url, added] = file, content_of(file) if added or not content else content
                file, content = shared[url, added]
            else:
                file = own.enter_context(next(single)())
                file = io.BytesIO(file.read()) if receipt["size"] <= FETCH_BYTES else file
                content = content_of(file)
        except Exception as error:
            note(error)
            continue
        seed = hashed(content, view_hash)
        receipt["content"], receipt["id"] = content, seed
        receipt["key"] = hashed(seed, copy, main_only, extraction)
        yield note, receipt, Source(file, view, copy, seed, main_only)


def content_of(file: BinaryIO) -> int:
    digest = xxhash.xxh3_64()
    file.seek(0)
    while block := file.read(FETCH_BYTES):
        digest.update(block)
    file.seek(0)
    return digest.intdigest()


def _note(url: str, receipt: Any, may_be_gone: bool, error: Exception) -> None:
    """Note a problem of one file. That of storage or of the machine ends the job."""
    cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
    gone = isinstance(error, FileNotFoundError)
    away = not may_be_gone if gone else is_url(url)
    if isinstance(error, UnusableError | MissingExtraError):
        receipt["problem"], receipt["retry"] = str(error), isinstance(error, MissingExtraError)
    elif isinstance(error, GmiaError):
        raise error
    elif isinstance(error, OSError) and not away:
        receipt["problem"], receipt["retry"] = UNREADABLE + cause, True
    elif away and not isinstance(error, MemoryError):
        now = "is gone" if gone else f"now: {cause}"
        raise InputError(
            f"{url} was there when it was scanned, and {now}.\n"
            "Nothing is lost. Run again once the corpus can be reached, or on what is left of it."
        ) from error
    else:
        raise GmiaError(
            f"the extraction of {url} failed: {cause}\nNothing is lost. If memory ran out, use "
            "fewer --workers. If it is always this file, leave it out with --exclude."
        ) from error


def _write(
    store: Store, writers: dict[int, list[RowWriter]], blocks: Iterator[Floats], receipt: Any
) -> None:
    digest, rows = xxhash.xxh3_128(), 0
    for block in blocks:
        own = writers[width := block.shape[1]]
        if not own or (not rows and own[-1].rows * width * 4 >= PART_BYTES):
            own.append(new_part(store))
        (writer := own[-1]).append(block)
        rows += len(block)
        digest.update(block.data)
    receipt["part"], receipt["row"], receipt["count"] = writer.path, writer.rows - rows, rows
    receipt["width"], receipt["digest"] = width, digest.intdigest() >> 64


def new_part(store: Store) -> RowWriter:
    # A name for each attempt: a task that runs twice cannot touch what the other run wrote.
    return store.writer(f"parts/{uuid.uuid4().hex}")


def close_part(writer: RowWriter, receipts: Receipts) -> None:
    own = receipts[receipts["part"] == writer.path]
    writer.close({"receipts": {name: own[name].tolist() for name in [*HASHES, *COUNTS, "retry"]}})
