"""CPU time of reading corpora, score files and audio, each beside the bare library call.

Usage: python tests/benchmarks/reading.py [FOLDER]

The generated inputs (about 200 MB) are kept in FOLDER, if one is given, for the next run.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import soxr

from gmia_dist.corpus import read_corpus
from gmia_dist.corpus.scores import read_scores
from gmia_dist.media.audio import read_audio
from gmia_dist.media.view import View

LABELS, FILES_EACH = 10_000, 10
SIDE = 2_000  # probes, and labels, of the score file
RATE, WANTED_RATE = 16_000, 6_800


def generate(folder):
    names = [f"s{label}/{n}.wav" for label in range(LABELS) for n in range(FILES_EACH)]
    for name in names:
        (folder / "corpus" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "corpus" / name).touch()
    rows = "".join(f"corpus/{name},{name.split('/')[0]}\n" for name in names)
    (folder / "manifest.csv").write_text("path,label\n" + rows)
    rng = np.random.default_rng(0)
    with (folder / "scores.csv").open("w") as file:
        file.write("probe,label,score,target\n")
        for probe in range(SIDE):
            file.writelines(
                f"audio/{probe}.wav,s{label},{score:.7g},{int(label == probe)}\n"
                for label, score in enumerate(rng.normal(size=SIDE).tolist())
            )


def compare(what, ours, peer_name, peer, repeats=1):
    def seconds(work):
        start = time.process_time()
        for _ in range(repeats):
            work()
        return (time.process_time() - start) / repeats

    mine, theirs = np.min([(seconds(ours), seconds(peer)) for _ in range(2)], axis=0)
    print(f"{what:24} {mine * 1e3:9.2f} ms, {mine / theirs:5.2f}x the time of {peer_name}")


def stat_all(folder):
    for above, _, names in os.walk(folder):
        for name in names:
            os.stat(f"{above}/{name}")  # noqa: PTH116


def decode(path):
    with path.open("rb") as file:
        return list(read_audio(file, View(), WANTED_RATE))


def main(folder):
    corpus, scores = folder / "corpus", folder / "scores.csv"
    if not scores.exists():
        generate(folder)
    for what, source in ("100,000 files", corpus), ("100,000 rows", folder / "manifest.csv"):
        compare(what, lambda s=source: read_corpus(s), "walk and stat", lambda: stat_all(corpus))
    compare(
        "4 million scores", lambda: read_scores(scores), "read_csv", lambda: pd.read_csv(scores)
    )
    noise = np.random.default_rng(0).normal(scale=0.05, size=6 * RATE)
    for extension in "flac", "wav", "mp3":
        for length in 1, 6:
            path = folder / f"noise.{extension}"
            soundfile.write(path, noise[: length * RATE], RATE)
            compare(
                f"{length} s of {extension}",
                lambda p=path: decode(p),
                "soundfile.read and soxr",
                lambda p=path: soxr.resample(*soundfile.read(p, dtype="float32"), WANTED_RATE),
                repeats=100,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
