"""Who is this, and is it who they claim? Answered in this process, with no cluster."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from difflib import get_close_matches
from functools import cached_property

import numpy as np

from gmia_dist.engine.steps import warn_if_out_of_date
from gmia_dist.errors import InputError, MissingExtraError, UnusableError
from gmia_dist.frontends.extraction import Source
from gmia_dist.gallery.inputs import Files, Input, inputs
from gmia_dist.gallery.verdicts import Candidate, Decision, Decisions, judge, threshold_of
from gmia_dist.locations import Location
from gmia_dist.media.view import COLUMNS, Eyes, View
from gmia_dist.scoring.method import Floats, Recording
from gmia_dist.stages.reading import Reader, views
from gmia_dist.store.gallery import PROBE_BYTES, StoredGallery
from gmia_dist.store.index import Index
from gmia_dist.store.layout import State
from gmia_dist.store.store import Store
from gmia_dist.text import clean_label

FILES_AT_ONCE = 64
NO_EYES = "the gallery's faces are framed by their eyes. Give --eyes, or a manifest that has them"


def identify(
    store: Location,
    files: Files,
    *,
    top: int = 5,
    false_accept_rate: float = 0.01,
    channel: int | None = None,
    eyes: Eyes | None = None,
) -> Decisions:
    """The `top` labels for each file, and the best one if it is good enough.

    A stranger is taken for somebody, rather than called unknown, at `false_accept_rate`.
    """
    return _decide(store, None, files, top, false_accept_rate, View(channel=channel, eyes=eyes))


def verify(
    store: Location,
    label: str,
    files: Files,
    *,
    false_accept_rate: float = 0.01,
    channel: int | None = None,
    eyes: Eyes | None = None,
) -> Decisions:
    """Accept or reject each file as `label`'s. An impostor is accepted at `false_accept_rate`."""
    return _decide(store, label, files, 1, false_accept_rate, View(channel=channel, eyes=eyes))


def _decide(
    location: Location, claim: str | None, files: Files, top: int, rate: float, view: View
) -> Decisions:
    store, files = Store(location), list(files) if isinstance(files, Iterator) else files
    return store.snapshot(lambda state: Loaded(store, state).decide(claim, files, top, rate, view))


class Loaded:
    """One published gallery."""

    def __init__(self, store: Store, state: State) -> None:
        self.stored = StoredGallery.at(store, store.result(state, "gallery", "enroll"))
        self.store, self.state, self.front_end = store, state, self.stored.backend().front_end
        warn_if_out_of_date(state, "gallery")
        self.reader = Reader.of(self.front_end, store, self.stored.attributes["networks"])
        self.scorer = self.stored.scorer()
        self.labels = store.get(self.stored.path, "label")["label"]

    def decide(
        self, claim: str | None, files: Files, top: int, rate: float, view: View
    ) -> Decisions:
        if not 0 < rate < 1:
            raise InputError(f"the false-accept rate is a fraction between 0 and 1, not {rate}")
        claim = None if claim is None else clean_label(str(claim))
        wanted = None if claim is None else np.array([self.position(claim)])
        labels, scorer = self.labels if wanted is None else self.labels[wanted], self.scorer
        threshold, note = threshold_of(scorer, self.stored.calibration, rate, len(labels))
        given, results = list(inputs(files, self.front_end.medium, view)), []
        for first in range(0, len(given), FILES_AT_ONCE):
            found = list(self._probes(given[first : first + FILES_AT_ONCE], claim))
            results += [result for result, _ in found]
            if scored := [(result, probe) for result, probe in found if probe is not None]:
                probes = np.concatenate([probe for _, probe in scored])
                scores = scorer.reported(scorer.raw_scores(probes, wanted))
                for (result, _), row in zip(scored, scores, strict=True):
                    best = np.argsort(-row, kind="stable")[: max(1, top)]
                    judge(result, [Candidate(labels[n], float(row[n])) for n in best], threshold)
        return Decisions(results, rate, threshold, note)

    def position(self, label: str) -> int:
        if not (found := self.labels == label).any():
            close = ", ".join(get_close_matches(label, self.labels[:10_000]) or self.labels[:3])
            raise InputError(
                f"{self.store.url} has no label {label!r}. It has, for instance: {close}"
            )
        return int(found.argmax())

    def _probes(
        self, given: Sequence[Input], claim: str | None
    ) -> Iterator[tuple[Decision, Floats | None]]:
        """An answer to fill in for each face or file, and its probe unless it is unusable."""
        framed = self.stored.attributes["eyes"] and not self.front_end.several
        with ExitStack() as stack:
            sources: list[Source | Exception] = []
            for each in given:
                view = each.view
                if framed and view.eyes is None:
                    view = view._replace(eyes=self._known_eyes.get(each.url))
                try:
                    file = stack.enter_context(each.open())
                    sources.append(Source(file, view, main_only=claim is not None))
                except OSError as error:
                    sources.append(error)
            read = iter(self.reader.read([s for s in sources if isinstance(s, Source)]))
            for each, source in zip(given, sources, strict=True):
                try:
                    if isinstance(source, Exception):
                        raise source
                    faces = self.front_end.faces(self._segments(next(read)))
                except (UnusableError, MissingExtraError, OSError) as error:
                    cause = getattr(error, "strerror", None) or str(error)
                    yield Decision(each.name, "unusable", claim, cause=cause), None
                    continue
                reason = NO_EYES if framed and source.view.eyes is None else None
                for box, segments in faces[: None if claim is None else 1]:
                    probe = self.scorer.method.probes([[Recording(segments)]], self.scorer.model)
                    yield Decision(each.name, "undecided", claim, reason=reason, box=box), probe

    def _segments(self, blocks: Iterator[Floats]) -> Floats:
        kept, size, width = [], 0, self.stored.attributes["width"]
        for block in blocks:
            if block.shape[1] != width:
                raise UnusableError(f"its rows have {block.shape[1]} values, the gallery's {width}")
            kept.append(block)
            if (size := size + block.nbytes) >= PROBE_BYTES:
                break
        return np.concatenate(kept)[: PROBE_BYTES // (4 * width)]

    @cached_property
    def _known_eyes(self) -> dict[str, Eyes | None]:
        """The eyes of each file that the store's own manifest lists with one face."""
        if "index" not in self.state.published:
            return {}
        listed = Index(self.store, self.state.published["index"]).recordings
        eyes: dict[str, Eyes | None] = {}
        for url, view in zip(listed["url"], views({n: listed[n] for n in COLUMNS}), strict=True):
            eyes[url] = view.eyes if eyes.get(url, view.eyes) == view.eyes else None
        return eyes
