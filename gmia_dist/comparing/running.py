"""Compare: other methods, or other settings, through the store's own stages and protocol.

Nothing is published. The job's state is a scratch copy, and what the tasks write is deleted.
"""

import logging
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from gmia_dist.baselines.base import Baseline
from gmia_dist.baselines.catalogue import Entry, catalogue, load_libraries
from gmia_dist.cluster.tasks import Task
from gmia_dist.comparing.table import Comparison, Outcome
from gmia_dist.engine.options import StageOptions, checked
from gmia_dist.engine.running import bring_up, open_job
from gmia_dist.engine.steps import STEPS
from gmia_dist.errors import InputError
from gmia_dist.locations import Location
from gmia_dist.outputs.export import check_output
from gmia_dist.scoring.backend import Backend
from gmia_dist.scoring.calibration import Calibration
from gmia_dist.scoring.method import Method
from gmia_dist.stages import background
from gmia_dist.stages.calibrate import calibrate
from gmia_dist.stages.enroll import enrolled_labels
from gmia_dist.stages.evaluate import measure_scores
from gmia_dist.stages.job import Job
from gmia_dist.stages.matching import Enrolled
from gmia_dist.stages.reading import keep_networks
from gmia_dist.stages.score import refuse_seen, score_probes
from gmia_dist.stages.signatures import signatures
from gmia_dist.stages.validation import cross_validate
from gmia_dist.store.gallery import Scorer
from gmia_dist.store.index import Index
from gmia_dist.store.scores import ScoreTable

logger = logging.getLogger("gmia_dist")

Calibrations = dict[str, Calibration | None]  # by the gallery's key, for a sweep to use again


def compare(
    store: Location,
    *,
    methods: Sequence[str] | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    plot: Location | None = None,
    protocol: str | None = None,
    **options: Unpack[StageOptions],
) -> Comparison:
    """Measure GMIA and the baselines on a store's recordings. The store stays as it is.

    Parameters
    ----------
    methods : names, such as ["gmia", "lda"]
        By default, all that suit the store's kind of recording.
    sweep : one setting and its values, such as {"lam": [0, "relative:1", "inf"]}
        Measure GMIA at each value, in place of the methods.
    plot : a path that ends in .png, .svg or .pdf
        Where to draw the sweep.
    protocol, config, settings
        As for `evaluate`, but for this comparison alone.
    """
    given = checked(options, StageOptions) | {"protocol": protocol}
    if sweep is not None and methods:
        raise InputError("a sweep runs GMIA alone. Name either methods or a sweep.")
    if sweep is None and plot is not None:
        raise InputError("only a sweep is plotted. Name a setting and its values.")
    with open_job(store, given) as job:
        if plot is not None:
            from gmia_dist.outputs import plots

            check_output(job.store, job.state, plot)
            plots.check_picture(plot)
        found = Comparison(job.store.url, job.settings.preset)
        with _scratch(job):
            if sweep is None:
                _compare_methods(job, [methods] if isinstance(methods, str) else methods, found)
            else:
                _sweep(job, sweep, found)
    if not found.methods:
        name, why = next(iter(found.not_applicable.items()))
        raise InputError(f"{found.store}: nothing could be measured. {name}: {why}")
    if plot is not None:
        found.plot = plots.save(plots.sweep(found), plot)
    return found


def _compare_methods(job: Job, names: Sequence[str] | None, found: Comparison) -> None:
    index = _extracted(job)
    largest = int(enrolled_labels(index).select().segments.max())
    entries = catalogue(job.settings.front_end, index.attributes["width"], largest)
    chosen = dict.fromkeys(name.strip().lower() for name in names or entries)
    if unknown := [name for name in chosen if name not in entries]:
        raise InputError(f"no method {unknown[0]!r} for {found.preset}. Use {', '.join(entries)}.")
    _probed(job, index)
    if any(isinstance(entries[name].method, Baseline) for name in chosen):
        load_libraries() if job.runner.in_process else job.runner.client.run(load_libraries)
    for name in chosen:
        job.attempt = uuid.uuid4().hex  # so that each is timed from the start, the store's own too
        with _scratch(job):
            _enter(job, name, entries[name], found, {})


