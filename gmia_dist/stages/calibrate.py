"""The calibration of a gallery: from its own held-out scores, or else a borrowed one."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from gmia_dist.cluster.tasks import Task
from gmia_dist.scoring import calibration
from gmia_dist.scoring.calibration import Calibration
from gmia_dist.stages.background import Learned
from gmia_dist.stages.groups import Groups
from gmia_dist.stages.job import Job
from gmia_dist.stages.matching import Enrolled, match_all, put_scores
from gmia_dist.stages.signatures import Part
from gmia_dist.stages.validation import FOLD_BYTES, cross_validate
from gmia_dist.store.gallery import StoredGallery
from gmia_dist.store.index import Index
from gmia_dist.store.scores import ScoreTable
from gmia_dist.store.store import Store

logger = logging.getLogger("gmia_dist")

TEST_RECORDINGS = 200  # of ours, on which a borrowed calibration is tried
TEST_RATE, TOLERATED_RATE = 0.01, 0.1  # of false accepts: what is asked of it, and what it may give


def calibrate(
    job: Job,
    index: Index,
    labels: Groups,
    model: Learned,
    parts: Sequence[Part],
    lent: StoredGallery | None,
) -> dict[str, Any]:
    """The gallery's attributes `calibration`, and the objects that it `needs` for that."""
    heldout = cross_validate(job, job.backend, index, "folds")
    [found] = job.runner.run("calibrate", [Task("calibrate", _fit, job.store, heldout)])
    if found is None and lent and lent.calibration:
        rows = labels.rows[:: -(-len(labels.rows) // TEST_RECORDINGS)]
        holds = index.recordings.trials is not None
        if not holds:  # to a model from another kind of line or camera, ours may all look alike
            enrolled = Enrolled.of(job.backend, model, parts)
            matched = match_all(job, enrolled, Groups.each(index, rows), FOLD_BYTES)
            _, impostors = _split(ScoreTable(job.store, put_scores(job, [matched], labels.names)))
            passed = impostors > lent.calibration.threshold(TEST_RATE)
            holds = passed.sum() <= TOLERATED_RATE * len(passed)
        found = lent.calibration if holds else None
    return {"calibration": found, "needs": [heldout]}


def warn_of_calibration(gallery: StoredGallery, lent: StoredGallery | None) -> None:
    if lent and lent.calibration and gallery.calibration is None:
        logger.warning(
            "by the borrowed calibration, these labels would pass for each other, so it is not "
            "used. Borrow from a store that was recorded in the same way, or enrol more labels."
        )
    elif lent and lent.calibration and gallery.attributes["labels"] == 1:
        logger.warning(
            "one label cannot test the borrowed calibration. Unless both stores were recorded in "
            "the same way, it may accept anybody. Enrol a second label, recorded like the first."
        )


def _fit(store: Store, heldout: str) -> Calibration | None:
    table = ScoreTable(store, heldout)
    return calibration.calibrate(*_split(table), len(table.labels)) if table.probes else None


def _split(table: ScoreTable) -> tuple[Any, Any]:
    """The scores of the target trials, and those of the impostors."""
    _, _, scores, targets = map(np.concatenate, zip(*table.pairs(), strict=True))
    return scores[targets == 1], scores[targets == 0]
