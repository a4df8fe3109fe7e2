"""Extract: recordings become segments in parts. Only bytes that the store lacks are decoded."""

import logging
from collections import Counter
from itertools import pairwise, repeat

import numpy as np
from numpy.typing import NDArray

from gmia_dist.cluster.tasks import Task
from gmia_dist.media.view import COLUMNS
from gmia_dist.stages import decoding, review
from gmia_dist.stages.decoding import Receipts, blank_receipts
from gmia_dist.stages.job import Job
from gmia_dist.stages.reading import Reader
from gmia_dist.store.index import Hashes, Index, Recordings, coded, extraction_key, hashes
from gmia_dist.store.layout import KINDS
from gmia_dist.store.segments import Rows, Selection, batches, places, take
from gmia_dist.store.store import Table, fingerprint

logger = logging.getLogger("gmia_dist")

BATCH_BYTES = (1 << 18, 128 << 20)  # of files for one task: at least, at most
BATCH_FILES = 4000
BATCHES_FOR_A_THREAD = 6  # so that no worker is left with a long last task
FILE_BYTES = 32 << 10  # that are decoded in the time that opening a file takes
CRASH_SPLIT = 8  # a batch that kills workers is tried again in so many pieces
CRASH = "it crashes the decoder"


def extract(job: Job) -> str:
    """Make the index of the store's recordings."""
    return _index(job, "index", [job.store.result(job.state, "recordings", "scan")])


def extract_search(job: Job) -> str:
    """Make the index of the probes that `score` was given."""
    return _index(job, "search", [job.state.published["search_recordings"]])


def _index(job: Job, result: str, tables: list[str]) -> str:
    recordings = Recordings(job.store, tables)
    before = job.index(result) if result in job.state.published else None
    main = job.index() if result == "search" else None
    known = _known(job, before)
    work = _work(job, recordings, known)
    receipts = _receipts(job, work, known)
    width = main.attributes["width"] if main else _usual_width(receipts, recordings["role"])
    for row in np.flatnonzero((receipts["count"] > 0) & (receipts["width"] != width)):
        receipts["problem"][row] = (
            f"its rows have {receipts['width'][row]} values, the others {width}"
        )
        receipts["count"][row], receipts["part"][row], receipts["retry"][row] = 0, "", True
    review.refuse_losses(job, recordings, receipts, before)

    rows = _once_each(job, recordings, receipts)
    origins, kinds = _copies(job, recordings, receipts, rows)
    wanted = take(work, origins) | {"copy": kinds, "content": receipts["content"][origins]}
    copies = _receipts(job, wanted, known)
    made = (copies["count"] > 0) & (copies["id"] == receipts["id"][origins])  # or it has changed
    recording = np.concatenate([rows, origins[made]])
    order = np.argsort(recording, kind="stable")
    entries = np.concatenate([receipts[rows], copies[made]])[order]
    compact(job, entries)
    columns = {"recording": recording[order]}
    columns["copy"] = np.concatenate([work["copy"][rows], kinds[made]])[order]
    retries = int(
        receipts["retry"].sum() + copies["retry"].sum() + (recordings["stamp"] == "").sum()
    )
    return put_index(job, recordings, columns, entries, main, retries)


def put_index(
    job: Job,
    recordings: Recordings,
    columns: Table,
    entries: Receipts,
    main: Index | None,
    retries: int,
) -> str:
    used = entries["count"] > 0
    parts = list(dict.fromkeys(entries["part"][used]))
    columns = columns | {"part": places(entries["part"], parts)}
    columns |= {name: entries[name] for name in KINDS["index"].variables if name not in columns}
    originals = columns["copy"] == ""
    attributes = review.findings(recordings, take(columns, originals), main)
    attributes |= {"tables": recordings.paths, "parts": parts, "retries": retries}
    path = f"index/{fingerprint(columns, attributes)}"
    if not job.store.is_whole(path):
        width = int(entries["width"][used][0])
        job.store.put(path, columns, width=width, needs=[*recordings.paths, *parts], **attributes)
    return path


def receipts_of(index: Index) -> Receipts:
    receipts = blank_receipts(len(index["key"]))
    for name in [*decoding.HASHES, *decoding.COUNTS, "retry", "problem"]:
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
    work = {name: recordings[name] for name in ("url", "size", *COLUMNS)}
    work |= {"file": recordings.files(), "view": recordings.views()}
    work["copy"] = np.broadcast_to(np.array("", object), len(work["url"]))
    work["main"] = (recordings["role"] == "probe") & job.settings.front_end.several
    work["order"] = coded(recordings["role"])[1] << 40 | coded(recordings["label"])[1]
    _, firsts, files, sharing = np.unique_all(work["file"])
    work["shared"], work["cost"] = sharing[files] > 1, work["size"] / sharing[files]

    seen = _find(work["file"][firsts], known["file"])
    content = np.append(known["content"], np.uint64(0))[seen] * (recordings["stamp"][firsts] != "")
    # A file that is new to us may hold known bytes. Any other is hashed as it is decoded.
    familiar = np.isin(work["size"][firsts], known["size"]) | (sharing > 1)
    again = np.isin(work["file"][firsts], known["file"][known["retry"]])
    asked = np.flatnonzero(np.where(content, again, familiar & ~again))
    urls, sizes = work["url"][firsts[asked]], work["size"][firsts[asked]]
    job.runner.expect((sizes + FILE_BYTES).sum() / 8)
    runs, found = _runs(job, sizes), np.zeros(len(asked), np.uint64)
    tasks = [Task("hash", decoding.hash_files, urls[run].tolist(), sizes[run]) for run in runs]
    for run, hashed in zip(runs, job.runner.run("hash", tasks, may_crash=True), strict=True):
        found[run] = hashed or 0
    content[asked] = np.where(found, found, content[asked])
    readable = np.isin(known["file"], work["file"][firsts[asked[found > 0]]])
    known["key"][known["retry"] & readable] = 0  # so that they are decoded again
    return work | {"content": content[files]}


