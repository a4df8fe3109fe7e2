"""Extract: recordings become segments in parts. Only what the store lacks is decoded."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from gmia_dist.errors import InputError, StoreError
from gmia_dist.media.view import EYES
from gmia_dist.stages import decoding
from gmia_dist.stages.decoding import Batch, Receipt
from gmia_dist.stages.job import Job, result_of
from gmia_dist.store.freshness import is_current
from gmia_dist.store.spectra import Index, Selection, batches, places
from gmia_dist.store.store import fingerprint

logger = logging.getLogger("gmia_dist")

BATCH_BYTES = (1 << 18, 128 << 20)  # of files for one task: at least, at most
BATCH_FILES = 4000
BATCHES_FOR_A_THREAD = 6  # so that no worker is left with a long last task
CRASH_SPLIT = 8  # a batch that kills workers is tried again in so many pieces

Table = dict[str, NDArray[Any]]


def extract(
    job: Job, result: str = "index", scanned: str = "recordings", retry: bool = True
) -> None:
    """Bring an index up to date with its table of recordings."""
    last = job.state.published.get(result, "")
    if is_current(job.state, result) and not (retry and job.store.attributes(last)["retries"]):
        return
    store, recordings = job.store, job.store.result(job.state, scanned, "scan")
    table = store.get(recordings)
    table["key"] = _keys(table, fingerprint(job.settings.preset, job.settings.extract))
    known = _known(job, last)
    known |= {receipt.key: receipt for receipt in _decode(job, _missing(table, known))}

    # Probes that come later answer to the main index, for their width and for their twins.
    main = None if result == "index" else Index(store, job.state.published["index"])
    receipts = [known[key] for key in table["key"]]
    width = main.attributes["width"] if main else _usual_width(receipts, table["role"])
    receipts = [_of_width(receipt, width) for receipt in receipts]
    if not any(receipt.rows for receipt in receipts):
        _warn(zip(table["name"], (receipt.problem for receipt in receipts), strict=True))
        raise InputError(
            f"none of the {len(receipts)} recordings can be used. "
            f"The first, {table['name'][0]}: {receipts[0].problem}"
        )
    moved = {receipt.key: receipt for receipt in _compact(job, receipts)}
    receipts = [moved.get(receipt.key, receipt) for receipt in receipts]
    job.record(result, _put_index(job, recordings, table, receipts, main))


def review(job: Job, result: str, strict: bool) -> None:
    """Name what could not be used, and whatever flatters the error rates."""
    index = Index(job.store, job.state.published[result])
    skipped, emptied, twins = index.skipped(), *(index.attributes[k] for k in ("emptied", "twins"))
    _warn(skipped)
    for label in emptied:
        logger.warning("label %s has no usable recording to enrol", label)
    for probe, enrolled in twins:
        logger.warning("probe %s is, in whole or in part, the enrolled %s", probe, enrolled)
    if strict and skipped:
        raise InputError(
            f"--strict: {len(skipped)} of the recordings cannot be used, so nothing was published. "
            f"The first, {skipped[0][0]}: {skipped[0][1]}"
        )


def _warn(skipped: Iterable[tuple[str, str]]) -> None:
    for name, problem in skipped:
        logger.warning("skipped %s: %s", name, problem)


def _keys(table: Table, settings: str) -> NDArray[Any]:
    numbers = np.stack([table[name] for name in ("size", "start", "end", "channel", *EYES)], axis=1)
    numbers[np.isnan(numbers)] = -np.inf  # NaN has many bit patterns
    rows = zip(table["url"], table["stamp"], numbers, strict=True)
    identities = (f"{settings}\0{url}\0{stamp}\0".encode() + v.tobytes() for url, stamp, v in rows)
    return np.array([xxhash.xxh3_128_hexdigest(identity) for identity in identities], object)


def _known(job: Job, previous: str) -> dict[str, Receipt]:
    """What the last index holds, and the complete parts that an interrupted run left."""
    known = {}
    if previous:
        index = Index(job.store, previous)
        parts, width = [*index.attributes["parts"], ""], index.attributes["width"]
        names = ("key", "part", "row", "count", "digest", "problem", "retry")
        for key, part, start, count, digest, problem, retry in zip(
            *(index[name].tolist() for name in names), strict=True
        ):
            if not retry:
                known[key] = Receipt(key, parts[part], start, count, width, digest, problem)
    for part in sorted(set(job.store.objects("parts")) - job.store.reachable(job.state)):
        with suppress(StoreError):  # unfinished
            known |= {receipt.key: receipt for receipt in decoding.read_receipts(job.store, part)}
    return known


def _missing(table: Table, known: dict[str, Receipt]) -> Batch:
    """The recordings to decode, once each, with those that are read together side by side."""
    firsts: dict[str, int] = {}
    for row, key in enumerate(table["key"]):
        if key not in known:
            firsts.setdefault(key, row)
    rows = sorted(firsts.values(), key=lambda row: (table["role"][row], table["label"][row]))
    wanted = ("key", "url", "size", "start", "end", "channel", *EYES)
    return Batch({name: table[name][rows] for name in wanted})


def _decode(job: Job, missing: Batch) -> list[Receipt]:
    if not len(missing):
        return []
    urls = missing.columns["url"]
    job.check_workers("read the corpus", decoding.try_files, urls[:: -(-len(urls) // 3)].tolist())
    files = places(urls, set(urls))
    sizes = missing.columns["size"] / np.bincount(files)[files]  # spans share their file's
    threads = sum(job.client.nthreads().values())
    limit = np.clip(sizes.sum() / (BATCHES_FOR_A_THREAD * max(1, threads)), *BATCH_BYTES)
    runs = sorted(batches(sizes, limit, BATCH_FILES), key=lambda run: -sizes[run].sum())
    receipts, suspects = _attempt(job, [missing[run] for run in runs])
    while any(len(batch) > 1 for batch in suspects):
        pieces = [
            batch[first : first + step]
            for batch in suspects
            for step in [-(-len(batch) // CRASH_SPLIT)]
            for first in range(0, len(batch), step)
        ]
        done, suspects = _attempt(job, pieces)
        receipts += done
    for batch in suspects:  # alone on the cluster, since a task dies with its neighbour too
        done, guilty = _attempt(job, [batch])
        crash = Receipt(batch.columns["key"][0], problem="it crashes the decoder", retry=True)
        receipts += [crash] if guilty else done
    return receipts


def _attempt(job: Job, work: list[Batch]) -> tuple[list[Receipt], list[Batch]]:
    """The receipts of these batches, and the batches whose workers kept dying."""
    from distributed import KilledWorker

    futures = {
        job.submit("extract", decoding.extract, job.store, job.settings.extract, batch): batch
        for batch in work
    }
    receipts, suspects = [], []
    for future in job.finished("extract", list(futures)):
        if future.status == "error" and isinstance(future.exception(), KilledWorker):
            suspects.append(futures[future])
        else:
            receipts += result_of(future)
        future.release()
    return receipts, suspects


def _usual_width(receipts: list[Receipt], roles: NDArray[Any]) -> int:
    """The length of the rows of most enrolled recordings."""
    usable = [(r.width, role) for r, role in zip(receipts, roles, strict=True) if r.rows]
    votes = Counter(w for w, role in usable if role == "enroll") or Counter(w for w, _ in usable)
    return max(sorted(votes), key=votes.__getitem__, default=0)


def _of_width(receipt: Receipt, width: int) -> Receipt:
    if not receipt.rows or receipt.width == width:
        return receipt
    problem = f"its rows have {receipt.width} values, the others {width}"
    return Receipt(receipt.key, problem=problem, retry=True)


def _compact(job: Job, receipts: list[Receipt]) -> list[Receipt]:
    """Rewrite the parts that hold rows of recordings that are gone, so that those rows go too."""
    by_part: dict[str, list[Receipt]] = defaultdict(list)
    for receipt in dict.fromkeys(receipts):
        if receipt.rows:
            by_part[receipt.part].append(receipt)
    futures = []
    sizes = job.store.each(lambda part: job.store.read_metadata(part)["shape"][0], by_part)
    for (part, live), rows in zip(by_part.items(), sizes, strict=True):
        if sum(receipt.rows for receipt in live) < rows:
            live.sort(key=lambda receipt: receipt.start)
            start, count = np.array([(receipt.start, receipt.rows) for receipt in live]).T
            bounds = np.array([0, len(live)])
            kept = Selection(job.store, [part], live[0].width, 0 * start, start, count, bounds)
            futures.append(job.submit("compact", decoding.compact, kept, np.array(live, object)))
    return [r for moved in job.results("compact", futures) for r in moved] if futures else []


def _put_index(
    job: Job, recordings: str, table: Table, receipts: list[Receipt], main: Index | None
) -> str:
    key, part, row, count, width, digest, problem, retry = np.array(receipts, object).T
    used = count > 0
    parts = list(dict.fromkeys(part[used]))
    columns = {"key": key, "part": places(part, parts), "row": row, "count": count}
    columns |= {"digest": digest, "problem": problem, "retry": retry}
    own = table | columns
    listed = job.store.attributes(recordings)["trials"] is not None
    twins = [] if listed else _twins(own, main or own)
    path = f"index/{fingerprint(recordings, parts, columns, twins)}"
    enrolled = table["role"] == "enroll"
    emptied = set(table["group"][enrolled]) - set(table["group"][enrolled & used])
    job.store.put(
        path,
        columns,
        recordings=recordings,
        parts=parts,
        width=width[used][0],
        segments=count.sum(),
        skipped=int((~used).sum()),
        retries=sum(retry),
        emptied=sorted(emptied),
        twins=twins,
        needs=[recordings, *parts],
    )
    return path


def _twins(probes: Table, others: Table | Index) -> list[tuple[str, str]]:
    """Probes that equal a recording that is not a probe, or overlap one of their own label."""
    by_digest, by_file = {}, defaultdict(list)
    for row in np.flatnonzero((others["role"] != "probe") & (others["count"] > 0)).tolist():
        by_digest[others["digest"][row]] = row
        by_file[others["url"][row], others["label"][row]].append(row)
    twins = []
    for row in np.flatnonzero((probes["role"] == "probe") & (probes["count"] > 0)).tolist():
        twin = by_digest.get(probes["digest"][row])
        if twin is None and (rows := by_file.get((probes["url"][row], probes["label"][row]))):
            start, end, channel = (probes[name][row] for name in ("start", "end", "channel"))
            apart = (others["end"][rows] <= start) | (others["start"][rows] >= end)  # NaN: never
            if channel >= 0:
                apart |= ~np.isin(others["channel"][rows], [channel, -1])
            twin = None if apart.all() else rows[int(apart.argmin())]
        if twin is not None:
            twins.append((probes["name"][row], others["name"][twin]))
    return twins
