"""Evaluate: scores become error rates, without ever being in memory together."""

from collections.abc import Callable
from typing import Any

from gmia_dist.cluster.tasks import Task
from gmia_dist.evaluation.metrics import Curves, Metrics, Trials, measure, total
from gmia_dist.stages.job import Job
from gmia_dist.store.scores import Block, ScoreTable
from gmia_dist.store.segments import batches
from gmia_dist.store.store import fingerprint

LOCAL_PAIRS = 1 << 20  # so few are counted sooner than a task is sent
PAIRS_IN_A_TASK = 8 << 20


def evaluate(job: Job) -> str:
    scores = job.state.published["scores"]
    path = f"metrics/{fingerprint(scores, job.settings.evaluate)}"
    if not job.store.is_whole(path):
        table = ScoreTable(job.store, scores)
        metrics, curves = measure_scores(job, table) or (None, None)
        confused = [
            (table.speakers[own], table.speakers[other], probes)
            for own, other, probes in (curves.confusions if curves else [])
        ]
        job.store.put(path, {}, metrics=metrics, curves=curves, confused=confused, needs=[scores])
    return path


def measure_scores(job: Job, table: ScoreTable) -> tuple[Metrics, Curves] | None:
    costs, llr = job.settings.evaluate, table.attributes["llr"]
    if not table.attributes["pairs"]:
        return None
    if table.listed:
        trials = table.listed_trials()
        return measure(lambda function: function(trials), costs, llr)
    blocks = table.blocks()
    sizes = [len(block.truth) * len(table.labels) for block in blocks]
    job.runner.expect(8 * sum(sizes))

    def apply(function: Callable[[Trials], Any]) -> Any:
        if sum(sizes) <= LOCAL_PAIRS:
            return _count(function, blocks)
        runs = batches(sizes, min(PAIRS_IN_A_TASK, sum(sizes) / 4), len(sizes))
        tasks = [Task("evaluate", _count, function, blocks[run]) for run in runs]
        return total(job.runner.run("evaluate", tasks))

    return measure(apply, costs, llr)


def _count(function: Callable[[Trials], Any], blocks: list[Block]) -> Any:
    return total(function(trials) for block in blocks for trials in block.trials())
