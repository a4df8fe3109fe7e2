"""Score: the named probes against the gallery, or else a cross-validation."""

from dataclasses import replace

import numpy as np

from gmia_dist.errors import InputError
from gmia_dist.stages import background
from gmia_dist.stages.enroll import enrolled_labels
from gmia_dist.stages.groups import Groups
from gmia_dist.stages.job import Job
from gmia_dist.stages.matching import Listed, match_all, match_listed, put_scores
from gmia_dist.stages.validation import cross_validate
from gmia_dist.store.freshness import is_current
from gmia_dist.store.gallery import Gallery
from gmia_dist.store.spectra import Index, places


def score(job: Job) -> None:
    if is_current(job.state, "scores"):
        return
    store, published = job.store, job.state.published
    index = Index(store, published["index"])
    probed = Index(store, published["search"]) if "search" in published else index
    protocol = job.settings.validation.protocol
    if names_probes(probed):
        gallery = Gallery.published(store, published["gallery"], job.settings.enroll)
        path = score_probes(job, gallery, enrolled_labels(index), probed)
    elif protocol == "folds":  # enrolment ran these to calibrate
        path = store.attributes(published["gallery"])["heldout"]
    else:
        path = cross_validate(job, job.settings.enroll, index, protocol)
    job.record("scores", path)


def names_probes(index: Index) -> bool:
    return bool((index["role"] == "probe").any())


def score_probes(job: Job, gallery: Gallery, labels: Groups, probed: Index) -> str:
    """Score an index's probes against the gallery of these labels, and return the scores' path."""
    rows = probed.usable("probe")
    probes = Groups.by(probed, rows, probed["group"][rows], sort=False)
    labelled = rows[probed["label"][rows] != ""]
    seen = background.seen_by_lender(job, gallery.method, probed, labelled, gallery.model_path)
    if len(seen):
        raise InputError(
            f"the borrowed background model was learned from {len(seen):,} of the probes, such as "
            f"{probed['name'][seen[0]]}, so the error rates would be too good. Borrow another."
        )
    if probed.trials is None:
        text = "every probe against every label"
        if len(labelled) and not set(probes.labels) & set(labels.labels):
            text += f"; no probe's label, such as {probed['label'][labelled[0]]!r}, is enrolled"
        if (labels.names != labels.labels).any():
            probes = replace(probes, labelled=False)
            text = "every probe against every entry of the trial list, with no targets known"
        matched = match_all(job, gallery, len(labels), probes)
        return put_scores(
            job, [matched], labels.names, protocol="probes", method=text, llr=gallery.gives_llr
        )

    trials = job.store.get(probed.trials)
    probe, label = places(trials["probe"], probes.names), places(trials["group"], labels.names)
    usable = (probe >= 0) & (label >= 0)
    met, probe = np.unique(probe[usable], return_inverse=True)
    probes = Groups(probed, probes.names[met], [probes.members[n] for n in met])
    pairs = Listed(probe, label[usable], trials["target"][usable])
    text = "the pairs of a trial list"
    if not usable.all():
        text += f", without {np.count_nonzero(~usable):,} whose recordings were skipped"
    if twins := _identical_pairs(probes, labels, pairs):
        text += f"; {twins:,} pair a recording with itself, which flatters the result"
    known = probed["label"][probed.usable("background")]
    if shared := len(set(known) & set(probes.labels) - {""}):
        text += f"; unlisted recordings of {shared:,} probed labels are background"
    speakers = np.where(labels.labels == "", labels.names, labels.labels)
    matched = match_listed(job, gallery, probes, pairs)
    return put_scores(
        job,
        [matched],
        labels.names,
        speakers,
        pairs,
        protocol="trials",
        method=text,
        llr=gallery.gives_llr,
    )


def _identical_pairs(probes: Groups, labels: Groups, pairs: Listed) -> int:
    digests = labels.index["digest"]
    heard = [set(digests[members]) for members in labels.members]
    probed = [digests[members[0]] for members in probes.members]
    listed = zip(pairs.probe.tolist(), pairs.label.tolist(), strict=True)
    return sum(probed[probe] in heard[label] for probe, label in listed)
