"""Extract: recordings become segments in parts. Only bytes that the store lacks are decoded."""

import logging
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import pairwise, repeat

import numpy as np
from numpy.typing import NDArray

from gmia_dist.cluster.memory import release_freed
from gmia_dist.cluster.tasks import Task
from gmia_dist.errors import InputError
from gmia_dist.media.view import COLUMNS
from gmia_dist.stages import decoding, review
from gmia_dist.stages.compact import compact
from gmia_dist.stages.decoding import Receipts, blank_receipts
from gmia_dist.stages.job import Job
from gmia_dist.stages.reading import Reader
from gmia_dist.store.index import Hashes, Index, Recordings, coded, extraction_key, hashes
from gmia_dist.store.layout import ADDED, KINDS
from gmia_dist.store.segments import Rows, batches, places, take
from gmia_dist.store.store import Table, fingerprint

logger = logging.getLogger("gmia_dist")

BATCH_BYTES = (1 << 20, 128 << 20)  # of files for one task: at least, at most
NETWORK_COST = 8  # how many times as long a byte takes where a network reads it, about
BATCH_FILES = 4000
BATCHES_FOR_A_THREAD = 6  # so that no worker is left with a long last task
FILE_BYTES = 32 << 10  # that are decoded in the time that opening a file takes
CRASH_SPLIT = 8  # a batch that kills workers is tried again in so many pieces
CRASH = "it crashes the decoder"


def extract(job: Job, result: str = "index") -> str:
    """Make the index of the store's recordings, or as `search` that of `score --probes`."""
    if (recordings := listed(job, result)) is None:
        raise InputError(
            "there is no recording but those of removed labels. `run --forget removed` brings "
            "them back."
        )
    before = job.index(result) if result in job.state.published else None
    width = job.index().attributes["width"] if result == "search" else 0
    check = partial(review.refuse_losses, job, recordings, before)
    entries, missed = entries_of(job, recordings, _known(job, before), width, check)
    compact(job, entries, set(entries["part"]))
    retries = missed + entries["retry"].sum() + (~recordings.stamped).sum()
    del recordings, check
    return put_index(job, result, entries, int(retries))


def listed(job: Job, result: str = "index") -> Recordings | None:
    """The recordings that an index is to hold, if there are any."""
    if not (tables := _tables(job, result)):
        return None
    recordings = Recordings(job.store, tables).without(job.state.removed)
    return recordings if len(recordings["source"]) else None


def _tables(job: Job, result: str) -> list[str]:
    if job.state.sources:  # whose table a repair may have removed
        job.store.result(job.state, "recordings", "run")
    names = ["recordings", ADDED] if result == "index" else ["search_recordings"]
    return [job.state.published[name] for name in names if name in job.state.published]


def entries_of(
    job: Job,
    recordings: Recordings,
    known: Receipts,
    width: int,
    check: Callable[[Receipts], None] | None = None,
) -> tuple[Receipts, int]:
    """An entry for each recording and its channel copies, and how many copies are still to make.

    Rows must have `width` values, or with 0 as many as most do. `check` sees the recordings' own.
    """
    work = _work(job, recordings, known)
    receipts = _receipts(job, work, known)
    width = width or _usual_width(receipts, recordings["role"])
    for row in np.flatnonzero((receipts["count"] > 0) & (receipts["width"] != width)):
        odd = receipts[row]
        odd["problem"] = f"its rows have {odd['width']} values, the others {width}"
        odd["count"], odd["part"], odd["retry"] = 0, "", True
    if check:
        check(receipts)
    receipts["recording"] = np.arange(len(receipts)) if recordings.rows is None else recordings.rows
    receipts["copy"] = ""
    # A second pass, which reads some files again: the choice needs the counts of a whole label.
    origins, kinds = _copies(job, recordings, receipts)
    wanted = take(work, origins) | {"copy": kinds, "content": receipts["content"][origins]}
    del work
    copies = _receipts(job, wanted, known)
    copies["recording"], copies["copy"] = receipts["recording"][origins], kinds
    made = (copies["count"] > 0) & (copies["id"] == receipts["id"][origins])  # or it has changed
    if missed := int((copies["retry"] & ~wanted["added"]).sum()):
        logger.warning("%d channel copies wait for files that cannot be read now", missed)
    if not made.any():
        return receipts, missed
    entries = np.concatenate([receipts, copies[made]])
    return entries[np.argsort(entries["recording"], kind="stable")], missed


def put_index(
    job: Job, result: str, entries: Receipts, retries: int, tables: list[str] | None = None
) -> str:
    used, tables = entries["count"] > 0, tables or _tables(job, result)
    parts = list(dict.fromkeys(entries["part"][used]))
    recordings, original = Recordings(job.store, tables), entries["copy"] == ""
    columns = {name: entries[name] for name in KINDS["index"].variables if name != "repeat"}
    columns["part"] = places(entries["part"], parts)
    columns["repeat"] = _repeats(recordings, entries["recording"], entries)
    counted = original & ~columns["repeat"]
    originals = {name: entries[name][counted] for name in ("recording", "count", "digest", "id")}
    main = job.index() if result == "search" else None
    attributes = review.findings(recordings, originals, main)
    attributes |= {"tables": tables, "parts": parts, "retries": retries}
    path = f"index/{fingerprint(columns, attributes)}"
    if not job.store.is_whole(path):
        width = int(entries["width"][used.argmax()])
        job.store.put(path, columns, width=width, needs=[*tables, *parts], **attributes)
    return path


