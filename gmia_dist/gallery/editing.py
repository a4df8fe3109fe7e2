"""Adding and erasing people, under the present background model."""

import random
import shlex
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Unpack

import msgspec
import numpy as np

from gmia_dist.engine.options import AddOptions, RunOptions, checked
from gmia_dist.engine.running import advance, bring_up, new_job, open_job
from gmia_dist.engine.steps import STEPS, inputs_of, is_current
from gmia_dist.errors import InputError, StoreError
from gmia_dist.gallery.inputs import Given, Input, as_label, inputs
from gmia_dist.gallery.loaded import NO_EYES, Loaded
from gmia_dist.gallery.verdicts import Decision
from gmia_dist.locations import Location, reading
from gmia_dist.media.view import Eyes, View
from gmia_dist.outputs.summary import Skipped
from gmia_dist.presets import DEFAULT_PRESETS
from gmia_dist.stages import amend, extract
from gmia_dist.stages.background import SAMPLE_LABELS
from gmia_dist.stages.job import Job
from gmia_dist.stages.reading import keep_networks
from gmia_dist.store.copy import update_copy
from gmia_dist.store.gallery import PROBE_BYTES, StoredGallery
from gmia_dist.store.index import among
from gmia_dist.store.lock import BusyError
from gmia_dist.store.segments import Selection
from gmia_dist.store.store import Store
from gmia_dist.text import printable, some

WAIT_S = 120  # for other writers to finish
MATCH_RATE = 0.01  # at which a new person is said to match somebody by chance


class Edited(msgspec.Struct, kw_only=True):
    """What `add` or `remove` did."""

    store: str
    action: str  # "added" or "removed"
    labels: list[str]
    recordings: int  # that were added or erased
    skipped: list[Skipped] = []
    signatures: int = 0  # in the gallery now
    model_id: str | None = None
    matches: list[str] = []  # other labels that the added recordings are taken for
    outgrown: bool = False  # whether the background model should be learned again
    notes: list[str] = []

    def __repr__(self) -> str:
        count = f"{self.recordings:,} recording{'s' * (self.recordings != 1)}"
        size = f"{self.signatures:,} label{'s' * (self.signatures != 1)}"
        lines = [f"{self.action} {count} of {some(self.labels)}. The gallery has {size}."]
        lines += [f"skipped {each.recording}: {each.cause}" for each in self.skipped]
        return "\n".join(map(printable, [*lines, *self.notes]))


def add(
    store: Location,
    label: str,
    files: Given,
    *,
    channel: int | None = None,
    eyes: Eyes | None = None,
    **options: Unpack[AddOptions],
) -> Edited:
    """Enrol a person, or more recordings of one. Nobody else's signature changes."""
    given, view = checked(options, AddOptions), View(channel=channel, eyes=eyes)
    label = as_label(label)
    files = list(files) if isinstance(files, Iterator) else files

    def opened() -> Job:
        if (state := Store(store).state_or_none()) and state.settings:
            return open_job(store, given)
        return new_job(
            store, given, lambda: DEFAULT_PRESETS[_medium(inputs(files, None, view, label))]
        )

    with ExitStack() as stack:
        job = _when_free(stack, opened)
        found = list(inputs(files, job.settings.front_end.medium, view, label))
        return _add(job, label, _as_files(stack, found), given)


def remove(store: Location, labels: str | Iterable[str]) -> Edited:
    """Erase people: their segments, channel copies, signature, cohort rows, and all scores."""
    listed = labels if np.iterable(labels) and not isinstance(labels, str) else [labels]
    if not (gone := sorted(set(map(as_label, listed)))):
        raise InputError("name the labels to remove. A label cannot be empty")
    with ExitStack() as stack:
        job = _when_free(stack, lambda: open_job(store, {}))
        current = [each for each in ("index", "gallery", "search") if is_current(job.state, each)]
        before = job.state.published.get("gallery")
        erased = amend.erase(job, gone)
        # Parts that a repair or an interrupted run left without an index would all be swept.
        if "index" not in job.seen.published and job.store.objects("parts") and extract.listed(job):
            keep_networks(job)
            bring_up(job, "index")
        _publish(job, current, before, erased.entries)
        job.store.sweep(job.state, [kind for step in STEPS.values() for kind in step.writes])
        edited = Edited(
            store=job.store.url, action="removed", labels=gone, recordings=erased.recordings
        )
        edited.notes = _owed(job, erased)
        if before and "gallery" not in job.state.published and "index" in job.state.published:
            edited.notes.append(f"The store now has no gallery. {_relearn(job)} makes one.")
        return _with_gallery(job, edited)


