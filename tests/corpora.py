"""Small corpora of vectors, whose signatures and scores can be worked out independently."""

import csv
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
from sklearn.linear_model import Ridge

import gmia_dist

WIDTH = 24
COMMAND = [sys.executable, "-m", "gmia_dist"]

COSINE = {"whiten": False}  # makes `vectors` plain GMIA of the rows, scored by cosine


def rows_of(label, number, rows=3, noise=1.0, width=WIDTH):
    """A recording: its label's own vector in each row, plus noise."""
    seed = zlib.crc32(label.encode())
    own = np.random.default_rng(seed).standard_normal(width)
    return (
        own + noise * np.random.default_rng([seed, number]).standard_normal((rows, width))
    ).astype("f4")


def save(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, rows)
    return path


def write_folder(folder, labels="abcdef", recordings=4, **options):
    for label in labels:
        for number in range(recordings):
            save(folder / label / f"{number}.npy", rows_of(label, number, **options))
    return folder


def write_manifest(path, rows, columns=("path", "label", "role")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *rows])
    return path


def write_protocol(folder, labels="abcdef", recordings=6, enrolled=4, **options):
    """A manifest in which each label's first recordings enrol, and the rest are probes."""
    rows = []
    for place, label in enumerate(labels):
        for number in range(recordings):
            save(folder / f"{place}" / f"{number}.npy", rows_of(label, number, **options))
            rows.append(
                (f"{place}/{number}.npy", label, "enroll" if number < enrolled else "probe")
            )
    return write_manifest(folder / "list.csv", rows)


def ridge_signature(rows, lam=None):
    """scikit-learn's answer. By default lambda is the mean squared row length, as ours is."""
    rows = np.asarray(rows, np.float64)
    lam = (rows**2).sum(axis=1).mean() if lam is None else lam
    vector = Ridge(alpha=lam, fit_intercept=False).fit(rows, np.ones(len(rows))).coef_
    return vector / np.linalg.norm(vector)


def scores_of(store):
    """The exported scores, as {(probe, label): (score, target)}."""
    path = Path(f"{store}.csv")
    gmia_dist.export(store, "scores", path)
    with path.open(newline="", encoding="utf-8") as file:
        rows = csv.DictReader(file)
        return {(r["probe"], r["label"]): (float(r["score"]), r["target"]) for r in rows}


def assert_same_results(store, other):
    ours, theirs = gmia_dist.open(store), gmia_dist.open(other)
    assert ours.spectra.equals(theirs.spectra)
    assert ours.skipped.equals(theirs.skipped)
    assert list(ours.label.values) == list(theirs.label.values)
    np.testing.assert_allclose(ours.signature, theirs.signature, atol=1e-5)
    scores, expected = scores_of(store), scores_of(other)
    assert scores.keys() == expected.keys()
    np.testing.assert_allclose(
        [scores[pair][0] for pair in expected], [s for s, _ in expected.values()], atol=1e-3
    )
    assert gmia_dist.info(store).eer == gmia_dist.info(other).eer
    assert gmia_dist.check(store).ok


def files_of(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def command(*arguments, **options):
    """Run gmia-dist as a process of its own."""
    arguments = [*COMMAND, *map(str, arguments)]
    return subprocess.run(arguments, capture_output=True, text=True, check=False, **options)