def receipts_of(index: Index) -> Receipts:
    receipts = blank_receipts(len(index["key"]))
    for name in [*decoding.HASHES, *decoding.COUNTS, "retry", "problem", "recording", "copy"]:
        receipts[name] = index[name]
    receipts["part"] = np.array([*index.attributes["parts"], ""], object)[index["part"]]
    receipts["width"] = index.attributes["width"]
    return receipts


def _known(job: Job, before: Index | None) -> Receipts:
    """What the last index holds, and after that the whole parts that an interrupted run left."""
    held = receipts_of(before) if before else blank_receipts(0)
    job.runner.in_process &= CRASH not in held["problem"]
    left = sorted(set(job.store.objects("parts")) - job.store.reachable(job.state))
    found = job.store.each(lambda part: decoding.read_receipts(job.store, part), left)
    return np.concatenate([held, *found])


def _work(job: Job, recordings: Recordings, known: Receipts) -> Table:
    """What workers need of each recording. Its `content` is 0 where nobody has hashed it yet."""
    given = [name for name in COLUMNS if recordings[name].strides[0]]  # the rest hold no values
    work = {name: recordings[name] for name in ("url", "size", *given)}
    work |= {"file": recordings.files(), "view": recordings.views()}
    work["copy"] = np.broadcast_to(np.array("", object), len(work["url"]))
    work["main"] = (recordings["role"] == "probe") & job.settings.front_end.several
    work["order"] = coded(recordings["role"])[1] << 40 | coded(recordings["label"])[1]
    _, firsts, files, sharing = np.unique_all(work["file"])
    work["added"] = recordings.added > 0  # whose file may be another by now, so is hashed again
    work["shared"] = sharing[files] > 1
    work["cost"] = work["size"] / sharing[files]

    seen = _find(work["file"][firsts], known["file"])
    content = np.append(known["content"], np.uint64(0))[seen] * recordings.stamped[firsts]
    content = np.where(work["added"][firsts], recordings.added[firsts], content)
    # A file that is new to us may hold known bytes. Any other is hashed as it is decoded.
    familiar = np.isin(work["size"][firsts], known["size"]) | (sharing > 1)
    again = np.isin(work["file"][firsts], known["file"][known["retry"]])
    asked = np.flatnonzero(np.where(content, again, familiar & ~again))
    urls, sizes = work["url"][firsts[asked]], work["size"][firsts[asked]]
    job.runner.expect((sizes + FILE_BYTES).sum() / 8)
    runs, found = _runs(job, sizes), np.zeros(len(asked), np.uint64)
    tasks = [Task("hash", decoding.hash_files, urls[run].tolist(), sizes[run]) for run in runs]
    for number, hashed in job.runner.results("hash", tasks, may_crash=True):
        found[runs[number]] = hashed or 0
    content[asked] = np.where(found, found, content[asked])
    readable = np.isin(known["file"], work["file"][firsts[asked[found > 0]]])
    known["key"][known["retry"] & readable] = 0  # so that they are decoded again
    return work | {"content": content[files]}


def _receipts(job: Job, work: Table, known: Receipts) -> Receipts:
    """A receipt for each row of work: a known one, or else that of decoding it now."""
    extraction, hashed = extraction_key(job.settings, job.state), work["content"] > 0
    found = np.full(len(hashed), -1)
    if len(known):
        ids = hashes(work["content"][hashed], work["view"][hashed])
        keys = hashes(ids, work["copy"][hashed], work["main"][hashed], repeat(extraction))
        found[hashed] = _find(keys, known["key"])
    receipts = blank_receipts(len(found))
    receipts[found >= 0] = known[found[found >= 0]]
    if len(missing := np.flatnonzero(found < 0)):
        bytes_ = np.where(hashed, work["content"], work["file"])[missing]
        same = hashes(bytes_, *(work[name][missing] for name in ("view", "copy", "main")))
        first = missing[_find(same, same)]
        once, again = missing[first == missing], first != missing
        _decode(job, work, once[np.argsort(work["order"][once], kind="stable")], receipts)
        receipts[missing[again]] = receipts[first[again]]
    receipts["file"], receipts["size"] = work["file"], work["size"]
    return receipts


