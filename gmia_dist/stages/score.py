"""Score: the named probes against the gallery, or else a cross-validation."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmia_dist.errors import InputError
from gmia_dist.stages.background import Learned, informing_rows
from gmia_dist.stages.doubts import without_refused
from gmia_dist.stages.enroll import enrolled_labels
from gmia_dist.stages.groups import Groups
from gmia_dist.stages.job import Job
from gmia_dist.stages.matching import Enrolled, Listed, match_all, match_listed, put_scores
from gmia_dist.stages.validation import cross_validate
from gmia_dist.store.gallery import StoredGallery
from gmia_dist.store.index import Hashes, Index
from gmia_dist.store.segments import places


def score(job: Job) -> str:
    probed = job.index("search" if "search" in job.state.published else "index")
    if not probed.attributes["roles"]["probe"]:
        return cross_validate(job, job.backend, probed, job.settings.validation.protocol)
    gallery = StoredGallery.published(job.store, job.state)
    model = Learned.stored(job.store, gallery.attributes["model"])
    if job.settings.background.store:
        refuse_seen(probed, model.seen)
    elif job.settings.background.keep:  # a probe that is still enrolled too only gets a warning
        informing = job.index()["digest"][informing_rows(job, job.index())]
        refuse_seen(probed, np.setdiff1d(model.seen, informing), "kept", "Use --new-model")
    labels, names = enrolled_labels(job.index()), job.store.get(gallery.path, "label")["label"]
    llr = job.backend.gives_llr and gallery.calibration is not None
    labels = labels[places(names, labels.names)]  # in the gallery's order
    return score_probes(job, Enrolled.stored(gallery), labels, probed, llr, model)


def refuse_seen(
    probed: Index, seen: Hashes, whose: str = "borrowed", advice: str = "Borrow another"
) -> None:
    """Refuse labelled probes that a borrowed or kept model was learned from."""
    rows = probed.usable("probe")
    rows = rows[(probed["label"][rows] != "") & np.isin(probed["digest"][rows], seen)]
    if len(rows):
        raise InputError(
            f"the {whose} background model was learned from {len(rows):,} of the probes, such as "
            f"{probed['name'][rows[0]]}, so the error rates would be too good. {advice}."
        )


def score_probes(
    job: Job,
    gallery: Enrolled,
    labels: Groups,
    probed: Index,
    llr: bool,
    model: Learned | None = None,
) -> str:
    """Score an index's probes against the gallery of these labels, and return the scores' path.

    Given the front end's `model`, the probes that it refuses are left out, and listed.
    """
    probes = Groups.by(probed, probed.usable("probe"), "group")
    probes = probes[np.argsort(np.minimum.reduceat(probes.rows, probes.bounds[:-1]))]  # as listed
    probes, refused = without_refused(job, model, probes) if model else (probes, {})
    about: dict[str, Any] = {"llr": llr, "refused": refused}
    known: NDArray[Any] = probes.labels[probes.labels != ""]
    if probed.recordings.trials is None:
        text = "every probe against every label"
        if len(known) and not set(known) & set(labels.labels):
            text += f"; no probe's label, such as {known[0]!r}, is enrolled"
        if (labels.names != labels.labels).any():
            probes = replace(probes, labelled=False)
            text = "every probe against every entry of the trial list, with no targets known"
        matched = match_all(job, gallery, probes)
        return put_scores(job, [matched], labels.names, protocol="probes", method=text, **about)

    trials = job.store.get(probed.recordings.trials, "group", "probe", "probe_id", "target")
    probe, label = places(trials["probe"], probes.names), places(trials["group"], labels.names)
    usable = (probe >= 0) & (label >= 0)
    met, probe = np.unique(probe[usable], return_inverse=True)
    probes = probes[met]
    pairs = Listed(probe, label[usable], trials["target"][usable], trials["probe_id"][usable])
    text = "the pairs of a trial list"
    if not usable.all():
        text += f", without {np.count_nonzero(~usable):,} whose recordings were skipped"
    if identical := _identical_pairs(probes, labels, pairs):
        text += f"; {identical:,} pair a recording with itself, which flatters the result"
    if shared := len(set(probed["label"][probed.usable("background")]) & set(known)):
        text += f"; unlisted recordings of {shared:,} probed labels are background"
    speakers = np.where(labels.labels == "", labels.names, labels.labels)
    about |= {"protocol": "trials", "method": text}
    matched = match_listed(job, gallery, probes, pairs)
    return put_scores(job, [matched], labels.names, speakers, pairs, **about)


def _identical_pairs(probes: Groups, labels: Groups, pairs: Listed) -> int:
    digests = labels.index["digest"]
    heard = [set(digests[members].tolist()) for members in labels.members]
    listed = zip(digests[probes.firsts][pairs.probe].tolist(), pairs.label.tolist(), strict=True)
    return sum(digest in heard[label] for digest, label in listed)
