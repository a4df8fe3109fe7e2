"""What workers do from enrolment on. Each reads the store and writes one object to it."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmia_dist.errors import InputError
from gmia_dist.frontends.base import Background, Floats, Method, Signatures
from gmia_dist.scoring.calibration import Calibration, calibrate
from gmia_dist.scoring.metrics import Trials, total
from gmia_dist.solvers import Solution
from gmia_dist.store.gallery import Gallery, read_model
from gmia_dist.store.layout import COPY, LOCKS, SEEN
from gmia_dist.store.scores import Block, ScoreTable, over_blocks
from gmia_dist.store.spectra import Rows, Selection
from gmia_dist.store.store import Store

Sums = tuple[NDArray[np.float64], int]  # of some segments, and their number


def make(_: object, write: Callable[..., None], store: Store, path: str, *args: object) -> None:
    """Write an object. The first argument only makes Dask wait for the objects that it needs."""
    if not store.has(path):  # Dask runs a finished task again when its worker is lost
        write(store, path, *args)


def try_store(store: Store, lock: str) -> None:
    if store.read_file(lock) is None:
        raise FileNotFoundError("it does not see the store that the client sees")
    store.write_file(trial := f"{LOCKS}/{uuid.uuid4().hex}.trial", b"")
    store.fs.rm_file(f"{store.url}/{trial}")


def add_segments(selection: Selection) -> Sums:
    recordings, sums = selection.recordings(), np.zeros(selection.width)
    for segments in recordings:
        sums += segments.sum(axis=0, dtype=np.float64)
    return sums, sum(map(len, recordings))


def learn(
    store: Store, path: str, method: Method, sample: Selection, sums: list[Sums], seen: NDArray[Any]
) -> None:
    recordings, mean = sample.recordings(), np.zeros(sample.width)
    if sums:
        mean = sum((part for part, _ in sums), mean) / sum(count for _, count in sums)
    labels = np.repeat(np.arange(len(sample)), np.diff(sample.bounds))
    model = method.learn(Background(mean.astype(np.float32), recordings, labels))
    store.put(path, {**model, SEEN: seen})


def copy_model(store: Store, path: str, other: Store) -> None:
    store.put(path, other.get(path))


def sign(store: Store, path: str, method: Method, model: str, labels: Selection) -> None:
    signatures = method.signatures(labels.groups(), read_model(store, model))
    _write_draft(store, path, method, model, signatures)


def problems(store: Store, method: Method, model: str, pieces: Selection) -> list[Floats]:
    """Part of the rows of a large label's problems."""
    return method.problems(pieces.recordings(), read_model(store, model))


def shapes(arrays: list[Floats]) -> list[tuple[int, ...]]:
    return [array.shape for array in arrays]


@dataclass(frozen=True)
class Solved:
    solutions: list[Solution]


def sign_solved(store: Store, path: str, method: Method, model: str, label: Solved) -> None:
    signatures = method.assemble([label.solutions], read_model(store, model))
    _write_draft(store, path, method, model, signatures)


def _write_draft(store: Store, path: str, method: Method, model: str, signed: Signatures) -> None:
    norms = method.norms(signed.signature, read_model(store, model))
    features, lam = signed.signature.shape[1], [str(value) for value in signed.lam.tolist()]
    store.put_array(path, np.hstack([signed.signature, norms]), features=features, lam=lam)


def write_gallery(
    store: Store,
    path: str,
    drafts: Gallery,
    labels: NDArray[Any],
    segments: Rows,
    heldout: str,
    attributes: dict[str, Any],
) -> None:
    """Join the drafts, and calibrate them by the held-out scores, or else as `drafts` has it."""
    template = store.writer(f"{path}/template")
    for signatures, norms in drafts.tiles():
        empty = labels[template.rows + np.flatnonzero(~signatures.any(axis=1))]
        if len(empty):
            raise InputError(
                f"label {empty[0]!r} has no signature: its segments add up to zero, or to no more "
                "than all labels have in common. Give vectors as they were before their mean was "
                "subtracted, enrol more recordings, or leave it out with --exclude."
            )
        template.append(np.hstack([signatures, norms]))
    template.close({"features": signatures.shape[1]})
    lam = [float(value) for draft in drafts.templates for value in store.attributes(draft)["lam"]]
    store.put(
        path,
        {"label": labels, "lam": lam, "segments": segments},
        model=drafts.model_path,
        calibration=_calibration(ScoreTable(store, heldout)) or drafts.calibration,
        needs=[drafts.model_path, heldout],
        **attributes,
    )


def _calibration(heldout: ScoreTable) -> Calibration | None:
    trials = list(over_blocks(lambda trials: trials, heldout.blocks()))
    if not trials:
        return None
    scores = np.concatenate([block.scores for block in trials])
    targets = np.concatenate([block.targets for block in trials])
    return calibrate(scores[targets], scores[~targets], len(heldout.labels))


def copy_gallery(store: Store, path: str, gallery: Gallery) -> None:
    """Write the group that xarray opens. Its metadata comes last, and names the original."""
    store.remove(COPY)
    signature = store.writer(f"{COPY}/signature")
    for signatures, _ in gallery.tiles():
        signature.append(signatures)
    signature.close()
    store.put(COPY, store.get(path, "label", "lam", "segments"), gallery=path)


def score_all(store: Store, path: str, gallery: Gallery, probes: Selection) -> None:
    store.put_array(path, gallery.reported(gallery.raw_scores(_templates(gallery, probes))))


def score_listed(
    store: Store, path: str, gallery: Gallery, probes: Selection, probe: Rows, label: Rows
) -> None:
    needed, column = np.unique(label, return_inverse=True)
    scores = gallery.raw_scores(_templates(gallery, probes), needed)
    store.put_array(path, gallery.reported(scores[probe, column][None]))


def score_left_out(
    store: Store, path: str, gallery: Gallery, reduced: Gallery, probes: Selection, own: Rows
) -> None:
    """Score against `gallery`, but against `reduced` for each probe's `own` label."""
    templates, each = _templates(gallery, probes), np.arange(len(own))
    scores = gallery.raw_scores(templates)
    scores[each, own] = reduced.raw_scores(templates, own)[each, each]
    store.put_array(path, scores)


def _templates(gallery: Gallery, probes: Selection) -> Floats:
    return gallery.method.probes(probes.groups(), gallery.model)


def count(function: Callable[[Trials], Any], blocks: list[Block]) -> Any:
    return total(over_blocks(function, blocks))
