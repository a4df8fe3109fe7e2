"""What a user must hear of a scan or an extraction, and what must stop one."""

import logging
import os
import shlex
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmia_dist.errors import InputError
from gmia_dist.locations import is_url
from gmia_dist.stages.decoding import UNREADABLE, Receipts
from gmia_dist.stages.job import Job
from gmia_dist.store.index import Index, Recordings, hashes
from gmia_dist.store.layout import ROLES, Source
from gmia_dist.store.segments import Rows, places
from gmia_dist.store.store import Table
from gmia_dist.text import clean_label, once_each, some

logger = logging.getLogger("gmia_dist")

HANDFUL = 5  # of labels or recordings, which may go unconfirmed
SHARE = 0.25  # of them, likewise
NAMED = 10  # probes that are enrolled too, which get a warning each


def review_scan(job: Job, source: Source, before: str, after: str) -> None:
    """Name the labels that the store loses with a new table of recordings. Stop a large loss."""
    old, new = (Recordings(job.store, [table]) for table in (before, after))
    gone = {Path(url) for url in set(old["url"]) - set(new["url"]) if not is_url(url)}
    if gone and not job.confirmed:
        scanned = job.store.fs.modified(f"{job.store.url}/{before}/zarr.json").timestamp()
        _refuse_unmounted(gone, scanned)
    old, new = (each.without(job.state.removed) for each in (old, new))
    labels = set(map(clean_label, set(old["label"]))) - {""}
    lost = sorted(labels - set(new["label"]))
    had, has = len(old["url"]), len(new["url"])
    _refuse_loss(job, source, len(lost), len(labels), f"labels ({some(lost)})")
    _refuse_loss(job, source, had - has, had, "recordings")
    if lost:
        logger.warning("the source no longer has these labels: %s", some(lost))


def refuse_losses(job: Job, table: Recordings, before: Index | None, receipts: Receipts) -> None:
    """Stop an extraction that would take files which cannot be read for files that are gone."""
    _refuse_losing_added(job, table, receipts)
    if not (failed := receipts["count"] == 0).any():
        return
    names, problems = table["name"], receipts["problem"]
    used = before["count"] > 0 if before else None
    lost = failed & (places(names, before["name"][used] if before else []) >= 0)
    unread = np.array(
        [row for row in np.flatnonzero(failed) if problems[row].startswith(UNREADABLE)], int
    )
    if len(unread) and (lost[unread].any() or not _can_wait(table, before, receipts, unread)):
        raise InputError(
            f"{table['url'][unread[0]]} {problems[unread[0]]}. Files that cannot be read: "
            f"{len(unread):,}.\nNothing has changed. Make them readable, or --exclude them."
        )
    if failed.all():
        _warn(zip(names, problems, strict=True))
        raise InputError(
            f"none of the {len(names)} recordings can be used. The first, {names[0]}: {problems[0]}"
        )
    if before and lost.any() and job.state.sources:
        first, source = lost.argmax(), job.state.sources[0]
        why = f"that can no longer be used, such as {names[first]}: {problems[first]}"
        labels = set(before["label"][used]) - {""}
        gone = (labels & set(table["label"])) - set(table["label"][~failed])
        _refuse_loss(job, source, len(gone), len(labels), f"labels, for recordings {why}")
        _refuse_loss(job, source, lost.sum(), len(before.usable(*ROLES)), f"recordings {why}")


def _can_wait(table: Recordings, before: Index | None, receipts: Receipts, unread: Rows) -> bool:
    """Whether a run may skip these files: they are few, new, and nobody's only ones."""
    usable = receipts["count"] > 0
    # A trial list's entry goes by its group. A label's probes cannot stand for its enrolment.
    owners = np.where(table["role"] == "enroll", table["group"], table["label"])
    kinds = hashes(table["role"], owners)
    if len(unread) > HANDFUL or not np.isin(kinds[unread], kinds[usable]).all():
        return False
    if before is None:
        return True
    vanished = (before["count"] > 0) & ~np.isin(before["id"], receipts["id"][usable])
    return not np.isin(table["size"][unread], before["size"][vanished]).any()  # or it was renamed


def _refuse_losing_added(job: Job, table: Recordings, receipts: Receipts) -> None:
    """Only `remove` ends what `add` enrolled, and no other bytes may take its place."""
    lost = (table.added > 0) & (receipts["retry"] | (receipts["content"] != table.added))
    if lost.any():
        first, labels = lost.argmax(), sorted(set(table["label"][lost]))
        cause = receipts["problem"][first] if receipts["retry"][first] else "it has other bytes now"
        command = shlex.join(["gmia-dist", "remove", job.store.url, *labels])
        raise InputError(
            f"{lost.sum():,} of the recordings that `add` enrolled would be lost, such as "
            f"{table['name'][first]}: {cause}.\nNothing has changed. Bring their files back, or "
            f"keep the store's settings, or erase those people and add them again: {command}"
        )


