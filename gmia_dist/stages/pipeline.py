"""What the commands do: settle the settings, take the store, run stages in order, publish."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from gmia_dist.cluster import ClusterOptions
from gmia_dist.errors import InputError, StoreError
from gmia_dist.locations import Location
from gmia_dist.presets import DEFAULT_PRESETS
from gmia_dist.results.summary import Summary, summarise
from gmia_dist.settings import Settings, read_config
from gmia_dist.stages.enroll import copy_signatures, enroll
from gmia_dist.stages.evaluate import evaluate
from gmia_dist.stages.extract import extract, review
from gmia_dist.stages.job import WRITES, Job
from gmia_dist.stages.score import score
from gmia_dist.store.freshness import is_current
from gmia_dist.store.layout import State
from gmia_dist.store.store import Store

logger = logging.getLogger("gmia_dist")

STAGES = list(WRITES)
_SOURCE_OPTIONS = ("label_pattern", "exclude", "trials", "add", "replace")


def from_source(
    source: Location, location: Location, last: str, options: dict[str, Any]
) -> Summary:
    """Scan a source, and run the stages after that up to `last`."""
    from gmia_dist.stages.scan import read_source, scan  # only scanning waits for pandas to load

    store = Store(location)
    state = store.state_or_none()
    preset, changes = _changes(options)
    kept = Settings.from_dict(state.settings) if state and state.settings else None
    chosen = _starting_from(kept, preset) if preset or not options.get("replace") else None
    if chosen:
        _changed(chosen, changes)  # a mistyped setting should not wait for a long scan
    medium = chosen and chosen.extract.medium
    scanned = read_source(store, state, source, medium, **_reading(options))
    same_medium = kept is not None and kept.extract.medium == scanned.corpus.medium
    if scanned.others and not same_medium:
        raise InputError(f"{store.url} holds another kind of recording. Use a new store.")
    if chosen is None:
        default = Settings.from_dict({"preset": DEFAULT_PRESETS[scanned.corpus.medium]})
        chosen = kept if kept and same_medium else default
    with Job(store, state, _changed(chosen, changes), _cluster(options)) as job:
        with job.timed("scan"):
            scan(job, scanned)
        _forget_search(job.state)
        return _advance(job, "scan", last, options)


def from_store(location: Location, stage: str, options: dict[str, Any]) -> Summary:
    """Run one stage, and before it any earlier one that is out of date."""
    with open_job(location, options) as job:
        if options.get("probes") is not None:
            from gmia_dist.stages.scan import scan_probes

            scan_probes(job, options["probes"], **_reading(options))
        elif any(_reading(options).values()):
            raise InputError("--label-pattern and --exclude apply to --probes, which is not given")
        elif stage == "score":
            _forget_search(job.state)
        return _advance(job, stage, stage, options)


@contextmanager
def open_job(location: Location, options: dict[str, Any]) -> Iterator[Job]:
    """A job on a scanned store, with its settings changed as the options ask."""
    store = Store(location)
    state = store.state()
    if state.settings is None:
        raise StoreError(f"{store.url} holds no recordings yet. Run `gmia-dist run` or `scan`.")
    preset, changes = _changes(options)
    settings = Settings.from_dict(state.settings)
    if preset not in (None, settings.preset):
        raise InputError(f"{store.url} has the preset {settings.preset}. `run` can change it.")
    with Job(store, state, _changed(settings, changes), _cluster(options)) as job:
        yield job


def _advance(job: Job, first: str, last: str, options: dict[str, Any]) -> Summary:
    needed = STAGES[: STAGES.index(last) + 1]
    asked = needed[STAGES.index(first) :]
    strict = options.get("strict", False)
    if "extract" in needed:
        reviewed = "extract" in asked or strict or not is_current(job.state, "index")
        with job.timed("extract"):
            extract(job, retry="extract" in asked)
        if reviewed:
            review(job, "index", strict)
    if "enroll" in needed:
        with job.timed("enroll"):
            enroll(job, recheck="enroll" in asked)
    if "score" in needed:
        with job.timed("score"):
            if "search_recordings" in job.state.published:
                extract(job, "search", "search_recordings", retry="score" in asked)
                review(job, "search", strict)
            score(job)
    if "evaluate" in needed:
        with job.timed("evaluate"):
            evaluate(job)
    job.commit()
    if "enroll" in needed:
        copy_signatures(job)
    job.tidy(last)
    summary = summarise(job.store, job.state)
    if options.get("protocol") and summary.protocol in ("probes", "trials"):
        logger.warning("these are the scores of named probes, to which --protocol does not apply")
    return summary


def _forget_search(state: State) -> None:
    for name in ("search", "search_recordings"):
        state.published.pop(name, None)
        state.inputs.pop(name, None)


def _changes(options: dict[str, Any]) -> tuple[str | None, list[tuple[str, dict[str, Any]]]]:
    """The preset that is asked for, and changes to its settings with where each came from."""
    config = read_config(options["config"]) if options.get("config") else {}
    in_file = config.pop("preset", None)
    preset = options.get("preset") or in_file
    assigned = dict(options.get("settings") or {})
    if options.get("protocol"):
        assigned["validation.protocol"] = options["protocol"]
    if options.get("background"):
        assigned["background.store"] = options["background"]
    changes = [(f"{options.get('config')}: ", config), ("", assigned)]
    return None if preset is None else str(preset).lower(), changes


def _changed(settings: Settings, changes: list[tuple[str, dict[str, Any]]]) -> Settings:
    for origin, values in changes:
        try:
            settings = settings.changed(values)
        except InputError as error:
            raise InputError(f"{origin}{error}") from error
    if settings.background.store:  # a later command may run in another folder
        settings = settings.changed({"background.store": Store(settings.background.store).url})
    return settings


def _starting_from(kept: Settings | None, preset: str | None) -> Settings | None:
    if preset is None or (kept and kept.preset == preset):
        return kept
    return Settings.from_dict({"preset": preset})


def _reading(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in _SOURCE_OPTIONS if name in options}


def _cluster(options: dict[str, Any]) -> ClusterOptions:
    names = ClusterOptions.__annotations__
    return cast(ClusterOptions, {name: options[name] for name in names if name in options})
