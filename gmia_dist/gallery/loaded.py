"""One published gallery, and the way from what it is given to its answers."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from typing import BinaryIO

import numpy as np

from gmia_dist.errors import MissingExtraError, UnusableError
from gmia_dist.frontends.extraction import Source
from gmia_dist.gallery.inputs import Input
from gmia_dist.gallery.search import Top, search
from gmia_dist.gallery.verdicts import Decision, Decisions, check_rate, decide
from gmia_dist.media.view import COLUMNS, Eyes
from gmia_dist.scoring.method import Floats, Group, Recording
from gmia_dist.solvers.blocks import cut
from gmia_dist.stages.reading import Reader, views
from gmia_dist.store.gallery import PROBE_BYTES, StoredGallery, Tile, no_such_label
from gmia_dist.store.index import Index
from gmia_dist.store.layout import State
from gmia_dist.store.store import Store
from gmia_dist.text import clean_label

FILES_AT_ONCE = 64
THREADS = min(os.cpu_count() or 1, 8)  # that read them. More would only wait for the interpreter
SEARCH_BYTES = 64 << 20  # of probes that share one pass over the gallery
PARTS = (3, 24)  # of a long recording that are tried for several voices: at least, at most
PART_RATES = (0.01, 0.3)  # of false accepts: for a part to be somebody's, and for it maybe to be
VOICES = "it seems to hold several voices. `gmia-dist find` says who speaks where"
NO_EYES = "the gallery's faces are framed by their eyes. Give --eyes, or a manifest that has them"


class Loaded:
    """Threads may share it. Its templates are read for each search, unless it is told to `hold`."""

    def __init__(self, store: Store, state: State) -> None:
        self.stored = StoredGallery.published(store, state)
        self.store, self.state, self.front_end = store, state, self.stored.backend().front_end
        self.reader = Reader.of(self.front_end, store, self.stored.attributes["networks"])
        self.scorer, self.calibration = self.stored.scorer(), self.stored.calibration
        self.labels = store.get(self.stored.path, "label")["label"]
        self.held: dict[str, Tile] = {}

    def hold(self, earlier: "Loaded | None") -> None:
        """Read all that answers need, but for the parts that an earlier gallery holds."""
        known = earlier.held if earlier else {}
        for path, _ in self.stored.attributes["templates"]:
            self.held[path] = known.get(path) or self.stored.part(path)
        self.reader = self.reader._replace(loaded=self.reader.extractor())
        self._known_eyes  # noqa: B018

    def decide(self, given: Sequence[Input], claim: str | None, top: int, rate: float) -> Decisions:
        """Identify each recording, or with a `claim` verify it."""
        check_rate(rate)
        position = None if claim is None else self.position(claim)
        results: list[Decision] = []
        waiting: list[Decision] = []
        probes: list[Floats] = []
        for first in range(0, max(1, len(given)), FILES_AT_ONCE):
            found = self._read_on_all_cores(given[first : first + FILES_AT_ONCE], claim)
            results += [result for result, _ in found]
            waiting += [result for result, group in found if group]
            for result, group in found if claim is None else ():
                result.hint = VOICES if group and self._has_voices(group[0].segments) else None
            if groups := [group for _, group in found if group]:
                probes.append(self.scorer.method.probes(groups, self.scorer.model))
            if first + FILES_AT_ONCE >= len(given) or sum(p.nbytes for p in probes) > SEARCH_BYTES:
                rows = np.concatenate(probes or [np.empty((0, 0), np.float32)])
                threshold, note = self.judge(waiting, rows, position, top, rate)
                waiting, probes = [], []
        return Decisions(results, rate, threshold, note)

    def judge(
        self, results: list[Decision], probes: Floats, claim: int | None, top: int, rate: float
    ) -> tuple[float | None, str]:
        """Fill in the results of these probes. A `claim` is a position in the gallery."""
        best, labels = self.best(probes, claim, top), len(self.labels)
        claimed = claim is not None
        return decide(self.scorer, self.calibration, results, probes, best, rate, labels, claimed)

    def best(self, probes: Floats, claim: int | None, top: int) -> Top:
        if claim is None and len(probes):
            tiles: Iterable[Tile] = self.held.values() or self.stored.tiles()
            return search(self.scorer, probes, tiles, self.labels, max(1, top))
        path, row = self.stored.place(claim := claim or 0)
        if path in self.held:
            tile = self.held[path][0][row : row + 1], self.held[path][1][row : row + 1]
        else:
            tile = self.stored.part(path, slice(row, row + 1))
        found = search(self.scorer, probes, [tile], self.labels[claim : claim + 1], 1)
        return found._replace(position=found.position + claim)

    def _has_voices(self, segments: Floats) -> bool:
        """Whether parts of a recording are two labels', or some a label's and some plainly not."""
        rows = self.front_end.turn_rows
        if not rows or (count := len(segments) // rows) < PARTS[0]:
            return False
        starts = np.linspace(0, len(segments) - rows, min(count, PARTS[1])).astype(int)
        groups = [[Recording(segments[start : start + rows])] for start in starts]
        probes = self.scorer.method.probes(groups, self.scorer.model)
        sure, faint = ([Decision("", "undecided") for _ in groups] for _ in PART_RATES)
        for results, rate in zip((sure, faint), PART_RATES, strict=True):
            self.judge(results, probes, None, 1, rate)
        named = {each.label for each in sure} - {None}
        others = sum(each.label not in named for each in faint)
        return len(named) > 1 or (len(named) == 1 and others >= max(2, len(groups) / 3))

    def position(self, label: str) -> int:
        if label not in self._positions:
            raise no_such_label(self.store, label, self.labels.tolist())
        return self._positions[label]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {clean_label(label): position for position, label in enumerate(self.labels)}

    def _read_on_all_cores(
        self, given: Sequence[Input], claim: str | None
    ) -> list[tuple[Decision, Group]]:
        """Only a network leaves the interpreter free for long enough to repay threads."""
        if len(given) < 2 or not self.front_end.networks():
            return list(self._read(given, claim))
        shares = (given[run] for run in cut(len(given), -(-len(given) // (4 * THREADS))))
        with ThreadPoolExecutor(THREADS) as pool:
            found = pool.map(lambda share: list(self._read(share, claim)), shares)
            return [each for share in found for each in share]

    def _read(self, given: Sequence[Input], claim: str | None) -> Iterator[tuple[Decision, Group]]:
        """An answer to fill in for each face or file, and its segments unless it is unusable."""
        with ExitStack() as stack:
            sources: list[Source | OSError] = []
            files: dict[str, BinaryIO] = {}  # which several recordings may share
            for each in given:
                view = each.view._replace(eyes=each.view.eyes or self._known_eyes.get(each.url))
                try:
                    file = files.get(each.url) if each.url else None
                    files[each.url] = file = file or stack.enter_context(each.open())
                    sources.append(Source(file, view, main_only=claim is not None))
                except OSError as error:
                    sources.append(error)
            read = iter(self.reader.read([s for s in sources if isinstance(s, Source)]))
            for each, source in zip(given, sources, strict=True):
                try:
                    if isinstance(source, OSError):
                        raise source
                    faces = self.front_end.faces(self._segments(next(read)))
                    if cause := self.front_end.refusal([Recording(faces[0][1])], self.scorer.model):
                        raise UnusableError(cause)
                except (UnusableError, MissingExtraError, OSError) as error:
                    cause = getattr(error, "strerror", None) or str(error)
                    yield Decision(each.name, "unusable", claim, cause=cause), []
                    continue
                reason = NO_EYES if self.needs_eyes and source.view.eyes is None else None
                for box, segments in faces[: None if claim is None else 1]:
                    result = Decision(each.name, "undecided", claim, reason=reason, box=box)
                    yield result, [Recording(segments)]

    def _segments(self, blocks: Iterator[Floats]) -> Floats:
        kept, size, width = [], 0, self.stored.attributes["width"]
        for block in blocks:
            if block.shape[1] != width:
                raise UnusableError(f"its rows have {block.shape[1]} values, the gallery's {width}")
            kept.append(block)
            if (size := size + block.nbytes) >= PROBE_BYTES:
                break
        return np.concatenate(kept)[: PROBE_BYTES // (4 * width)]

    @property
    def needs_eyes(self) -> bool:
        return self.stored.attributes["eyes"] and not self.front_end.several

    @cached_property
    def _known_eyes(self) -> dict[str, Eyes | None]:
        """The eyes of each file that the store's own manifest lists with one face."""
        eyes: dict[str, Eyes | None] = {}
        if self.needs_eyes and "index" in self.state.published:
            listed = Index(self.store, self.state.published["index"]).recordings
            for url, view in zip(
                listed["url"], views({n: listed[n] for n in COLUMNS}), strict=True
            ):
                eyes[url] = view.eyes if eyes.get(url, view.eyes) == view.eyes else None
        return eyes
