"""Who is this, and is it who they claim? Answered in this process, with no cluster."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Unpack

from gmia_dist.engine.options import AddOptions, checked
from gmia_dist.engine.steps import warn_if_out_of_date
from gmia_dist.errors import InputError, StoreError
from gmia_dist.gallery.editing import Edited, add, remove
from gmia_dist.gallery.inputs import Given, Input, as_label, inputs
from gmia_dist.gallery.loaded import Loaded
from gmia_dist.gallery.verdicts import Decisions
from gmia_dist.locations import Location, is_url
from gmia_dist.media.view import Eyes, View
from gmia_dist.outputs import drawings
from gmia_dist.store.gallery import StoredGallery
from gmia_dist.store.layout import State
from gmia_dist.store.store import Store


def identify(
    store: Location,
    files: Given,
    *,
    top: int = 5,
    false_accept_rate: float = 0.01,
    channel: int | None = None,
    eyes: Eyes | None = None,
    draw: Location | None = None,
) -> Decisions:
    """The `top` labels for each file, and the best one if it is good enough.

    A stranger is taken for somebody, rather than called unknown, at `false_accept_rate`. Under the
    preset `photos`, the folder `draw` gets a copy of each picture with the names drawn on.
    """
    return _once(store, files, None, top, false_accept_rate, View(channel=channel, eyes=eyes), draw)


def verify(
    store: Location,
    label: str,
    files: Given,
    *,
    false_accept_rate: float = 0.01,
    channel: int | None = None,
    eyes: Eyes | None = None,
) -> Decisions:
    """Accept or reject each file as `label`'s. An impostor is accepted at `false_accept_rate`."""
    view = View(channel=channel, eyes=eyes)
    return _once(store, files, as_label(label), 1, false_accept_rate, view)


def _once(
    location: Location,
    files: Given,
    claim: str | None,
    top: int,
    rate: float,
    view: View,
    draw: Location | None = None,
) -> Decisions:
    store = Store(location)
    gallery = store.snapshot(lambda state: StoredGallery.published(store, state))
    given = list(inputs(files, gallery.medium, view))
    places = {} if draw is None else _places(gallery, given, draw)
    found = store.snapshot(lambda state: _load(store, state).decide(given, claim, top, rate))
    if places:
        _draw(found, {each.name: each.url for each in given}, places)
    return found


def _places(gallery: StoredGallery, given: list[Input], folder: Location) -> dict[str, Path]:
    if not gallery.backend().front_end.several:
        raise InputError("only the preset `photos` finds faces, so only it can draw their names")
    if is_url(str(folder)) or not all(each.url for each in given):
        raise InputError("names are drawn on pictures that are files, and into a local folder")
    return drawings.places_of_copies((each.url for each in given), Path(folder).expanduser())


def _draw(found: Decisions, urls: dict[str, str], places: dict[str, Path]) -> None:
    marks = defaultdict(list)
    for each in found.results:
        if each.box:
            mark = drawings.Mark(each.box, each.label or each.decision, each.label is not None)
            marks[urls[each.file]].append(mark)
    for url in marks:
        drawings.draw(url, marks[url], places[url])


def _load(store: Store, state: State) -> Loaded:
    loaded = Loaded(store, state)
    warn_if_out_of_date(state, "gallery")
    return loaded


class Gallery:
    """A store's gallery, loaded once. Threads may share it.

    A recording is a path, the bytes of a file, a `(samples, rate)` pair, an image or an array.
    With a `preset`, the store need not exist: the first `add` makes it, with these `options`.
    """

    def __init__(self, store: Location, **options: Unpack[AddOptions]) -> None:
        checked(options, AddOptions)
        self.store, self._options = Store(store).url, options
        self._loaded: Loaded | None = None
        self._loading = threading.Lock()
        if not options.get("preset") or Store(store).state_or_none():
            self.refresh()

    @property
    def labels(self) -> list[str]:
        return sorted(self._loaded.labels) if self._loaded else []

    @property
    def model_id(self) -> str | None:
        """That of the background model. Signatures compare only under the same one."""
        return self._loaded.stored.attributes["model_id"] if self._loaded else None

    def refresh(self) -> bool:
        """Take up what other processes have changed, and say whether they had."""

        def load(state: State) -> Loaded | None:
            if before and before.stored.path == state.published.get("gallery"):
                return before
            if "gallery" not in state.published and (state.removed or self._options.get("preset")):
                return None
            loaded = _load(store, state)
            loaded.hold(before)
            return loaded

        with self._loading:
            store, before = Store(self.store), self._loaded
            self._loaded = store.snapshot(load)
            return self._loaded is not before

    def identify(
        self,
        recordings: Given,
        *,
        top: int = 5,
        false_accept_rate: float = 0.01,
        channel: int | None = None,
        eyes: Eyes | None = None,
    ) -> Decisions:
        """As `gmia_dist.identify`."""
        view = View(channel=channel, eyes=eyes)
        return self._decide(recordings, None, top, false_accept_rate, view)

    def verify(
        self,
        label: str,
        recordings: Given,
        *,
        false_accept_rate: float = 0.01,
        channel: int | None = None,
        eyes: Eyes | None = None,
    ) -> Decisions:
        """As `gmia_dist.verify`."""
        view = View(channel=channel, eyes=eyes)
        return self._decide(recordings, as_label(label), 1, false_accept_rate, view)

    def add(
        self, label: str, recordings: Given, *, channel: int | None = None, eyes: Eyes | None = None
    ) -> Edited:
        """As `gmia_dist.add`. The store changes, and so does this gallery."""
        edited = add(self.store, label, recordings, channel=channel, eyes=eyes, **self._options)
        self.refresh()
        return edited

    def remove(self, labels: str | Iterable[str]) -> Edited:
        """As `gmia_dist.remove`."""
        edited = remove(self.store, labels)
        self.refresh()
        return edited

    def _decide(
        self, given: Given, claim: str | None, top: int, rate: float, view: View
    ) -> Decisions:
        if (loaded := self._loaded) is None:
            raise StoreError(f"{self.store} has nobody enrolled. `add` enrols somebody.")
        return loaded.decide(list(inputs(given, loaded.front_end.medium, view)), claim, top, rate)
