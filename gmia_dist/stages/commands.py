"""The stages, as Python functions that mirror the commands.

Each runs any earlier stage that is out of date, redoes only what has changed, publishes all of its
results or none, and returns the store's `Summary`. Options are named as on the command line.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, Unpack, cast

from gmia_dist.cluster import ClusterOptions, check_options, is_local
from gmia_dist.locations import Location

if TYPE_CHECKING:
    from gmia_dist.results.summary import Summary


class StageOptions(ClusterOptions, total=False):
    config: Location | None  # a TOML file of settings
    settings: Mapping[str, Any] | None  # as with --set, such as {"lam": "inf"}


class LabelOptions(StageOptions, total=False):
    label_pattern: str | None
    exclude: Sequence[str]


class ScanOptions(LabelOptions, total=False):
    preset: str | None
    trials: Location | None
    add: bool
    replace: bool


class RunOptions(ScanOptions, total=False):
    protocol: str | None
    background: Location | None
    strict: bool


def run(source: Location, store: Location, **options: Unpack[RunOptions]) -> Summary:
    """Scan, extract, enroll, score and evaluate."""
    pipeline = _pipeline(options, RunOptions)
    return cast("Summary", pipeline.from_source(source, store, "evaluate", dict(options)))


def scan(source: Location, store: Location, **options: Unpack[ScanOptions]) -> Summary:
    """List the recordings of a folder, a manifest or a Kaldi data directory."""
    pipeline = _pipeline(options, ScanOptions, cluster=False)
    return cast("Summary", pipeline.from_source(source, store, "scan", dict(options)))


def extract(store: Location, *, strict: bool = False, **options: Unpack[StageOptions]) -> Summary:
    """Turn recordings into segments. With `strict`, fail if any cannot be used."""
    return _stage("extract", store, options, StageOptions, strict=strict)


def enroll(
    store: Location, *, background: Location | None = None, **options: Unpack[StageOptions]
) -> Summary:
    """Make a signature for each label. `background` is a store whose model to use."""
    return _stage("enroll", store, options, StageOptions, background=background)


def score(
    store: Location,
    *,
    probes: Location | None = None,
    strict: bool = False,
    **options: Unpack[LabelOptions],
) -> Summary:
    """Score the source's probes, or in their place the recordings of `probes`."""
    return _stage("score", store, options, LabelOptions, probes=probes, strict=strict)


def evaluate(
    store: Location, *, protocol: str | None = None, **options: Unpack[StageOptions]
) -> Summary:
    """Measure the error rates of a store, or of any table with `score` and `target` columns."""
    from gmia_dist.results.score_file import evaluate_file, is_score_file

    if is_score_file(store):
        return evaluate_file(store, options.get("config"), options.get("settings"))
    return _stage("evaluate", store, options, StageOptions, protocol=protocol)


def _stage(name: str, store: Location, options: StageOptions, kind: type, **more: Any) -> Summary:
    pipeline = _pipeline(options, kind, cluster=name != "evaluate")
    return cast("Summary", pipeline.from_store(store, name, {**options, **more}))


def check_keywords(options: StageOptions, kind: type) -> None:
    """Refuse names that are not among those of `kind`, and a cluster that cannot be."""
    if unknown := options.keys() - kind.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    check_options(options)


def _pipeline(options: StageOptions, kind: type, cluster: bool = True) -> ModuleType:
    """Check the options, and import the pipeline while our workers import theirs."""
    check_keywords(options, kind)
    if cluster and is_local(options):
        from gmia_dist.cluster.local import warm_up

        warm_up()
    from gmia_dist.stages import pipeline

    return pipeline