def _sweep(job: Job, sweep: Mapping[str, Sequence[Any]], found: Comparison) -> None:
    if len(sweep) != 1:
        raise InputError(f"a sweep changes one setting, not {len(sweep)}")
    ((key, values),) = sweep.items()
    if isinstance(values, str) or not np.iterable(values) or not len(values):
        raise InputError(f"a sweep over {key} needs a list of values")
    base, found.sweep = job.settings, key
    steps = {f"{key}={value}": base.changed({key: value}) for value in values}
    start, known = deepcopy(job.state), Calibrations()
    for name, settings in steps.items():
        job.state = deepcopy(start)
        job.state.settings = settings.to_dict()
        # A background model that is borrowed serves at any lambda.
        job.settings = settings.changed({"lam": base.front_end.lam})
        entry = Entry("", settings.front_end.backend())
        if settings.to_dict()["extract"] == base.to_dict()["extract"]:
            _enter(job, name, entry, found, known)
            start.published, start.inputs = job.state.published, job.state.inputs
        else:
            with _scratch(job):  # no other value can use these segments
                _enter(job, name, entry, found, known)


def _enter(job: Job, name: str, entry: Entry, found: Comparison, known: Calibrations) -> None:
    """Add a method's outcome to the comparison, or else why it has none."""
    if entry.method is None:
        found.not_applicable[name] = entry.objection
        return
    logger.info("measuring %s", name)
    try:
        found.methods[name] = _measure(job, entry.method, entry.description, known)
    except InputError as error:
        job.abandon()
        found.not_applicable[name] = str(error)


def _measure(job: Job, method: Method, description: str, known: Calibrations) -> Outcome:
    job.runner.threads  # noqa: B018  (a cluster's start is no method's time)
    began = time.perf_counter()
    index = _extracted(job)
    probed, labels = _probed(job, index), enrolled_labels(index)
    informing = background.informing_rows(job, index)
    if probed is None:
        path = cross_validate(job, method, index, job.settings.validation.protocol)
    else:
        model = background.learn(job, method, index, informing)
        if background.borrows(job, method):
            refuse_seen(probed, model.seen)
        gallery = Enrolled.of(method, model, signatures(job, method, model, labels))
        if isinstance(method, Backend) and method.gives_llr and gallery.key not in known:
            # As `enroll` does. It differs by a probe's channel and length, so it moves the EER.
            lent = background.borrowed(job) if background.borrows(job, method) else None
            known[gallery.key] = calibrate(job, method, index, labels, model, lent)["calibration"]
        calibration = known.get(gallery.key)
        gallery = gallery._replace(task=Task("gallery", _calibrated, gallery.task, calibration))
        path = score_probes(job, gallery, labels, probed, llr=calibration is not None)
    table = ScoreTable(job.store, path)
    protocol, text = table.attributes["protocol"], table.attributes["method"]
    measured = measure_scores(job, table)
    if measured is None:
        raise InputError(f"error rates need target and impostor trials; the protocol is {text}")
    seconds = round(time.perf_counter() - began, 3)

    sampled = []
    if 0 < method.sample_bytes < index.select(informing).sizes.sum():
        sampled.append(f"learned from a sample of {method.sample_bytes / 2**20:.3g} MiB")
    if 0 < method.label_bytes < labels.select().sizes.max():
        sampled.append(f"enrolled a sample of {method.label_bytes >> 20} MiB of larger labels")
    sources = {each.path: each for each in (index, probed) if each is not None}
    skipped = sum(len(each.skipped()) for each in sources.values())
    return Outcome(description, measured[0], seconds, protocol, text, skipped, sampled)


def _calibrated(scorer: Scorer, calibration: Calibration | None) -> Scorer:
    return replace(scorer, calibration=calibration)


def _extracted(job: Job) -> Index:
    """The index under the job's settings. Only what the store lacks is decoded."""
    keep_networks(job)
    bring_up(job, "index")
    return job.index()


def _probed(job: Job, index: Index) -> Index | None:
    """The labelled probes: those last given to `score`, or the source's. None to cross-validate."""
    candidates = [index]
    if "search_recordings" in job.state.published:
        bring_up(job, "search")
        candidates.insert(0, job.index("search"))
    for each in candidates:
        if each.recordings.trials is not None or (each["label"][each.usable("probe")] != "").any():
            return each
    if job.settings.validation.protocol == "none":
        raise InputError("there is no labelled probe, and no protocol. Give --protocol folds.")
    return None


@contextmanager
def _scratch(job: Job) -> Iterator[None]:
    """Delete the objects that appear meanwhile. Those of an interrupted `run` were there before."""

    def objects() -> set[str]:
        return {
            path for step in STEPS.values() for k in step.writes for path in job.store.objects(k)
        }

    before = objects()
    yield  # after a failure tasks may still be writing, so the next `run` deletes what is left
    for path in objects() - before:
        job.store.remove(path)
