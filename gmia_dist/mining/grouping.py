"""Group: who is in this pile? Unlabelled recordings become a manifest with a label a person."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Unpack

import msgspec
import numpy as np

from gmia_dist.corpus import Corpus, read_corpus
from gmia_dist.engine.options import AddOptions, checked
from gmia_dist.engine.running import new_job, open_job
from gmia_dist.engine.steps import STEPS
from gmia_dist.locations import Listed, Location
from gmia_dist.media.view import BOX, COLUMNS
from gmia_dist.mining.manifests import write_manifest
from gmia_dist.mining.people import sort_people
from gmia_dist.mining.points import is_pretrained, keep_only, make_points, read_points
from gmia_dist.outputs.export import check_output
from gmia_dist.outputs.summary import Skipped
from gmia_dist.outputs.wording import counted
from gmia_dist.presets import DEFAULT_PRESETS
from gmia_dist.stages import review
from gmia_dist.stages.extract import extract
from gmia_dist.stages.job import Job
from gmia_dist.stages.reading import keep_networks
from gmia_dist.stages.scan import address, put_recordings
from gmia_dist.store.layout import ADDED, Source, State
from gmia_dist.store.store import Store, fingerprint
from gmia_dist.text import printable

# A pile whose groups have a higher cosine under a pretrained network is of one person alone.
CROWD = {"audio": 0.6, "image": 0.3}
ROLE = "calibration"  # of which every face is read, and no channel copy is made


class Grouped(msgspec.Struct):
    manifest: str
    preset: str
    recordings: int  # its rows. Each face of a photo has one
    people: int
    seen_once: int  # of the people
    skipped: list[Skipped]

    def __repr__(self) -> str:
        people = "1 person" if self.people == 1 else f"{self.people:,} people"
        return (
            f"{counted(self.recordings, 'recording')} of {people}, {self.seen_once:,} seen once; "
            f"{len(self.skipped):,} skipped\nwrote {printable(self.manifest)}"
        )


def group(
    source: Listed,
    store: Location,
    output: Location,
    *,
    exclude: Sequence[str] = (),
    **options: Unpack[AddOptions],
) -> Grouped:
    """Sort recordings by person, and write a manifest for `run`. Any labels they have are ignored.

    The store keeps their segments, so that neither a second `group` nor a `run` of the manifest
    extracts them again. What it has published stays as it is.
    """
    given, opened = checked(options, AddOptions), Store(store)
    state = opened.state_or_none() or State()

    @cache
    def read(medium: str | None) -> Corpus:
        return read_corpus(source, medium=medium, exclude=exclude, needs_labels=False)

    if state.settings and (_is_used(state) or not given.get("preset")):
        job = open_job(store, given)
    else:
        job = new_job(store, given, lambda: DEFAULT_PRESETS[read(None).medium], state)
    front_end = job.settings.front_end
    corpus = read(None if read.cache_info().currsize else front_end.medium)
    with job:
        rows = corpus.recordings.assign(label="", group="", session="", role=ROLE)
        pile = put_recordings(job.store, address(source), replace(corpus, recordings=rows))
        read.cache_clear()
        del corpus, rows
        inputs = State(sources=[*state.sources, Source(address(source))])
        inputs.published = state.published | {"pile": pile}
        check_output(job.store, inputs, output)
        _extract(job, pile)
        index = job.index()
        usable = index.usable(ROLE)
        points = make_points(job, index, usable, usable)
        crowd = CROWD[front_end.medium] if is_pretrained(front_end) else 1
        job.make("group", path := f"findings/{fingerprint(points, crowd)}", _sort, points, crowd)
        job.wait("group")
        keep_only(job, [*points, path])

        found = job.store.get(path)
        entries, people = usable[found["recording"]], found["person"]
        columns = {"path": index["url"][entries], "label": _names(people)}
        columns |= {name: index[name][entries] for name in COLUMNS}
        further = np.diff(entries, prepend=-1) == 0
        for name, side in zip(BOX, found["box"].T, strict=True):
            columns[name] = np.where(further, side, columns[name])
        skipped, sizes = [Skipped(*each) for each in index.skipped()], np.bincount(people)
        written, once = write_manifest(output, columns), int((sizes == 1).sum())
        return Grouped(written, job.settings.preset, len(people), len(sizes), once, skipped)


def _is_used(state: State) -> bool:
    return bool(state.sources) or ADDED in state.published


def _extract(job: Job, pile: str) -> None:
    """Index the pile in the job's state alone. Only a store with no recordings keeps anything."""
    keep_networks(job)
    if new := not _is_used(job.seen):
        job.commit()  # its settings and networks, for the `run` that follows
    job.confirmed, job.state.sources, job.state.removed = True, [], []
    kept = {name: job.state.published[name] for name in job.settings.front_end.networks()}
    before = {name: path for name, path in job.state.published.items() if name == "index"}
    job.state.published = kept | before | {"recordings": pile}
    job.state.published["index"] = extract(job)
    review.announce(job, "index")
    if new:
        job.store.sweep(job.state, [*STEPS["recordings"].writes, *STEPS["index"].writes])


def _sort(store: Store, path: str, points: list[str], crowd: float) -> None:
    found = read_points(store, points)
    people = sort_people(found.point, crowd)
    store.put(path, {"recording": found.recording, "box": found.box, "person": people})


def _names(people: np.ndarray) -> np.ndarray:
    """person-01, person-02, ...: the most often seen first, and then in the source's order."""
    _, firsts, _, sizes = np.unique_all(people)
    ranks, digits = np.argsort(np.lexsort((firsts, -sizes))), len(str(len(sizes)))
    return np.array([f"person-{rank + 1:0{digits}}" for rank in ranks.tolist()], object)[people]
