"""Large inputs for the benchmarks, made once in a folder and kept there.

Audio is cut afresh from the audiobooks under GMIA_TEST_DATA, so no two files are the same. Its
labels serve for timing only.
"""

import multiprocessing
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import soundfile

RATE = 16_000

# name: (labels, files of each, seconds in a file, format)
AUDIO = {
    "flac": (120, 70, 5, "flac"),  # 11.7 hours
    "wav": (120, 70, 5, "wav"),
    "mp3": (120, 70, 5, "mp3"),
    "short": (10_000, 10, 1, "flac"),
    "long": (5, 1, 7200, "flac"),
    "people": (1000, 10, 5, "flac"),
    "twenty": (4, 5, 5, "flac"),
}


def real(name):
    return Path(os.environ["GMIA_TEST_DATA"], name)


@cache
def speech():
    files = sorted(real("audiobooks").rglob("*.flac"))
    return np.concatenate([soundfile.read(file, dtype="int16")[0] for file in files])


def once(path, make):
    """`path`, which `make` fills unless an earlier run did."""
    if not path.exists():
        draft = path.with_name(f"draft-{path.name}")
        shutil.rmtree(draft, ignore_errors=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        # In a child, because the peak memory of every command we time starts from ours.
        child = multiprocessing.get_context("fork").Process(target=make, args=[draft])
        child.start()
        child.join()
        if child.exitcode:
            raise SystemExit(f"could not make {path}")
        draft.rename(path)
    return path


def audio(folder, name):
    labels, files, seconds, suffix = AUDIO[name]

    def make(corpus):
        sound = speech()

        def write(label):
            rng = np.random.default_rng(label)
            home = corpus / f"s{label:05d}"
            home.mkdir(parents=True)
            near = rng.integers(len(sound))  # a label's files come from one stretch of a minute
            for number, offset in enumerate(rng.integers(60 * RATE, size=files)):
                cut = np.arange(seconds * RATE) + near + offset
                soundfile.write(home / f"{number}.{suffix}", sound.take(cut, mode="wrap"), RATE)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(write, range(labels)))

    return once(folder / name, make)


def manifest(path, rows):
    lines = [f"{file},{label},{role}\n" for file, label, role in rows]
    path.write_text("path,label,role\n" + "".join(lines))
    return path


def speakers(folder, count, each=10):
    """So many speakers with `each` one-second recordings."""
    corpus = audio(folder, "short")
    rows = [
        (f"{corpus}/s{label:05d}/{n}.flac", label, "enroll")
        for label in range(count)
        for n in range(each)
    ]
    return manifest(folder / f"speakers-{count}-{each}.csv", rows)


def skewed(folder):
    """The 11.7 hours, half of them under one label."""
    files = sorted(audio(folder, "flac").glob("*/*"))
    rows = [(f, "large" if n % 2 else f.parent.name, "enroll") for n, f in enumerate(files)]
    return manifest(folder / "skewed.csv", rows)


def score_file(folder, side=2000):
    def make(path):
        rng = np.random.default_rng(0)
        with path.open("w") as file:
            file.write("probe,label,score,target\n")
            for probe in range(side):
                scores = rng.normal(size=side) + 4 * (np.arange(side) == probe)
                file.writelines(
                    f"audio/{probe}.wav,s{label},{score:.7g},{int(label == probe)}\n"
                    for label, score in enumerate(scores.tolist())
                )

    return once(folder / "scores.csv", make)
