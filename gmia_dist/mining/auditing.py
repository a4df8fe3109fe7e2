"""Audit: what is wrong with this corpus? It reports, and changes nothing."""

import logging
from pathlib import Path
from typing import Unpack

import numpy as np

from gmia_dist.engine.options import StageOptions, checked
from gmia_dist.engine.running import bring_up, open_job
from gmia_dist.errors import InputError, import_extra
from gmia_dist.locations import Location
from gmia_dist.media.view import COLUMNS
from gmia_dist.mining import duplicates
from gmia_dist.mining.faults import Audit, Evidence, Findings
from gmia_dist.mining.labels import judge
from gmia_dist.mining.neighbours import Links, means_of, nearest
from gmia_dist.mining.people import Likeness, centre_of, recentre
from gmia_dist.mining.points import Points, keep_only, make_points, read_points
from gmia_dist.outputs.export import check_output
from gmia_dist.solvers.blocks import cut
from gmia_dist.stages.background import informing_rows
from gmia_dist.stages.job import Job
from gmia_dist.stages.reading import keep_networks
from gmia_dist.store.index import Index, coded, hashes
from gmia_dist.store.layout import ROLES
from gmia_dist.store.segments import Rows
from gmia_dist.store.store import Store, Table, fingerprint

logger = logging.getLogger("gmia_dist")

NEIGHBOURS = 2  # of each recording, whose files are compared with its own
PAIRS_IN_A_TASK = 500
PAIR_BYTES = 64 << 10  # of work that a comparison counts as
SAME_VECTOR = 0.01  # of one person's usual distance: vectors that are closer are duplicates


def audit(
    store: Location,
    *,
    corrected: Location | None = None,
    report: Location | None = None,
    media: bool = False,
    **options: Unpack[StageOptions],
) -> Audit:
    """Find wrong labels, people under two labels, labels of two people, and duplicates.

    Parameters
    ----------
    corrected : path
        Where to write a manifest with the findings acted on.
    report : path
        Where to write them as an HTML page.
    media : bool
        Put faces and short clips on that page. They are people's data.
    """
    if media and report is None:
        raise InputError("--media puts faces and clips on the page of --report, which is not given")
    if report is not None:
        import_extra("jinja2", "plot")
        if corrected is not None and Path(corrected).resolve() == Path(report).resolve():
            raise InputError(f"{report} cannot be both the manifest and the report")
    with open_job(store, checked(options, StageOptions)) as job:
        job.store.result(job.state, "recordings" if job.state.sources else "index", "run")
        for output in filter(None, (corrected, report)):
            check_output(job.store, job.state, output)
        keep_networks(job)
        bring_up(job, "index")
        findings = Findings(job.index(), _evidence(job, job.index()))
        found = findings.audit()
        if corrected is not None:
            found.corrected = findings.write_corrected(corrected)
        if report is not None:
            from gmia_dist.mining.page import write_page

            found.report = write_page(report, findings, job.settings.front_end.medium, media)
        return found


def _evidence(job: Job, index: Index) -> Evidence:
    rows = index.usable(*ROLES)
    listed = hashes(index["name"][rows], index["label"][rows], index["id"][rows].tolist())
    rows = rows[np.sort(np.unique(listed, return_index=True)[1])]  # a trial list repeats files
    names, labels = coded(index["label"][rows])
    labels -= names[0] == ""
    points = make_points(job, index, rows, informing_rows(job, index))
    path = f"findings/{fingerprint(points, labels, index['id'][rows])}"
    job.make("audit", path, _weigh, points, labels, index["id"][rows])
    job.wait("audit")
    judged = job.store.get(path)
    originals = _originals(index, rows, judged["box"])
    pairs, margins, kept = judged["pairs"], judged["margin"], list[str]()
    if job.settings.front_end.medium != "vectors" and len(pairs):
        compared, kept = _compare(job, path, originals, pairs)
        if unread := np.isnan(compared).sum():
            logger.warning(
                "%s pairs of similar recordings could not be compared, since their files cannot "
                "be read. Among those, only near-exact duplicates are found.",
                f"{unread:,}",
            )
        margins = np.where(np.isnan(compared), margins, compared)
    keep_only(job, [*points, path, *kept])
    copies = [Links.of(pairs, margins).where(margins > 0)]
    for column in "id", "digest":
        _, firsts, which, _ = np.unique_all(index[column][rows])
        same = Links(firsts[which], np.arange(len(rows)), np.ones(len(rows), np.float32))
        copies.append(same.where(same.first != same.second))
    return Evidence(rows, originals, judged, Links.joined(copies))


