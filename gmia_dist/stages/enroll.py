"""Enroll: the background model, a signature for each label, and their calibration."""

import logging
from dataclasses import replace

import msgspec

from gmia_dist.errors import InputError
from gmia_dist.scoring.calibration import Calibration
from gmia_dist.stages import background, tasks
from gmia_dist.stages.groups import Groups
from gmia_dist.stages.job import Job
from gmia_dist.stages.matching import match_all, put_scores
from gmia_dist.stages.signing import sign
from gmia_dist.stages.validation import FOLD_BYTES, cross_validate
from gmia_dist.store.freshness import is_current
from gmia_dist.store.gallery import Gallery
from gmia_dist.store.layout import COPY
from gmia_dist.store.scores import ScoreTable
from gmia_dist.store.spectra import Index
from gmia_dist.store.store import fingerprint

logger = logging.getLogger("gmia_dist")

TEST_RECORDINGS = 200  # of ours, on which a borrowed calibration is tried
TEST_RATE, TOLERATED_RATE = 0.01, 0.1  # of false accepts: what is asked of it, and what it may give


def enroll(job: Job, recheck: bool = True) -> None:
    """Bring the gallery up to date. With `recheck`, look whether a borrowed model has changed."""
    borrowing = bool(job.settings.background.store)
    if is_current(job.state, "gallery") and not (borrowing and recheck):
        return
    index, method = Index(job.store, job.state.published["index"]), job.settings.enroll
    labels = enrolled_labels(index)
    lender = background.borrowed(job) if borrowing else None
    spare = lender.calibration if lender else None
    rows = background.informing_rows(job, index)
    if not (len(rows) or lender) and (method.sample_bytes or method.wants_mean):
        logger.warning(
            "the trial list leaves no recording to learn a background model from, so expect high "
            "error rates. Use --background STORE, or where the list enrols recordings that it "
            "never probes, --set background.listed=true."
        )
    settings = {name: job.settings.to_dict()[name] for name in ("preset", "extract", "enroll")}
    informing = Groups.by(index, rows, index["label"][rows])
    key = fingerprint(
        settings,
        lender.model_path if lender else None,
        spare,
        msgspec.structs.replace(job.settings.validation, protocol="folds"),
        [(each.names, each.key()) for each in (labels, informing)],
        [index[column][informing.rows] for column in ("name", "role", "session")],
    )
    path = f"galleries/{key}"
    if not job.store.has(path):
        model = background.learn(job, method, index, rows)
        drafts = sign(job, method, model, labels)
        heldout = cross_validate(job, method, index, "folds")
        if spare and (index.trials is not None or _holds(job, spare, drafts, labels)):
            drafts = replace(drafts, calibration=spare)
        attributes = {"settings": settings, "labels": len(labels), "heldout": heldout}
        attributes["width"] = index.attributes["width"]
        arguments = (drafts, labels.names, labels.select().segments, heldout, attributes)
        job.make("gallery", path, tasks.write_gallery, *arguments, after=[model, *drafts.templates])
        job.wait("enroll")
    if spare and job.store.attributes(path)["calibration"] is None:
        logger.warning(
            "by the borrowed calibration, these labels would pass for each other, so it is not "
            "used. Borrow from a store that was recorded in the same way, or enrol more labels."
        )
    elif spare and len(labels) == 1:
        logger.warning(
            "one label cannot test the borrowed calibration. Unless both stores were recorded in "
            "the same way, it may accept anybody. Enrol a second label, recorded like the first."
        )
    job.record("gallery", path)


def _holds(job: Job, borrowed: Calibration, drafts: Gallery, labels: Groups) -> bool:
    """Whether a borrowed threshold keeps our own labels apart.

    To a model from another kind of line or camera, all that share ours may look alike.
    """
    index = labels.index
    rows = labels.rows[:: -(-len(labels.rows) // TEST_RECORDINGS)]
    matched = match_all(job, drafts, len(labels), Groups.each(index, rows), FOLD_BYTES)
    table = ScoreTable(job.store, put_scores(job, [matched], labels.names))
    passed = impostors = 0
    for _, _, scores, targets in table.pairs():
        passed += int((scores[targets == 0] > borrowed.threshold(TEST_RATE)).sum())
        impostors += int((targets == 0).sum())
    return passed <= TOLERATED_RATE * impostors


def enrolled_labels(index: Index) -> Groups:
    rows = index.usable("enroll")
    if not len(rows):
        raise InputError("there is no usable recording with the role `enroll`, so no signature")
    return Groups.by(index, rows, index["group"][rows])


def copy_signatures(job: Job) -> None:
    """Make the `signatures` group equal to the published gallery, if it is not."""
    path = job.state.published["gallery"]
    if not (job.store.has(COPY) and job.store.attributes(COPY).get("gallery") == path):
        gallery = Gallery.published(job.store, path, job.settings.enroll)
        job.results("copy", [job.submit("copy", tasks.copy_gallery, job.store, path, gallery)])
