"""The calibration of a background model, from people whom it has not met."""

import logging
from typing import Any

import numpy as np

from gmia_dist.cluster.tasks import Task
from gmia_dist.scoring import calibration, heldout
from gmia_dist.scoring.backend import SAMPLE_BYTES, Backend
from gmia_dist.scoring.calibration import MIN_PEOPLE
from gmia_dist.scoring.evidence import Expected
from gmia_dist.scoring.heldout import FOLDS, Trials
from gmia_dist.scoring.method import Model
from gmia_dist.stages import background
from gmia_dist.stages.background import Learned, Sample
from gmia_dist.stages.groups import Groups
from gmia_dist.stages.job import Job
from gmia_dist.store.gallery import StoredGallery
from gmia_dist.store.index import Index

logger = logging.getLogger("gmia_dist")

PEOPLE = 200  # that are tried, at most
FOLD_PASSES = 3  # over its sample: to learn, to enrol and to probe


def calibrate(
    job: Job,
    method: Backend,
    index: Index,
    labels: Groups,
    model: Learned,
    lent: StoredGallery | None,
    kept: StoredGallery | None = None,
) -> dict[str, Any]:
    """The gallery's `model_calibration`, and its `calibration`, which is fitted to the field."""
    rows = background.informing_rows(job, index)
    people = Groups.by(index, rows[index["label"][rows] != ""], "label")
    field = Groups.by(index, index.usable("calibration"), "label")
    rounds, fielded = [], []
    if lent and len(people) > 1:
        own = _sample(method, people)
        rounds = [Task("calibrate", _try_out, method, model.task, None, own)]
    elif not kept and len(people) >= MIN_PEOPLE:
        own = _sample(method, people)
        job.runner.expect(FOLDS * FOLD_PASSES * own.selection.sizes.sum())
        rounds = [Task("calibrate", _hold_out, method, own, fold) for fold in range(FOLDS)]
    if len(field):
        tried, met = _sample(method, field), np.isin(labels.names, field.names)
        enrolled = labels[np.argsort(~met, kind="stable")[: max(PEOPLE, met.sum())]]
        chosen = background.sample(enrolled, 2 * (method.sample_bytes or SAMPLE_BYTES))
        fielded = [Task("calibrate", _try_out, method, model.task, chosen, tried)]

    found = kept.model_calibration if kept else lent and lent.calibration
    trials = job.wait("enroll", *rounds, *fielded)
    if rounds:
        found = calibration.calibrate(trials[: len(rounds)], trials[0].expected, found)
    fitted = found
    if fielded:  # these are from the field, and show for themselves what it does to scores
        fitted = calibration.calibrate(trials[-1:], Expected(bend=trials[-1].expected.bend), found)
    return {"model_calibration": found, "calibration": fitted}


def warn_of_calibration(gallery: StoredGallery, lent: StoredGallery | None) -> None:
    if lent and lent.calibration and gallery.calibration is None:
        logger.warning(
            "by the borrowed calibration, these labels would pass for each other, so it is not "
            "used. Borrow from a store that was recorded in the same way, or enrol more labels."
        )


def _sample(method: Backend, people: Groups) -> Sample:
    chosen = people.shuffled()[np.arange(min(len(people), PEOPLE))]
    return background.sample(chosen, method.sample_bytes or SAMPLE_BYTES)


def _hold_out(method: Backend, people: Sample, fold: int) -> Trials:
    return heldout.hold_out(method, people.read(), fold)


def _try_out(method: Backend, model: Model, enrolled: Sample | None, tried: Sample) -> Trials:
    return heldout.try_out(method, model, tried.read(), enrolled.read() if enrolled else None)
