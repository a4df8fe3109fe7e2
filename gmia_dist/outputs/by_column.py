"""A store's summary, with the error rates for each value of some columns."""

from collections.abc import Sequence

from gmia_dist.cluster import ClusterOptions
from gmia_dist.cluster.tasks import Runner
from gmia_dist.errors import InputError
from gmia_dist.locations import Location
from gmia_dist.outputs.summary import Summary, summarise
from gmia_dist.stages.breakdown import Breakdown, known_columns
from gmia_dist.store.layout import State
from gmia_dist.store.store import Store


def check_columns(location: Location, by: Sequence[str]) -> None:
    """Refuse an unknown column, before any work is done."""
    known_columns(store := Store(location), store.state(), by)


def summarise_by(location: Location, by: Sequence[str], cluster: ClusterOptions) -> Summary:
    store = Store(location)

    def read(state: State) -> Summary:
        summary = summarise(store, state)
        if summary.metrics is None or summary.metrics.threshold is None:
            raise InputError(
                "--by needs error rates, and those need probes with labels, some of them enrolled. "
                f"The test here: {summary.protocol_description}."
            )
        with Runner(cluster) as runner:
            breakdown = Breakdown(store, state, summary.metrics.threshold, runner)
            for name, column in known_columns(store, state, by).items():
                summary.by[name] = breakdown.by(column)
        return summary

    return store.snapshot(read)