def _refuse_loss(job: Job, source: Source, lost: int, had: int, what: str) -> None:
    if lost > max(HANDFUL, SHARE * had) and not job.confirmed:
        words = ["--replace", *["--add"] * (len(job.state.sources) > 1), *source.options()]
        raise InputError(
            f"this would drop {lost:,} of the store's {had:,} {what}.\nNothing has changed. If "
            f"that is what you mean, confirm it: "
            f"{shlex.join(['gmia-dist', 'run', source.url, job.store.url, *words])}"
        )


def _refuse_unmounted(files: set[Path], scanned: float) -> None:
    """Files were not removed if they were behind a link that is broken now, or in a mount point.

    That is a folder that is empty, though unchanged since the scan.
    """
    folders = {
        above for folder in {file.parent for file in files} for above in (folder, *folder.parents)
    }
    for path in sorted(files | folders):
        if path.is_symlink() and not path.exists():
            raise InputError(
                f"{path} is a link that leads nowhere, and the store has recordings from it. "
                "Mount what it points to, or delete the link to remove them."
            )
        empty = path in folders and os.access(path, os.R_OK) and not any(path.glob("*"))
        if empty and path.stat().st_ctime < scanned:
            raise InputError(
                f"{path} is empty, and the store has recordings from it. If it is a mount point, "
                "mount its disk. Otherwise delete the folder to remove them."
            )


def census(labels: NDArray[Any], roles: NDArray[Any]) -> dict[str, Any]:
    counts = {role: int(np.count_nonzero(roles == role)) for role in ROLES}
    return {"roles": counts, "labels": len(set(labels) - {""})}


def findings(recordings: Recordings, entries: Table, main: Index | None) -> dict[str, Any]:
    """What the summary says of an index with these entries, which are without copies."""

    def column(name: str) -> NDArray[Any]:
        return entries[name] if name in entries else recordings[name][entries["recording"]]

    used, enrolled = entries["count"] > 0, column("role") == "enroll"
    emptied = set(column("group")[enrolled & ~used]) if not used.all() else set()
    emptied -= set(column("group")[enrolled & used]) if emptied else set()
    probed = recordings.trials is None and (column("role") == "probe").any()
    names = ("name", "role", "label", "url", "start", "end", "channel", "count", "digest", "id")
    own = {name: column(name) for name in (names if probed else ())}
    return census(column("label"), column("role")) | {
        "segments": int(entries["count"].sum()),
        "skipped": int((~used).sum()),
        "emptied": sorted(emptied),
        "duplicates": _duplicates(own, main or own) if probed else [],
    }


def announce(job: Job, result: str) -> None:
    """Name what could not be used, and whatever flatters the error rates."""
    index = job.index(result)
    _warn(skipped := index.skipped())
    for label in index.attributes["emptied"]:
        logger.warning("label %s has no usable recording to enrol", label)
    for probe, enrolled in index.attributes["duplicates"][:NAMED]:
        logger.warning("probe %s is, in whole or in part, the enrolled %s", probe, enrolled)
    if job.strict and skipped:
        raise InputError(
            f"--strict: {len(skipped)} of the recordings cannot be used, so nothing was published. "
            f"The first, {skipped[0][0]}: {skipped[0][1]}"
        )


def _warn(skipped: Iterable[tuple[str, str]]) -> None:
    for line in once_each(skipped):
        logger.warning("skipped %s", line)


def _duplicates(probes: Table, others: Table | Index) -> list[tuple[str, str]]:
    """Probes that equal a recording that is not a probe, or overlap one of their own label."""
    rows = np.flatnonzero((others["role"] != "probe") & (others["count"] > 0))
    asked = np.flatnonzero((probes["role"] == "probe") & (probes["count"] > 0))
    same = np.maximum(*(places(probes[k][asked], others[k][rows]) for k in ("digest", "id")))
    found = np.append(rows, -1)[same]
    spans = defaultdict(list)  # of each label in each file that a probe is in too
    for row in rows[places(others["url"][rows], probes["url"][asked]) >= 0].tolist():
        spans[others["url"][row], others["label"][row]].append(row)
    probing = defaultdict(list)
    for number in np.flatnonzero(found < 0).tolist() if spans else []:
        row = asked[number]
        probing[probes["url"][row], probes["label"][row], probes["channel"][row]].append(number)
    for (url, label, channel), numbers in probing.items():
        own = np.array(spans[url, label], int)
        own = own[np.isin(others["channel"][own], [channel, -1]) | (channel < 0)]
        found[numbers] = _overlapping(probes, asked[numbers], others, own)
    pairs = zip(asked[found >= 0], found[found >= 0], strict=True)
    return [(probes["name"][probe], others["name"][other]) for probe, other in pairs]


def _overlapping(
    probes: Table, asked: NDArray[Any], others: Table | Index, own: NDArray[Any]
) -> NDArray[Any]:
    """For each asked span, one of `own` that it overlaps, or -1."""
    (start, end), (first, last) = (
        (np.fmax(table["start"][rows], 0), np.fmin(table["end"][rows], np.inf))
        for table, rows in ((others, own), (probes, asked))
    )
    order = np.argsort(start)
    reach = np.maximum.accumulate(end[order])  # of the spans that start no later
    at = np.searchsorted(reach, first, side="right")  # the earliest that ends after it starts
    return np.where(np.append(start[order], np.inf)[at] < last, np.append(own[order], -1)[at], -1)