def _weigh(store: Store, path: str, paths: list[str], labels: Rows, ids: np.ndarray) -> None:
    """Judge the labels (-1 where there is none), and name the pairs that may be duplicates."""
    found, known = read_points(store, paths), labels >= 0
    mains, every = found.mains, np.arange(len(labels))
    people = np.unique_inverse(np.where(known, labels, len(labels) + every)).inverse_indices
    recentre(found.point, centre_of(found.point[mains], people))
    likeness = Likeness.of(found.point[mains], people)
    shown = _own_faces(found, people, likeness)
    arrays: Table = {"box": found.box[mains], "shown": found.box[shown]}
    if known.any():
        judged = judge(found.point[shown[known]], labels[known], likeness)._asdict()
        twins = judged.pop("twins")
        arrays |= judged | {"twins": twins.pairs, "twins_doubt": twins.value}

    near = nearest(found.point[mains], ids).best(NEIGHBOURS)
    near = near.where(near.value > likeness.threshold(1))
    near = Links.of(near.pairs, near.value).best(len(labels))
    near = near.where(np.argsort(people[near.first], stable=True))  # so that files are read once
    margin = near.value - 1 + SAME_VECTOR * (1 - likeness.same)
    store.put(path, arrays | {"pairs": near.pairs, "margin": margin})


def _own_faces(found: Points, people: Rows, likeness: Likeness) -> Rows:
    """Each recording's point: of a photo, the main face unless another is plainly its label's."""
    mains, sizes = found.mains, np.bincount(people)
    if len(mains) == len(found.point):
        return mains
    person = people[found.recording]
    others = means_of(found.point[mains], people)[person] * sizes[person, None]
    others -= found.point[mains[found.recording]]
    cosines = np.vecdot(found.point, others) / np.maximum(sizes[person] - 1, 1)
    cosines[mains] = np.maximum(cosines[mains], likeness.threshold(1))
    return Links(found.recording, np.arange(len(cosines)), cosines).best().second


def _originals(index: Index, rows: Rows, boxes: np.ndarray) -> duplicates.Originals:
    return duplicates.Originals(index["url"][rows], {n: index[n][rows] for n in COLUMNS}, boxes)


def _compare(
    job: Job, key: str, originals: duplicates.Originals, pairs: Rows
) -> tuple[np.ndarray, list[str]]:
    """What `duplicates.compare` says of the pairs, and the objects whose answers are complete."""
    job.runner.expect(len(pairs) * PAIR_BYTES)
    paths = []
    for run in cut(len(pairs), PAIRS_IN_A_TASK):
        used, own = np.unique_inverse(pairs[run])
        paths.append(f"{key}-{run.start}")
        job.make(
            "compare", paths[-1], _put_margins, job.settings.front_end.medium, originals[used], own
        )
    job.wait("compare")
    margins = [job.store.get(path)["margin"] for path in paths]
    complete = [path for path, own in zip(paths, margins, strict=True) if not np.isnan(own).any()]
    return np.concatenate(margins), complete


def _put_margins(
    store: Store, path: str, medium: str, originals: duplicates.Originals, pairs: Rows
) -> None:
    store.put(path, {"margin": duplicates.compare(medium, originals, pairs)})
