"""From files to segments, for the workers of `extract` and for `identify` alike."""

import hashlib
import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gmia_dist.errors import UnusableError
from gmia_dist.frontends.base import FrontEnd
from gmia_dist.frontends.extraction import Extractor, Source
from gmia_dist.media.view import COLUMNS, View
from gmia_dist.scoring.method import Floats
from gmia_dist.stages.job import Job
from gmia_dist.store.store import Store, Table

_LOADING = threading.Lock()


class Reader(NamedTuple):
    """A front end, and where the store keeps its networks. Cheap to send to a worker."""

    front_end: FrontEnd
    store: Store
    networks: tuple[tuple[str, str], ...]  # the name of each one's setting, and its path
    loaded: Extractor | None = None  # for one that stays in its process, and outlives the store

    @classmethod
    def of(cls, front_end: FrontEnd, store: Store, published: dict[str, str]) -> "Reader":
        networks = tuple((name, published[name]) for name in front_end.networks())
        return cls(front_end, store, networks)

    def extractor(self) -> Extractor:
        with _LOADING:
            return _extractor(self.front_end, self.store.url, self.networks)

    def read(self, sources: Sequence[Source]) -> list[Iterator[Floats]]:
        """Each source's blocks, to be read in turn: at least one, and all finite."""
        extracted = iter((self.loaded or self.extractor())(sources))
        return [_checked(extracted) for _ in sources]


@lru_cache(maxsize=2)
def _extractor(front_end: FrontEnd, url: str, networks: tuple[tuple[str, str], ...]) -> Extractor:
    return front_end.extractor({name: Store(url).array(at)[:].tobytes() for name, at in networks})


def _checked(extracted: Iterator[Iterable[Floats]]) -> Iterator[Floats]:
    rows = 0
    for block in filter(len, next(extracted)):
        if not np.isfinite(block).all():
            raise UnusableError("its features are not finite")
        rows += len(block)
        yield np.ascontiguousarray(block, np.float32)
    if not rows:
        raise UnusableError("too short to give a segment")


def keep_networks(job: Job) -> None:
    """Put the front end's networks in the store, so that workers and later commands need no more.

    A file that the user named is read again while it is there, since it may have been replaced.
    """
    published, front_end = job.state.published, job.settings.front_end
    before, named = dict(published), (job.seen.settings or {}).get("extract", {})
    job.state.unpublish(*[name for name, path in before.items() if path.startswith("networks/")])
    for name, network in front_end.networks().items():
        path = f"networks/{network.sha256}"
        if network.path:
            gone = network.path == named.get(name) and not Path(network.path).exists()
            path = before.get(name, "") if gone else ""
        if not (path and job.store.is_whole(path)):
            from gmia_dist.frontends.networks import fetch

            content = fetch(network, name)
            if not job.store.is_whole(path := f"networks/{hashlib.sha256(content).hexdigest()}"):
                job.store.put_array(path, np.frombuffer(content, np.uint8))
        published[name] = path
    if not published.items() <= before.items():
        Reader.of(front_end, job.store, published).extractor()  # a wrong file fails before any work


def views(table: Table) -> Iterator[View]:
    """The view of each row of a table of recordings, which need not have every column."""

    def given(*values: float) -> Any:
        return None if math.isnan(values[0]) else values[0] if len(values) == 1 else values

    absent = [math.nan] * len(next(iter(table.values())))
    columns = (table[name].tolist() if name in table else absent for name in COLUMNS)
    for start, end, channel, *pixels in zip(*columns, strict=True):
        channel = channel if channel >= 0 else None
        yield View(given(start), given(end), channel, given(*pixels[:4]), given(*pixels[4:]))
