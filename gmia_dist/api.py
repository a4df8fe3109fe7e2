"""The stages, as Python functions that mirror the commands.

Each runs any earlier stage that is out of date, redoes only what has changed, publishes all of its
results or none, and returns the store's `Summary`. Options are named as on the command line.
"""

import logging
from collections.abc import Sequence
from typing import Unpack

from gmia_dist.engine.options import LabelOptions, RunOptions, ScanOptions, StageOptions, checked
from gmia_dist.errors import InputError
from gmia_dist.locations import Listed, Location
from gmia_dist.outputs.score_file import evaluate_file, is_score_file
from gmia_dist.outputs.summary import Summary, summarise

logger = logging.getLogger("gmia_dist")


def run(source: Listed, store: Location, **options: Unpack[RunOptions]) -> Summary:
    """Scan, extract, enroll, score and evaluate."""
    return _stages(store, "evaluate", checked(options, RunOptions), source=source)


def scan(source: Listed, store: Location, **options: Unpack[ScanOptions]) -> Summary:
    """List the recordings of a folder, a manifest, a DataFrame or a file of vectors."""
    return _stages(store, "scan", checked(options, ScanOptions), source=source)


def extract(store: Location, *, strict: bool = False, **options: Unpack[StageOptions]) -> Summary:
    """Turn recordings into segments. With `strict`, fail if any cannot be used."""
    return _stages(store, "extract", checked(options, StageOptions) | {"strict": strict})


def enroll(
    store: Location,
    *,
    background: Location | None = None,
    keep_model: bool | None = None,
    **options: Unpack[StageOptions],
) -> Summary:
    """Make a signature for each label. `background` is a store whose model to use."""
    model = RunOptions(background=background, keep_model=keep_model)
    return _stages(store, "enroll", checked(options, StageOptions) | model)


def score(
    store: Location,
    *,
    probes: Listed | None = None,
    strict: bool = False,
    **options: Unpack[LabelOptions],
) -> Summary:
    """Score the source's probes, or in their place the recordings of `probes`."""
    return _stages(
        store, "score", checked(options, LabelOptions) | {"strict": strict}, probes=probes
    )


def evaluate(
    store: Location,
    *,
    protocol: str | None = None,
    trials: Location | None = None,
    by: str | Sequence[str] = (),
    **options: Unpack[StageOptions],
) -> Summary:
    """Measure the error rates of a store, or of any tool's score file.

    `trials` is the trial list of a score file that does not say which trials are targets.
    `by` names columns of the manifest or score file, for each of whose values rates are given.
    """
    by = [by] if isinstance(by, str) else list(by)
    given = checked(options, StageOptions) | {"protocol": protocol}
    if is_score_file(store):
        return evaluate_file(store, trials, options.get("config"), options.get("settings"), by)
    if trials:
        raise InputError("here --trials is for a score file. A store gets its list from `run`.")
    if not by:
        return _stages(store, "evaluate", given)
    from gmia_dist.outputs.by_column import check_columns, summarise_by

    check_columns(store, by)
    _stages(store, "evaluate", given)
    return summarise_by(store, by, options)


def _stages(
    store: Location,
    last: str,
    options: RunOptions,
    source: Listed | None = None,
    probes: Listed | None = None,
) -> Summary:
    from gmia_dist.engine.running import from_source, from_store  # a score file needs no Zarr

    if source is None:
        job = from_store(store, last, options, probes)
    else:
        job = from_source(source, store, last, options)
    summary = summarise(job.store, job.state)
    if options.get("protocol") and summary.protocol in ("probes", "trials"):
        logger.warning("these are the scores of named probes, to which --protocol does not apply")
    return summary
