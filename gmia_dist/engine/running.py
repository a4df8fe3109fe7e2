"""What the commands do: settle the settings, take the store, run stages in order, publish."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gmia_dist.cluster.memory import release_freed
from gmia_dist.engine.options import RunOptions
from gmia_dist.engine.steps import STAGES, STEPS, inputs_of, is_current, steps_to
from gmia_dist.errors import InputError, StoreError
from gmia_dist.locations import Listed, Location, locate
from gmia_dist.presets import DEFAULT_PRESETS, FORGETTABLE
from gmia_dist.settings import Settings, read_config
from gmia_dist.stages import review
from gmia_dist.stages.enroll import copy_signatures
from gmia_dist.stages.job import Job
from gmia_dist.stages.reading import keep_networks
from gmia_dist.store.layout import ADDED, COPY, Source, State
from gmia_dist.store.store import Store

logger = logging.getLogger("gmia_dist")


def from_source(source: Listed, location: Location, last: str, options: RunOptions) -> Job:
    """Scan a source, and run the stages after that up to `last`."""
    from gmia_dist.stages.scan import read_source, scan  # only scanning waits for pandas to load

    forget = options.get("forget") or ()
    forget = [forget] if isinstance(forget, str) else forget
    if unknown := set(forget) - set(FORGETTABLE):
        raise InputError(f"cannot forget {min(unknown)!r}. Choose from {', '.join(FORGETTABLE)}.")
    store, replace = Store(location), options.get("replace", False)
    seen = store.state_or_none()
    state, (preset, changed) = seen or State(), _changes(options)
    kept = Settings.from_dict(state.settings) if state.settings else None

    def settings_for(preset: str) -> Settings:
        stored = state.settings if kept and kept.preset == preset else state.shelved.get(preset)
        remembered = stored if stored and "settings" not in forget else {"preset": preset}
        return changed(Settings.from_dict(remembered))

    known = preset or (kept.preset if kept and not replace else None)
    medium = known and settings_for(known).front_end.medium  # and a mistyped setting fails now
    began, add = time.perf_counter(), options.get("add", False)
    scanned = read_source(store, state, source, medium, _asked(options), add, replace, forget)
    same_medium = kept is not None and kept.front_end.medium == scanned.corpus.medium
    added = ADDED in state.published and "added" not in forget
    if (scanned.others or added) and not same_medium:
        raise InputError(f"{store.url} holds another kind of recording. Use a new store.")
    usual = kept.preset if kept and same_medium else DEFAULT_PRESETS[scanned.corpus.medium]
    with Job(store, seen, settings_for(known or usual), options) as job:
        job.confirmed = replace
        job.state.removed = [] if "removed" in forget else job.state.removed
        job.state.unpublish(*[ADDED] * (not added))
        _shelve(job, kept)
        with _timed(job, "scan", began):
            scan(job, scanned)
        del scanned
        if "probes" in forget or not same_medium:
            _forget_search(job)
        advance(job, "scan", last, options)
        return job


def from_store(
    location: Location, stage: str, options: RunOptions, probes: Listed | None = None
) -> Job:
    """Run one stage, and before it any earlier one that is out of date."""
    with open_job(location, options) as job:
        if probes is not None:
            from gmia_dist.stages.scan import scan_probes

            scan_probes(job, probes, _asked(options))
        elif _asked(options).options():
            raise InputError(
                "--labels, --label-pattern and --exclude apply to --probes, which is not given"
            )
        elif stage == "score":
            _forget_search(job)
        advance(job, stage, stage, options)
        return job


def open_job(location: Location, options: RunOptions) -> Job:
    """A job on a scanned store, with its settings changed as the options ask."""
    store = Store(location)
    state = store.state()
    if state.settings is None:
        raise StoreError(f"{store.url} holds no recordings yet. Run `gmia-dist run` or `scan`.")
    (preset, changed), settings = _changes(options), Settings.from_dict(state.settings)
    if preset not in (None, settings.preset):
        raise InputError(f"{store.url} has the preset {settings.preset}. `run` can change it.")
    return Job(store, state, changed(settings), options)


def new_job(
    location: Location, options: RunOptions, usual: Callable[[], str], seen: State | None = None
) -> Job:
    """A job on a store that has no recordings yet. `usual` gives the preset if none is named."""
    store, (preset, changed) = Store(location), _changes(options)
    settings = changed(Settings.from_dict({"preset": preset or usual()}))
    return Job(store, seen, settings, options)


def advance(job: Job, first: str, last: str, options: RunOptions) -> None:
    """Bring the results up to `last` up to date, and publish them."""
    job.strict, steps = options.get("strict", False), steps_to(last)
    if last != "scan":
        keep_networks(job)
    for result, step in steps.items():
        with _timed(job, step.stage, time.perf_counter()):
            bring_up(job, result, asked=STAGES.index(step.stage) >= STAGES.index(first))
    before, after = (state.published.get("gallery") for state in (job.seen, job.state))
    if after and not before and job.store.is_whole(COPY):  # all that a repair left of the gallery
        before = COPY
    models = {job.store.attributes(path).get("model_id") for path in (before, after) if path}
    job.commit()
    if len(models) > 1:
        logger.warning(
            "the background model is new, so signatures that were exported earlier do not compare "
            "with these. With --keep-model, later runs keep it."
        )
    if "gallery" in steps:
        copy_signatures(job)
    # The objects of later stages are left alone: they may be the work of an interrupted run.
    job.store.sweep(job.state, [kind for step in steps.values() for kind in step.writes])


def bring_up(job: Job, result: str, asked: bool = False) -> None:
    """Make a result if it is out of date. If `asked` for, look outside the store too."""
    state, step = job.state, STEPS[result]
    if step.make is None or (result == "search" and "search_recordings" not in state.published):
        return
    indexing, stale = "extract" in step.sections, not is_current(state, result)
    if asked and not stale:
        attributes = job.store.attributes(state.published[result])
        borrows = result == "gallery" and job.settings.background.store
        edited = attributes.get("edited") and not job.settings.background.keep
        stale = bool(attributes.get("retries") or borrows or edited)
    if stale:
        state.published[result] = step.make(job)
        state.inputs[result] = inputs_of(state, result)
    if indexing and (stale or asked or job.strict):
        review.announce(job, result)


@contextmanager
def _timed(job: Job, stage: str, began: float) -> Iterator[None]:
    before = dict(job.state.published)
    yield
    if not job.runner.in_process:  # a large job, whose next stage may need the memory
        release_freed()
    if job.state.published != before:
        job.state.seconds[stage] = round(time.perf_counter() - began, 3)


def _forget_search(job: Job) -> None:
    if path := job.state.published.get("search_recordings"):
        source = job.store.array(f"{path}/source")[:1][0]
        logger.warning(
            "the scores of %s, from `score --probes`, give way to the store's own", source
        )
        job.state.unpublish("search", "search_recordings", "scores", "metrics")


def _shelve(job: Job, kept: Settings | None) -> None:
    """Keep the settings of the preset that the store leaves, for when it comes back."""
    job.state.shelved.pop(job.settings.preset, None)
    if kept and kept.preset != job.settings.preset and (changes := kept.changes()):
        job.state.shelved[kept.preset] = kept.to_dict()
        message = "%s starts from its own settings. These stay with %s, for when you go back: %s"
        logger.warning(message, job.settings.preset, kept.preset, " ".join(changes))


def _asked(options: RunOptions) -> Source:
    """How a source is to be read. It has no address yet."""
    exclude, trials, labels = options.get("exclude"), options.get("trials"), options.get("labels")
    return Source(
        "",
        options.get("label_pattern") or None,
        (exclude,) if exclude and isinstance(exclude, str) else tuple(exclude or ()),
        locate(trials) if trials else None,
        locate(labels) if labels else None,
    )


def _changes(options: RunOptions) -> tuple[str | None, Callable[[Settings], Settings]]:
    """The preset that is asked for, and what makes the changes that are asked for."""
    file = options.get("config")
    config = read_config(file) if file else {}
    in_file = config.pop("preset", None)
    preset, assigned = options.get("preset") or in_file, dict(options.get("settings") or {})
    if protocol := options.get("protocol"):
        assigned["validation.protocol"] = protocol
    if (keep := options.get("keep_model")) is not None:
        assigned["background.keep"] = keep
    if background := options.get("background"):
        assigned["background.store"] = background

    def changed(settings: Settings) -> Settings:
        for origin, values in (f"{file}: ", config), ("", assigned):
            try:
                settings = settings.changed(values)
            except InputError as error:
                raise InputError(f"{origin}{error}") from error
        # A later command may run in another folder.
        paths = {name: each.path for name, each in settings.front_end.networks().items()}
        paths["background.store"] = settings.background.store
        return settings.changed({name: locate(path) for name, path in paths.items() if path})

    return None if preset is None else str(preset).lower(), changed
