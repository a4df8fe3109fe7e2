"""Passes over stored scores: in this process if they are few, and otherwise on the workers."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from gmia_dist.cluster.tasks import Runner, Task
from gmia_dist.evaluation.metrics import total
from gmia_dist.store.segments import batches

LOCAL_PAIRS = 1 << 20  # so few are counted sooner than a task is sent
PAIRS_IN_A_TASK = 8 << 20

Reader = Callable[[], Iterable[Any]]  # gives one block's trials, a bounded number at a time


def over(readers: Sequence[Reader], sizes: Sequence[int], runner: Runner | None) -> Any:
    """An `Apply` for blocks of so many pairs each."""
    if runner:
        runner.expect(8 * sum(sizes))

    def apply(function: Callable[[Any], Any]) -> Any:
        if runner is None or sum(sizes) <= LOCAL_PAIRS:
            return _count(function, readers)
        runs = batches(sizes, min(PAIRS_IN_A_TASK, sum(sizes) / 4), len(sizes))
        tasks = [Task("evaluate", _count, function, readers[run]) for run in runs]
        return total(runner.run("evaluate", tasks))

    return apply


def _count(function: Callable[[Any], Any], readers: Sequence[Reader]) -> Any:
    return total(function(trials) for read in readers for trials in read())
