"""What a front end holds against recordings, once it knows their label or the background model."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gmia_dist.cluster.tasks import Task
from gmia_dist.scoring.method import Group, Model
from gmia_dist.stages.background import Learned
from gmia_dist.stages.groups import Groups, task_runs
from gmia_dist.stages.job import Job
from gmia_dist.store.index import Reasons, hashed
from gmia_dist.store.segments import Selection

GROUPS_IN_A_TASK = 4000


def doubts(job: Job, model: Learned, labels: Groups) -> Reasons:
    """The enrolment recordings in which it is not sure whom to enrol."""
    front_end, found = job.settings.front_end, defaultdict(list)
    # An entry of a trial list is the photo's main face, as a probe is.
    if front_end.several and labels.index.recordings.trials is None:
        selection = labels.select().capped(front_end.label_bytes)
        asked = _ask(job, front_end.doubts, model, selection)
        for label, reasons in zip(labels.labels, asked, strict=True):
            for recording, reason in reasons.items():
                found[reason].append(hashed(recording, label))
    return dict(found)


def without_refused(job: Job, model: Learned, probes: Groups) -> tuple[Groups, Reasons]:
    """The probes that can be scored, and the recordings of the others."""
    front_end, index = job.settings.front_end, probes.index
    if not front_end.several:
        return probes, {}
    causes = np.array(list(_ask(job, front_end.refusal, model, probes.select())), object)
    rows = {cause: probes[causes == cause].rows for cause in sorted(set(causes) - {""})}
    return probes[causes == ""], {cause: index.marks(rows[cause]).tolist() for cause in rows}


def _ask(
    job: Job, question: Callable[[Group, Model], Any], model: Learned, groups: Selection
) -> Iterator[Any]:
    runs = task_runs(groups, GROUPS_IN_A_TASK)
    tasks = [Task("review", _answers, question, model.task, groups[run]) for run in runs]
    return (answer for answers in job.runner.run("review", tasks) for answer in answers)


def _answers(question: Callable[[Group, Model], Any], model: Model, groups: Selection) -> list[Any]:
    return [question(group, model) for group in groups.groups()]
