"""Find: where do enrolled people speak? Long recordings are searched some minutes to a task."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from copy import copy
from itertools import pairwise
from operator import attrgetter
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Unpack
from urllib.parse import quote

import msgspec
import numpy as np
import xxhash

from gmia_dist.cluster import ClusterOptions
from gmia_dist.cluster.tasks import Runner, Task
from gmia_dist.engine.options import checked
from gmia_dist.engine.running import open_job
from gmia_dist.engine.steps import warn_if_out_of_date
from gmia_dist.errors import InputError, MissingExtraError, StoreError, UnusableError
from gmia_dist.gallery.inputs import Given, Input, inputs
from gmia_dist.gallery.loaded import Loaded
from gmia_dist.gallery.verdicts import check_rate
from gmia_dist.locations import Location, locate, replacing
from gmia_dist.media.audio import read_audio
from gmia_dist.media.view import View
from gmia_dist.mining.changes import FBANK, FRAME_RATE
from gmia_dist.mining.points import VERSION
from gmia_dist.mining.runs import PAUSE, Span, runs_of, unjudged
from gmia_dist.mining.turns import turns
from gmia_dist.outputs.export import check_output
from gmia_dist.outputs.summary import Skipped
from gmia_dist.outputs.wording import counted
from gmia_dist.store.gallery import StoredGallery
from gmia_dist.store.layout import Source, State
from gmia_dist.store.store import Store, fingerprint
from gmia_dist.text import printable

STRETCH = 120  # seconds that one task cuts into runs, at most
PART = 3600  # seconds whose runs are judged together, at most
RESUMABLE = 3600  # seconds of audio above which finished parts wait in the store for the rest
WORK_BYTES = 128 << 10  # that a second of audio counts as: over half an hour repays a cluster


class Turn(msgspec.Struct):
    file: str
    start: float  # seconds
    end: float
    label: str
    score: float


class Found(msgspec.Struct):
    """The turns of enrolled people. Strangers' speech is left out."""

    turns: list[Turn]
    false_accept_rate: float  # the share of strangers' speech that may be given a name
    speech: float  # seconds in all
    undecided: dict[str, float]  # seconds of speech that could not be judged, by the reason
    unusable: list[Skipped]
    rttm: str | None = None

    def __repr__(self) -> str:
        lines = [
            f"{t.file}: {t.start:.2f} to {t.end:.2f} s: {t.label} ({t.score:.1f})"
            for t in self.turns
        ]
        lines.append(
            f"Named {sum(t.end - t.start for t in self.turns):,.0f} of {self.speech:,.0f} s of "
            f"speech, in {counted(len(self.turns), 'turn')}, at a false-accept rate of "
            f"{self.false_accept_rate * 100:g}% of strangers' speech."
        )
        lines += [f"{time:,.0f} s are undecided: {why}" for why, time in self.undecided.items()]
        return "\n".join(map(printable, lines + [f"wrote {self.rttm}"] * bool(self.rttm)))


class Heard(NamedTuple):
    """What a first pass over a recording finds."""

    seconds: float
    digest: str = ""
    cause: str = ""  # why it is unusable


class Speech(NamedTuple):
    start: float
    end: float
    label: str | None
    score: float
    reason: str | None  # why it is undecided


def find(
    store: Location,
    files: Given,
    *,
    rttm: Location | None = None,
    false_accept_rate: float = 0.01,
    channel: int | None = None,
    **options: Unpack[ClusterOptions],
) -> Found:
    """The turns of enrolled people in recordings of any length, and if asked an RTTM file of them.

    `false_accept_rate` is the share of strangers' speech that may be given a name.
    """
    checked(options, ClusterOptions)  # type: ignore[arg-type]
    check_rate(rate := false_accept_rate)
    state = (opened := Store(store)).state()
    gallery = StoredGallery.published(opened, state)
    if gallery.medium != "audio":
        advice = " `identify` names every face of a photo." * (gallery.medium == "image")
        raise InputError(f"`find` searches audio, and {opened.url} holds no voices.{advice}")
    warn_if_out_of_date(state, "gallery")
    given = list(dict.fromkeys(inputs(files, "audio", View(channel=channel))))
    if rttm is not None:
        read = [
            Source(locate(url)) for url in {*(each.url for each in given), *_named(files)} if url
        ]
        check_output(opened, msgspec.structs.replace(state, sources=state.sources + read), rttm)

    with ExitStack() as stack:
        runner = stack.enter_context(Runner(options))
        heard: list[Heard] = runner.run("read", [Task("read", _hear, each) for each in given])
        seconds, keeping = sum(each.seconds for each in heard), False
        with suppress(StoreError):  # a store that is busy or read-only can be searched all the same
            keeping = seconds > RESUMABLE and bool(stack.enter_context(open_job(store, {})))
        runner.expect(seconds * WORK_BYTES)
        tasks, paths = [], []
        for each, (length, digest, _) in zip(given, heard, strict=True):
            for part in _cut(each, length, PART):
                key = fingerprint(VERSION, gallery.path, each.name, digest, part.view, rate)
                paths.append(keeping * f"findings/{key}")
                tasks.append((each, _task(opened, paths[-1], state, part, rate)))
        results = runner.run("find", [task for _, task in tasks])
        opened.each(opened.remove, set(filter(None, paths)))

    unusable = [Skipped(e.name, h.cause) for e, h in zip(given, heard, strict=True) if h.cause]
    found, owners = _gathered(
        zip((each for each, _ in tasks), results, strict=True), rate, unusable
    )
    if rttm is not None and len(unusable) < len(given):
        found.rttm = _write_rttm(rttm, found.turns, owners, given)
    return found


