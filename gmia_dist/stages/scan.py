"""Scan: a source becomes the store's table of recordings."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from gmia_dist.corpus import Corpus, read_corpus
from gmia_dist.corpus.tables import some
from gmia_dist.errors import InputError
from gmia_dist.locations import Location, is_url, locate
from gmia_dist.stages.job import Job
from gmia_dist.store.layout import KINDS, Source, State
from gmia_dist.store.store import Store, fingerprint

logger = logging.getLogger("gmia_dist")

EXAMPLES = 3
_SAME_RECORDING = ["url", "start", "end", "channel", "label", "role"]


@dataclass(frozen=True)
class Scanned:
    """A source that has been read, and the store's other sources that stay."""

    source: Source
    corpus: Corpus
    others: list[Source]
    before: str  # the table that the store has of this source, if any


def read_source(
    store: Store,
    state: State | None,
    location: Location,
    medium: str | None,
    *,
    label_pattern: str | None = None,
    exclude: Sequence[str] = (),
    trials: Location | None = None,
    add: bool = False,
    replace: bool = False,
) -> Scanned:
    """Read a source, with the options that the store remembers for it where none are given."""
    if add and replace:
        raise InputError("choose one of --add and --replace")
    url = locate(location)
    known = {source.url: source for source in state.sources} if state and not replace else {}
    before = known.pop(url, None)
    remembered = before or Source(url)
    source = Source(
        url,
        remembered.label_pattern if label_pattern is None else label_pattern,
        ((exclude,) if isinstance(exclude, str) else tuple(exclude)) or remembered.exclude,
        remembered.trials if trials is None else locate(trials),
    )
    if known and before is None and not add:
        raise InputError(
            f"{store.url} was made from {', '.join(known)}, not from {url}.\n"
            "Use --add to keep what it has and add this source, or --replace to forget it."
        )
    if known and any(each.trials for each in (source, *known.values())):
        raise InputError("a trial list sets the roles of one source. Give it a store of its own.")
    corpus = _read(location, source, medium)
    return Scanned(source, corpus, list(known.values()), remembered.table)


def scan(job: Job, scanned: Scanned) -> None:
    """Record the source's recordings beside those of the other sources, which are not reread."""
    store, source = job.store, _with_table(job.store, scanned.source, scanned.corpus)
    if scanned.before and scanned.before != source.table and store.has(scanned.before):
        _review_losses(store, scanned.before, scanned.corpus.recordings)
    for other in scanned.others:
        if not is_url(other.url) and not Path(other.url).exists():
            logger.warning("%s is gone, and its recordings stay. --replace drops them", other.url)
    others = [
        each  # unless a repair removed its table
        if store.has(each.table)
        else _with_table(store, each, _read(each.url, each, job.settings.extract.medium))
        for each in scanned.others
    ]
    job.state.sources = sorted([*others, source], key=lambda each: each.url)
    path = source.table
    if others:
        tables = [each.table for each in job.state.sources]
        merged = _merged(pd.concat(pd.DataFrame(store.get(table)) for table in tables))
        path = _put_table(store, "recordings", merged, trials=None, needs=tables)
    job.state.published["recordings"] = path


def scan_probes(job: Job, location: Location, **reading: Any) -> None:
    """Record the recordings that are to be scored in place of the source's probes."""
    corpus = read_corpus(location, medium=job.settings.extract.medium, role="probe", **reading)
    job.state.published["search_recordings"] = _put_recordings(job.store, locate(location), corpus)


def _with_table(store: Store, source: Source, corpus: Corpus) -> Source:
    passed = f"; {corpus.ignored:,} other files passed over" if corpus.ignored else ""
    table = _put_recordings(store, source.url, corpus)
    return msgspec.structs.replace(source, layout=corpus.layout + passed, table=table)


def _review_losses(store: Store, table: str, found: pd.DataFrame) -> None:
    """Name the labels that a source has lost, unless it looks as if their disk is away."""
    before = store.get(table, "url", "label")
    urls = set(before["url"])
    if gone := {Path(url) for url in urls - set(found["url"].tolist()) if not is_url(url)}:
        with store.reading():
            scanned = store.fs.modified(f"{store.url}/{table}/zarr.json").timestamp()
        _refuse_unmounted(gone, scanned, most=2 * len(gone) > len(urls))
    if labels := sorted(set(before["label"]) - set(found["label"].tolist()) - {""}):
        logger.warning("the source no longer has these labels: %s", some(labels))


def _refuse_unmounted(files: set[Path], scanned: float, most: bool) -> None:
    """Files were not removed if they were behind a link that is broken now, or in a mount point.

    That is a folder that is empty, though unchanged since the scan, or with most files gone.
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
        if empty and (most or path.stat().st_ctime < scanned):
            raise InputError(
                f"{path} is empty, and the store has recordings from it. If it is a mount point, "
                "mount its disk. Otherwise delete the folder to remove them."
            )


def _read(location: Location, source: Source, medium: str | None) -> Corpus:
    return read_corpus(
        location,
        medium=medium,
        label_pattern=source.label_pattern,
        exclude=source.exclude,
        trials=source.trials,
    )


def _put_recordings(store: Store, url: str, corpus: Corpus) -> str:
    table = corpus.recordings.assign(source=url)
    listed = None if corpus.trials is None else _put_table(store, "trials", corpus.trials)
    return _put_table(store, "recordings", table, trials=listed, needs=[listed] if listed else [])


def _put_table(store: Store, kind: str, table: pd.DataFrame, **attributes: Any) -> str:
    columns = {name: table[name].to_numpy() for name in KINDS[kind].variables}
    path = f"{kind}/{fingerprint(columns, attributes)}"
    if not store.has(path):
        store.put(path, columns, **attributes, **(_census(table) if kind == "recordings" else {}))
    return path


def _merged(table: pd.DataFrame) -> pd.DataFrame:
    """Sources side by side. Labels join, but two probes that share a name stay two."""
    table = table.reset_index(drop=True)
    first = table.groupby(_SAME_RECORDING, dropna=False)["source"].transform("first")
    table = table[table["source"] == first].copy()
    for column, rows in (("name", table["name"] != ""), ("group", table["role"] == "probe")):
        shared = rows & (
            table["source"].where(rows).groupby(table[column]).transform("nunique") > 1
        )
        table.loc[shared, column] = table["source"] + ":" + table[column]
    return table


def _census(table: pd.DataFrame) -> dict[str, Any]:
    labelled = table[table["label"] != ""]
    firsts = labelled.drop_duplicates("label")
    examples = firsts.iloc[:: max(1, -(-len(firsts) // EXAMPLES))]
    roles = table["role"].value_counts()
    return {
        "roles": {role: int(roles.get(role, 0)) for role in ("enroll", "probe", "background")},
        "labels": len(firsts),
        "examples": dict(zip(examples["name"], examples["label"], strict=True)),
    }
