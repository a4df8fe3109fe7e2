"""Evaluate: scores become error rates, without ever being in memory together."""

from gmia_dist.evaluation.metrics import Curves, Metrics, measure
from gmia_dist.stages.job import Job
from gmia_dist.stages.passes import over
from gmia_dist.store.scores import ScoreTable
from gmia_dist.store.store import fingerprint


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
    return measure(over([block.trials for block in blocks], sizes, job.runner), costs, llr)