def _receipts(job: Job, work: Table, known: Receipts) -> Receipts:
    """A receipt for each row of work: a known one, or else that of decoding it now."""
    extraction, hashed = extraction_key(job.settings, job.state), work["content"] > 0
    ids = hashes(work["content"][hashed].tolist(), work["view"][hashed].tolist()).tolist()
    keys = hashes(ids, work["copy"][hashed], work["main"][hashed].tolist(), repeat(extraction))
    found = np.full(len(hashed), -1)
    found[hashed] = _find(keys, known["key"])
    receipts = blank_receipts(len(found))
    receipts[found >= 0] = known[found[found >= 0]]
    receipts["file"], receipts["size"] = work["file"], work["size"]
    if len(missing := np.flatnonzero(found < 0)):
        same = hashes(*(work[name][missing].tolist() for name in ("file", "view", "copy", "main")))
        _, firsts, twice, _ = np.unique_all(same)
        once = missing[np.sort(firsts)]
        _decode(job, work, once[np.argsort(work["order"][once], kind="stable")], receipts)
        receipts[missing] = receipts[missing[firsts[twice]]]
    return receipts


def _decode(job: Job, work: Table, rows: Rows, receipts: Receipts) -> None:
    """Fill in these rows' receipts. A batch whose workers die is split until its file is found."""
    reader = Reader.of(job.settings.front_end, job.store, job.state.published)
    extraction = extraction_key(job.settings, job.state)

    def crashing(pieces: list[Rows]) -> list[Rows]:
        tasks = [
            Task("extract", decoding.extract, reader, extraction, take(work, p)) for p in pieces
        ]
        for task in tasks:
            task.gpu = bool(reader.networks)
        results = job.runner.run("extract", tasks, may_crash=True)
        for piece, found in zip(pieces, results, strict=True):
            if found is not None:
                receipts[piece] = found
        return [piece for piece, found in zip(pieces, results, strict=True) if found is None]

    job.runner.expect(2 * (work["cost"][rows] + FILE_BYTES).sum())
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


def _runs(job: Job, sizes: NDArray[np.number]) -> list[slice]:
    if not len(sizes):
        return []
    limit = np.clip(sizes.sum() / (BATCHES_FOR_A_THREAD * job.runner.threads), *BATCH_BYTES)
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


def _once_each(job: Job, recordings: Recordings, receipts: Receipts) -> Rows:
    """The rows, less those that an earlier source has too: the same bytes, label and role."""
    sources = recordings["source"]
    if len(job.state.sources) < 2:
        return np.arange(len(sources))
    same = hashes(receipts["id"].tolist(), recordings["label"], recordings["role"])
    return np.flatnonzero((sources == sources[_find(same, same)]) | (receipts["id"] == 0))


def _copies(
    job: Job, recordings: Recordings, receipts: Receipts, rows: Rows
) -> tuple[Rows, NDArray[np.object_]]:
    """The channel copies that the front end wants: the row of each one's original, and its kind."""
    role, group = recordings["role"][rows], recordings["group"][rows]
    usable = (receipts["count"][rows] > 0) & ((role == "enroll") | (role == "background"))
    usable &= ~receipts["retry"][rows]  # segments of format 1, whose file is gone
    owners = np.where(role == "enroll", group, recordings["label"][rows])[usable]
    rows, (names, codes) = rows[usable], coded(owners)
    codes = np.where((names == "")[codes], -1 - rows, 2 * codes + (role[usable] == "enroll"))
    order = np.lexsort((receipts["id"][rows], codes))
    rows, bounds = rows[order], np.cumsum([0, *np.unique_counts(codes).counts])
    counts, plan = receipts["count"][rows].tolist(), job.settings.front_end.copies
    wanted = [(a + n, kind) for a, b in pairwise(bounds.tolist()) for n, kind in plan(counts[a:b])]
    return rows[[n for n, _ in wanted]], np.array([kind for _, kind in wanted], object)


def compact(job: Job, entries: Receipts) -> None:
    """Rewrite the parts that hold rows of recordings that are gone, so that those rows go too."""
    names, codes = coded(entries["part"])
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    sizes = job.store.each(lambda part: job.store.array(part).shape[0] if part else 0, names)
    moves, tasks = [], []
    for part, own, size in zip(names, members, sizes, strict=True):
        _, firsts, twice, _ = np.unique_all(entries["row"][own])
        if (live := entries[own[firsts]])["count"].sum() < size:
            where = {"part": 0 * live["row"], "row": live["row"], "count": live["count"]}
            kept = Selection(job.store, [part], live["width"][0], where, np.array([0, len(live)]))
            moves.append((own, twice, kept.sizes.sum()))
            tasks.append(Task("compact", decoding.compact, kept, live))
    job.runner.expect(sum(size for _, _, size in moves) / 4)
    for (own, twice, _), moved in zip(moves, job.runner.run("compact", tasks), strict=True):
        entries["part"][own], entries["row"][own] = moved["part"][twice], moved["row"][twice]
