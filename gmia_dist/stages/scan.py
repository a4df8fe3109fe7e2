"""Scan: a source becomes the store's table of recordings."""

import logging
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from gmia_dist.corpus import Corpus, read_corpus
from gmia_dist.errors import InputError
from gmia_dist.locations import Listed, is_url, locate
from gmia_dist.stages.job import Job
from gmia_dist.stages.review import census, review_scan
from gmia_dist.store.layout import KINDS, Source, State
from gmia_dist.store.store import Store, fingerprint
from gmia_dist.text import some

logger = logging.getLogger("gmia_dist")

EXAMPLES = 3
EXTRA = "extra:"  # how the name of a manifest's own column begins


@dataclass(frozen=True)
class Scanned:
    """A source that has been read, and the store's other sources that stay."""

    source: Source
    corpus: Corpus
    others: list[Source]


def read_source(
    store: Store,
    state: State,
    location: Listed,
    medium: str | None,
    asked: Source,
    add: bool,
    replace: bool,
    forget: Collection[str],
) -> Scanned:
    """Read a source as `asked`, and otherwise with the options that the store remembers for it."""
    url = address(location, add)
    known = {source.url: source for source in state.sources if add or not replace}
    before = known.pop(url, None)
    kept = before if before and not replace else Source(url)
    remembered = {
        name: getattr(kept, name)
        for name in ("label_pattern", "exclude", "trials", "labels")
        if not getattr(asked, name) and name.replace("_", "-") not in forget
    }
    source = msgspec.structs.replace(asked, url=url, **remembered)
    if known and before is None and not add:
        options = shlex.join(["--replace", *next(iter(known.values())).options()])
        raise InputError(
            f"{store.url} was made from {', '.join(known)}, not from {url}.\n"
            f"Use --add for a further corpus. Use {options} for the same corpus in a new place, "
            "or for another in its stead. Neither extracts a file again that the store knows."
        )
    if known and any(each.trials for each in (source, *known.values())):
        raise InputError("a trial list sets the roles of one source. Give it a store of its own.")
    return Scanned(source, _read(location, source, medium), list(known.values()))


def scan(job: Job, scanned: Scanned) -> None:
    """Record the source's recordings beside those of the other sources, which are not reread."""
    store, source = job.store, _with_table(job.store, scanned.source, scanned.corpus)
    gone = [each for each in scanned.others if not (is_url(each.url) or Path(each.url).exists())]
    for other in gone:
        logger.warning("%s is gone, and its recordings stay. --replace drops them", other.url)
    others = [
        each  # unless a repair removed its table
        if store.has(each.table)
        else _with_table(store, each, _read(each.url, each, job.settings.front_end.medium))
        for each in scanned.others
    ]
    # A recording that two sources have is read from the first, so those that are gone come last.
    job.state.sources = sorted([*others, source], key=lambda each: (each in gone, each.url))
    path, before = source.table, job.state.published.get("recordings")
    if others:
        tables = [each.table for each in job.state.sources]
        merged = _merged(pd.concat(_frame(store, table) for table in tables))
        path = _put_table(store, "recordings", merged, trials=None, needs=tables)
    if before not in (None, path):
        review_scan(job, source, before, path)
    job.state.published["recordings"] = path


def scan_probes(job: Job, location: Listed, asked: Source) -> None:
    """Record the recordings that are to be scored in place of the source's probes."""
    corpus = _read(location, asked, job.settings.front_end.medium, "probe")
    if passed := sorted(set(job.state.removed) & set(corpus.recordings["label"])):
        logger.warning("the probes of removed labels are passed over: %s", some(passed))
    job.state.published["search_recordings"] = put_recordings(job.store, address(location), corpus)


def address(source: Listed, further: bool = False) -> str:
    """What a store knows a source by. A DataFrame stands for the last one, unless it is added."""
    if not isinstance(source, pd.DataFrame):
        return locate(source)
    return f"dataframe://{fingerprint(source.to_csv()) if further else 'main'}"


def _with_table(store: Store, source: Source, corpus: Corpus) -> Source:
    passed = f"; {corpus.ignored:,} other files passed over" if corpus.ignored else ""
    table = put_recordings(store, source.url, corpus)
    return msgspec.structs.replace(source, layout=corpus.layout + passed, table=table)


def _read(location: Listed, source: Source, medium: str | None, role: str | None = None) -> Corpus:
    return read_corpus(
        location,
        medium=medium,
        label_pattern=source.label_pattern,
        labels=source.labels,
        exclude=source.exclude,
        trials=source.trials,
        role=role,
    )


def put_recordings(store: Store, url: str, corpus: Corpus) -> str:
    table = corpus.recordings.assign(source=url)
    listed = None if corpus.trials is None else _put_table(store, "trials", corpus.trials)
    return _put_table(store, "recordings", table, trials=listed, needs=[listed] if listed else [])


def _put_table(store: Store, kind: str, table: pd.DataFrame, **attributes: Any) -> str:
    columns = {name: table[name].to_numpy() for name in KINDS[kind].variables}
    if extras := [name for name in table if name.startswith(EXTRA)]:
        columns |= {f"extra{n}": table[name].fillna("").to_numpy() for n, name in enumerate(extras)}
        attributes["extras"] = [name.removeprefix(EXTRA) for name in extras]
    path = f"{kind}/{fingerprint(columns, attributes)}"
    if not store.is_whole(path):
        if kind == "recordings":
            firsts = table.loc[table["label"] != "", ["name", "label"]].drop_duplicates("label")
            examples = firsts.iloc[:: max(1, -(-len(firsts) // EXAMPLES))].to_numpy().tolist()
            attributes |= census(columns["label"], columns["role"]) | {"examples": dict(examples)}
        store.put(path, columns, **attributes)
    return path


def _frame(store: Store, path: str) -> pd.DataFrame:
    extras = store.attributes(path).get("extras", [])
    names = {f"extra{n}": EXTRA + name for n, name in enumerate(extras)}
    return pd.DataFrame(store.get(path, *KINDS["recordings"].variables, *names)).rename(
        columns=names
    )


def _merged(table: pd.DataFrame) -> pd.DataFrame:
    """Sources side by side. Labels join, but two probes that share a name stay two."""
    table = table.reset_index(drop=True)
    for column, rows in (("name", table["name"] != ""), ("group", table["role"] == "probe")):
        shared = rows & (table["url"].where(rows).groupby(table[column]).transform("nunique") > 1)
        shared &= table["source"].where(rows).groupby(table[column]).transform("nunique") > 1
        table.loc[shared, column] = table["source"] + ":" + table[column]
    return table