def _add(job: Job, label: str, given: list[Input], options: RunOptions) -> Edited:
    state, before = job.state, job.state.published.get("gallery")
    if any(source.trials for source in state.sources):
        raise InputError(f"{job.store.url} enrols what a trial list names. Use another store.")
    keep_networks(job)
    loaded = Loaded(job.store, state) if before else None
    if before and not is_current(state, "gallery"):
        raise StoreError(
            f"{job.store.url}: its recordings or settings differ from those of its gallery, and "
            "`add` changes nobody else's signature. Run `gmia-dist enroll` on it first."
        )
    if loaded and (loaded.labels[among(loaded.labels, [label])] != label).any():
        raise StoreError(
            f"{job.store.url} spells {label} as release 0.1 found it, so `add` would enrol them "
            "twice. `gmia-dist run` on its source mends that."
        )
    if loaded and loaded.needs_eyes and any(each.view.eyes is None for each in given):
        raise InputError(NO_EYES)
    if not is_current(state, "index"):
        if extract.listed(job):
            bring_up(job, "index")
        else:
            state.unpublish("index")
    added = amend.add_recordings(job, label, [each[:3] for each in given])
    edited = Edited(store=job.store.url, action="added", labels=[label], recordings=len(added.rows))
    edited.skipped = [Skipped(*each) for each in added.skipped]
    if loaded is None:
        state.inputs["index"] = inputs_of(state, "index")
        advance(job, "enroll", "enroll", options)
    else:
        if len(added.rows):  # or else this may be a killed `add` again, which is finished now
            edited.matches = _matches(loaded, label, job.index().select(added.rows))
            amend.enroll_again(job, label)
        _publish(job, ["index", "gallery"], before, [label])
        job.store.sweep(state, ["recordings", "index", "galleries", "templates"])
        # Other parts that nothing needs may be the work of an interrupted run.
        job.store.each(job.store.remove, added.parts - job.store.reachable(state))
    if path := state.published.get("gallery"):
        doubts = job.index().marked(job.store.attributes(path)["doubts"], "enroll")
        edited.notes += [
            f"In doubt: {name}: {why}." for name, whose, why in doubts if whose == label
        ]
    for other in edited.matches:
        edited.notes.append(
            f"These recordings match {other}, who is enrolled already. If that is the same person, "
            f"remove {label}, and add them to {other}."
        )
    return _with_gallery(job, edited)


def _publish(job: Job, current: list[str], before: str | None, changed: Iterable[str]) -> None:
    """Publish an edit, after which the results that were up to date still are."""
    for result in job.state.published.keys() & current:
        job.state.inputs[result] = inputs_of(job.state, result)
    job.commit()
    update_copy(job.store, before, job.state.published.get("gallery"), set(changed))


def _when_free(stack: ExitStack, opened: Callable[[], Job]) -> Job:
    deadline = time.monotonic() + WAIT_S
    while True:
        try:
            return stack.enter_context(opened())
        except BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(random.uniform(0, 0.1))


def _medium(given: Iterable[Input]) -> str:
    from gmia_dist.corpus.kinds import commonest, media_of

    urls = [each.url for each in given if each.url]
    if not (medium := commonest(media_of(urls, [1] * len(urls)))):
        raise InputError("say with --preset what kind of recording the new store is for")
    return medium


def _as_files(stack: ExitStack, given: list[Input]) -> list[Input]:
    """The recordings, with those in memory as files that last as long as the stack."""
    if not given:
        raise InputError("there is no recording to add")
    folder = "" if all(each.url for each in given) else stack.enter_context(TemporaryDirectory())
    for number, each in enumerate(given):
        if not each.url:
            given[number] = each._replace(url=f"{folder}/{number}")
            with reading(folder):
                Path(given[number].url).write_bytes(each.content)
    return given


def _matches(loaded: Loaded, label: str, recordings: Selection) -> list[str]:
    """The other labels that these recordings are taken for, together."""
    probe = loaded.scorer.method.probes(
        recordings.capped(PROBE_BYTES).groups(), loaded.scorer.model
    )
    loaded.judge([result := Decision("", "undecided")], probe, None, 1, MATCH_RATE)
    return [result.label] if result.label not in (None, label) else []


def _with_gallery(job: Job, edited: Edited) -> Edited:
    if path := job.state.published.get("gallery"):
        gallery = StoredGallery.at(job.store, path)
        labels, learned = gallery.attributes["labels"], gallery.attributes["model_labels"]
        edited.signatures, edited.model_id = labels, gallery.attributes["model_id"]
        small = learned < SAMPLE_LABELS and labels >= 2 * learned
        uncalibrated = gallery.attributes["calibration"] is None and labels > learned
        edited.outgrown = edited.action == "added" and (small or uncalibrated)
    if edited.outgrown:
        edited.notes.append(
            f"The gallery has outgrown its background model, which was learned from {learned:,} of "
            f"its labels. {_relearn(job)} learns it again, and changes every signature."
        )
    return edited


def _owed(job: Job, erased: amend.Erased) -> list[str]:
    """What is left of people who were erased, and how to end that."""
    notes, lender = [], job.settings.background.store
    if erased.informed and lender:
        notes.append(
            f"The background model is borrowed from {lender}, and was learned in part from these "
            f"recordings. Remove them there, `enroll` that store, then run {_relearn(job)}."
        )
    elif erased.informed:
        notes.append(
            "The background model and the thresholds were learned in part from these recordings, "
            f"and hold averages over them. {_relearn(job)} learns both without them, and changes "
            "every signature. So must any store that took its model from this one."
        )
    elif erased.perhaps:
        notes.append(
            "The background model or the thresholds may have been learned in part from these "
            f"people. {_relearn(job)} learns both without them."
        )
    if erased.listed:
        notes.append(
            "The store's list of its source still has the label, the names of the files and any "
            "other columns, which later runs pass over. Delete them from the source and run "
            "again, to end that too."
        )
    return [*notes, "The label itself is remembered, until `run --forget removed`."]


def _relearn(job: Job) -> str:
    words = ["gmia-dist", "enroll", job.store.url, *["--new-model"] * job.settings.background.keep]
    return f"`{shlex.join(words)}`"
