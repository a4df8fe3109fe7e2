"""Enroll: the background model, a signature for each label, and their calibration."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmia_dist.cluster.tasks import Task
from gmia_dist.errors import InputError
from gmia_dist.scoring.method import Model, Templates
from gmia_dist.stages import background
from gmia_dist.stages.background import Learned
from gmia_dist.stages.calibrate import calibrate, warn_of_calibration
from gmia_dist.stages.doubts import doubts
from gmia_dist.stages.groups import Groups, key_of
from gmia_dist.stages.job import Job
from gmia_dist.stages.signatures import Part, signatures
from gmia_dist.store.copy import discard_drafts, is_copy_of, write_copy
from gmia_dist.store.gallery import StoredGallery, versions
from gmia_dist.store.index import Hashes, Index
from gmia_dist.store.layout import SEEN
from gmia_dist.store.store import Store

logger = logging.getLogger("gmia_dist")


def enroll(job: Job) -> str:
    """Make the gallery."""
    index, backend = job.index(), job.backend
    labels, rows = enrolled_labels(index), background.informing_rows(job, index)
    kept = background.kept(job)
    lent = background.borrowed(job) if background.borrows(job, backend) and not kept else None
    if not (len(rows) or lent or kept) and (backend.sample_bytes or backend.wants_mean):
        logger.warning(
            "the trial list leaves no recording to learn a background model from, so expect high "
            "error rates. Use --background STORE, or where the list enrols recordings that it "
            "never probes, --set background.listed=true."
        )
    informing = Groups.by(index, np.union1d(rows, index.usable("calibration")), "label")
    path = "galleries/" + job.key(
        backend,
        lent and (lent.attributes["model"], lent.calibration),
        kept and (kept.attributes["model"], kept.model_calibration),
        [(each.names, key_of(each.with_copies().select())) for each in (labels, informing)],
        index["role"][informing.rows],
    )
    if not job.store.is_whole(path):
        if kept:
            model = Learned.stored(job.store, kept.attributes["model"])
        else:
            model = _stored(job, background.learn(job, backend, index, rows))
        parts = signatures(job, backend, model, labels)
        keep_templates(job, parts)
        # This waits for the tasks above too.
        calibrations = calibrate(job, backend, index, labels, model, lent, kept)
        about = kept.attributes if kept else _about_model(job, model, lent, len(informing))
        attributes = about | calibrations
        attributes["eyes"] = bool(np.isfinite(index["left_eye_x"][labels.rows]).mean() > 0.5)
        attributes["edited"] = False
        attributes["doubts"] = doubts(job, Learned.stored(job.store, attributes["model"]), labels)
        columns = columns_of(job, labels, parts)
        put_gallery(job.store, path, columns, templates_of(parts), attributes)
    warn_of_calibration(StoredGallery.at(job.store, path), lent)
    return path


def _about_model(
    job: Job, model: Learned, lent: StoredGallery | None, labels: int
) -> dict[str, Any]:
    settings = {name: job.settings.to_dict()[name] for name in ("preset", "extract", "enroll")}
    path, networks = f"models/{model.key}", job.settings.front_end.networks()
    learned = job.store.attributes(path)["arrays"] != [SEEN]  # or else only the settings matter
    own = {"model_id": model.key if learned else job.key(job.backend), "model_labels": labels}
    return {name: lent.attributes[name] if lent else own[name] for name in own} | {
        "model": path,
        "settings": settings,
        "version": versions(settings),
        "networks": {name: job.state.published[name] for name in networks},
        "width": job.index().attributes["width"],
    }


def enrolled_labels(index: Index) -> Groups:
    rows = index.usable("enroll")
    if not len(rows):
        raise InputError("there is no usable recording with the role `enroll`, so no signature")
    return Groups.by(index, rows, "group")


def keep_templates(job: Job, parts: Sequence[Part]) -> None:
    for part in parts:
        job.make("keep", f"templates/{part.key}", _put_templates, part.names, part.task)


def templates_of(parts: Sequence[Part]) -> list[tuple[str, int]]:
    return [(f"templates/{part.key}", len(part.names)) for part in parts]


def columns_of(job: Job, labels: Groups, parts: Sequence[Part]) -> dict[str, Any]:
    def lam(path: str) -> NDArray[np.float64]:
        return np.array(job.store.attributes(path)["lam"], float)

    lams = np.concatenate(job.store.each(lam, [path for path, _ in templates_of(parts)]))
    return {"label": labels.names, "lam": lams, "segments": labels.select().segments}


def put_gallery(
    store: Store,
    path: str,
    columns: dict[str, Any],
    templates: list[tuple[str, int]],
    attributes: dict[str, Any],
) -> None:
    needs = [attributes["model"], *attributes["networks"].values(), *dict(templates)]
    features = store.attributes(templates[0][0])["features"]
    own = {"templates": templates, "features": features, "labels": len(columns["label"])}
    store.put(path, columns, **attributes | own | {"needs": needs})


def copy_signatures(job: Job) -> None:
    """Make the `signatures` group equal to the published gallery, if it is not."""
    gallery = StoredGallery.published(job.store, job.state)
    if is_copy_of(job.store, gallery.path):
        discard_drafts(job.store)
    else:
        job.runner.run("copy", [Task("copy", write_copy, gallery)])


def _stored(job: Job, model: Learned) -> Learned:
    """The model, read from the store if it is there, and otherwise written to it once learned."""
    if job.store.is_whole(path := f"models/{model.key}"):
        return Learned.stored(job.store, path)
    job.make("keep", path, _put_model, model.seen, model.task)
    return model


def _put_model(store: Store, path: str, seen: Hashes, model: Model) -> None:
    store.put(path, {**model, SEEN: seen})


def _put_templates(store: Store, path: str, names: NDArray[Any], templates: Templates) -> None:
    if len(empty := names[~templates.signature.any(axis=1)]):
        raise InputError(
            f"label {empty[0]!r} has no signature: its segments add up to zero, or to no more "
            "than all labels have in common. Give vectors as they were before their mean was "
            "subtracted, enrol more recordings, or leave it out with --exclude."
        )
    features, lam = templates.signature.shape[1], list(map(str, templates.lam.tolist()))
    store.put_array(path, np.hstack(templates[:2]), features=features, lam=lam)