def _decode(job: Job, work: Table, rows: Rows, receipts: Receipts) -> None:
    """Fill in these rows' receipts. A batch whose workers die is split until its file is found."""
    reader = Reader.of(job.settings.front_end, job.store, job.state.published)
    extraction = extraction_key(job.settings, job.state)

    def crashing(pieces: list[Rows]) -> list[Rows]:
        tasks = [
            Task("extract", decoding.extract, reader, extraction, take(sent, p)) for p in pieces
        ]
        for task in tasks:
            task.gpu = bool(reader.networks)
        crashed = []
        for number, found in job.runner.results("extract", tasks, may_crash=True):
            if found is None:
                crashed.append(pieces[number])
            else:
                receipts[pieces[number]] = found
        return crashed

    sent = {name: column for name, column in work.items() if name not in ("order", "cost")}
    copies = len(job.settings.front_end.copies([1]))  # which follow, and keep the workers busy too
    job.runner.expect((2 + copies) * (work["cost"][rows] + FILE_BYTES).sum())
    if not work["copy"][rows[0]]:
        sample = work["url"][rows[:: -(-len(rows) // 3)]].tolist()
        job.runner.check("read the corpus", decoding.try_files, sample)
    pieces = [rows[run] for run in _runs(job, work["cost"][rows])]
    suspects = crashing(sorted(pieces, key=lambda piece: -work["cost"][piece].sum()))
    while any(len(piece) > 1 for piece in suspects):
        suspects = crashing(
            [p for s in suspects for p in np.array_split(s, min(len(s), CRASH_SPLIT))]
        )
    for piece in suspects:  # alone on the cluster, since a task dies with its neighbour too
        if crashing([piece]):
            receipts["problem"][piece], receipts["retry"][piece] = CRASH, True
    if not job.runner.in_process:
        release_freed()


def _runs(job: Job, sizes: NDArray[np.number]) -> list[slice]:
    if not len(sizes):
        return []
    least = BATCH_BYTES[0] / (NETWORK_COST if job.settings.front_end.networks() else 1)
    limit = np.clip(
        sizes.sum() / (BATCHES_FOR_A_THREAD * job.runner.threads), least, BATCH_BYTES[1]
    )
    return batches(sizes, limit, BATCH_FILES)


def _find(wanted: Hashes, among: Hashes) -> Rows:
    """The first position of each hash among these, or -1."""
    distinct, firsts = np.unique(among, return_index=True)
    at = np.searchsorted(distinct, wanted)
    return np.where(np.append(distinct, np.uint64(0))[at] == wanted, np.append(firsts, -1)[at], -1)


def _usual_width(receipts: Receipts, roles: NDArray[np.object_]) -> int:
    """The length of the rows of most enrolled recordings."""
    usable = receipts["count"] > 0
    enrolled = usable & (roles == "enroll")
    votes = Counter(receipts["width"][enrolled if enrolled.any() else usable].tolist())
    return int(max(sorted(votes), key=votes.__getitem__, default=0))


def _repeats(recordings: Recordings, rows: Rows, entries: Receipts) -> NDArray[np.bool_]:
    """Which of these rows an earlier source has too: the same segments, label and role.

    They keep their entries, so that their segments are known if that source loses them.
    """
    # Not by their bytes, which format 1 did not hash, unless they gave no segments.
    ids = np.where(entries["count"], entries["digest"], entries["id"]) * (entries["copy"] == "")
    repeats, (distinct, counts) = np.zeros(len(ids), bool), np.unique_counts(ids)
    if len(shared := np.flatnonzero(np.isin(ids, distinct[(counts > 1) & (distinct > 0)]))):
        sources, *about = (recordings[name][rows[shared]] for name in ("source", "label", "role"))
        same = hashes(ids[shared], *about)
        repeats[shared] = sources != sources[_find(same, same)]
    return repeats


def _copies(
    job: Job, recordings: Recordings, receipts: Receipts
) -> tuple[Rows, NDArray[np.object_]]:
    """The channel copies that the front end wants: the row of each one's original, and its kind."""
    if not (plan := job.settings.front_end.copies)([1]):
        return np.empty(0, np.int64), np.empty(0, object)
    rows = np.flatnonzero(~_repeats(recordings, np.arange(len(receipts)), receipts))
    role, group = recordings["role"][rows], recordings["group"][rows]
    usable = (receipts["count"][rows] > 0) & ((role == "enroll") | (role == "background"))
    usable &= ~receipts["retry"][rows]  # segments of format 1, whose file is gone
    owners = np.where(role == "enroll", group, recordings["label"][rows])[usable]
    rows, (names, codes) = rows[usable], coded(owners)
    # What `add` was given has its own copies, so that adding never changes those of the rest.
    kind = 2 * (recordings["source"][rows] == ADDED) + (role[usable] == "enroll")
    codes = np.where((names == "")[codes], -1 - rows, 4 * codes + kind)
    order = np.lexsort((receipts["id"][rows], codes))
    rows, bounds = rows[order], np.cumsum([0, *np.unique_counts(codes).counts])
    counts = receipts["count"][rows].tolist()
    wanted = [(a + n, kind) for a, b in pairwise(bounds.tolist()) for n, kind in plan(counts[a:b])]
    return rows[[n for n, _ in wanted]], np.array([kind for _, kind in wanted], object)