def _named(files: Given) -> list[str]:
    """The paths among what was given, which may be lists of recordings."""
    listed = files if isinstance(files, list | tuple) else [files]
    return [str(each) for each in listed if isinstance(each, str | Path)]


def _hear(recording: Input) -> Heard:
    """Decoding it all costs a hundredth of the search, and finds any fault before that starts."""
    digest, samples = xxhash.xxh3_128(), 0
    try:
        with recording.open() as file:
            for piece in read_audio(file, recording.view, FBANK.rate):
                digest.update(piece.tobytes())
                samples += len(piece)
    except (UnusableError, MissingExtraError, OSError) as error:
        return Heard(0, cause=getattr(error, "strerror", None) or str(error))
    return Heard(samples // FBANK.hop / FRAME_RATE, digest.hexdigest())


def _cut(recording: Input, seconds: float, longest: int) -> list[Input]:
    """So many seconds of a recording, as spans of equal length."""
    edges = np.linspace(0, seconds, int(-(-seconds // longest)) + 1) + (recording.view.start or 0)
    return [
        recording._replace(view=recording.view._replace(start=start, end=end))
        for start, end in pairwise(edges.round(2).tolist())
    ]


def _task(store: Store, path: str, state: State, part: Input, rate: float) -> Task:
    """It gives the speech in a part. With a `path`, that is kept there, or taken from there."""
    if path and store.is_whole(path):
        return Task("find", _kept, store, path)
    stretches = _cut(part, (part.view.end or 0) - (part.view.start or 0), STRETCH)
    runs = (Task("listen", _listen, store, state, stretch, rate) for stretch in stretches)
    return Task("find", _name, store, path, state, rate, *runs)


def _kept(store: Store, path: str) -> list[Speech]:
    return [Speech(*each) for each in store.attributes(path)["speech"]]


def _listen(store: Store, state: State, stretch: Input, rate: float) -> list[Span]:
    first, last = (round((at or 0) * FRAME_RATE) for at in (stretch.view.start, stretch.view.end))
    try:
        with stretch.open() as file:
            samples = np.concatenate(list(read_audio(file, stretch.view, FBANK.rate)))
    except UnusableError as error:
        # The whole file was usable. This much of it is silence, or has a speaker on each channel.
        return [] if str(error).startswith("silent") else [unjudged(first, last, str(error))]
    return runs_of(Loaded(store, state), samples, rate, first)


def _name(store: Store, path: str, state: State, rate: float, *runs: list[Span]) -> list[Speech]:
    found, spans = [], [copy(run) for own in runs for run in own]
    unread = [span for span in spans if not span.decision.candidates]
    judged = turns(Loaded(store, state), [s for s in spans if s.decision.candidates], rate)
    for span in sorted(judged + unread, key=attrgetter("first")):
        said, start, end = span.decision, span.first / FRAME_RATE, span.last / FRAME_RATE
        found.append(Speech(start, end, said.label, round(said.score or 0, 3), said.reason))
    if path:
        store.put(path, {}, speech=found)
    return found


def _gathered(
    results: Iterable[tuple[Input, list[Speech]]], rate: float, unusable: list[Skipped]
) -> tuple[Found, list[Input]]:
    """All that was found, with neighbours of one name joined; and each turn's recording."""
    found, owners = Found([], rate, 0, {}, unusable), list[Input]()
    last: Turn | None = None
    for recording, speech in results:
        for start, end, label, score, reason in speech:
            found.speech = round(found.speech + end - start, 3)
            if reason:
                found.undecided[reason] = round(found.undecided.get(reason, 0) + end - start, 3)
            if label is None:
                last = None
            elif (
                last
                and last.label == label
                and owners[-1] is recording
                and start - last.end <= PAUSE / FRAME_RATE
            ):
                last.end, last.score = end, max(last.score, score)
            else:
                found.turns.append(last := Turn(recording.name, start, end, label, score))
                owners.append(recording)
    return found, owners


def _write_rttm(path: Location, found: list[Turn], owners: list[Input], given: list[Input]) -> str:
    """A recording goes by its file's stem, or by its whole path where two have one stem."""
    stems = {url: PurePosixPath(url or "recording").stem for url in (each.url for each in given)}
    sharing = Counter(stems.values())
    names = {url: stem if sharing[stem] == 1 else url for url, stem in stems.items()}
    files, labels = _words(names.values()), _words(turn.label for turn in found)
    with replacing(target := Path(path).expanduser().absolute()) as file:
        for turn, owner in zip(found, owners, strict=True):
            where = f"{files[names[owner.url]]} {(owner.view.channel or 0) + 1}"
            when, who = f"{turn.start:.3f} {turn.end - turn.start:.3f}", labels[turn.label]
            file.write(f"SPEAKER {where} {when} <NA> <NA> {who} <NA> <NA>\n".encode())
    return str(target)


def _words(texts: Iterable[str]) -> dict[str, str]:
    """Each text as one field: with _ for white space, or percent-encoded if two would be one."""
    words = {text: re.sub(r'[\s"\x00-\x1f]', "_", text) for text in texts}
    return words if len({*words.values()}) == len(words) else {t: quote(t) for t in words}
