"""Enroll: the background model, a signature for each label, and their calibration."""

import logging
from dataclasses import replace

import msgspec

from gmia_dist.errors import InputError
from gmia_dist.stages import background, tasks
from gmia_dist.stages.groups import Groups
from gmia_dist.stages.job import Job
from gmia_dist.stages.signing import sign
from gmia_dist.stages.validation import cross_validate
from gmia_dist.store.freshness import is_current
from gmia_dist.store.gallery import Gallery
from gmia_dist.store.layout import COPY
from gmia_dist.store.spectra import Index
from gmia_dist.store.store import fingerprint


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
        logging.getLogger("gmia_dist").warning(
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
        drafts = replace(sign(job, method, model, labels), calibration=spare)
        heldout = cross_validate(job, method, index, "folds")
        attributes = {"settings": settings, "labels": len(labels), "heldout": heldout}
        attributes["width"] = index.attributes["width"]
        arguments = (drafts, labels.names, labels.select().segments, heldout, attributes)
        job.make("gallery", path, tasks.write_gallery, *arguments, after=[model, *drafts.templates])
        job.wait("enroll")
    job.record("gallery", path)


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
