"""The preset `speech-neural` as whole processes, beside sherpa-onnx and PyTorch."""

import csv
import shutil

import soundfile

from tests.benchmarks.inputs import once, real
from tests.benchmarks.processes import fresh, ours, peer, report

SECONDS = 5400  # of probes
CLIPS = 5  # of each label, where the same audio is enrolled


def network():
    return real("").resolve().with_name("models") / "campplus.onnx"


def clips(folder):
    """The audiobooks' clips over and over, each time at another level."""
    paths, seconds, number = sorted(real("audiobooks").rglob("*.flac")), 0, 0
    while seconds < SECONDS:
        lap, at = divmod(number, len(paths))
        samples, rate = soundfile.read(paths[at])
        (home := folder / f"{number // CLIPS:03}").mkdir(parents=True, exist_ok=True)
        soundfile.write(home / f"{number}.flac", samples * 0.9 ** (lap + 1), rate)
        seconds, number = seconds + len(samples) / rate, number + 1


def enroll(source, store):
    preset = "--preset=speech-neural", f"--set=network={network()}"
    return ours("scan", source, store, *preset).seconds + ours("enroll", store).seconds


def gallery(store):
    with real("audiobooks.csv").open() as file:
        rows = [(real(path), *rest) for path, *rest in csv.reader(file) if rest[1] == "enroll"]
    with (manifest := store.with_name("neural.csv")).open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "role"), *rows])
    enroll(manifest, store)


def score(folder):
    store = fresh(folder / "scored.zarr")
    shutil.copytree(once(folder / "neural.zarr", gallery), store)
    return ours("score", store, "--probes", once(folder / "clips", clips)).seconds


def neural_speech(folder):
    seconds, theirs = score(folder), peer("sherpa", folder / "clips", network())
    report("score, 1.5 hours", seconds, "1.5x", **{"sherpa-onnx": theirs.seconds})


def neural_torch(folder):
    seconds, theirs = score(folder), peer("campplus", folder / "clips")
    report("score, 1.5 hours", seconds, "3x", PyTorch=theirs.seconds)


def neural_enroll(folder):
    scoring, seconds = score(folder), enroll(folder / "clips", fresh(folder / "enrolled.zarr"))
    print(
        f"scan and enroll: {seconds:.2f} s, {seconds / scoring:.2f}x scoring (target: 3x at most)"
    )


CASES = {"neural": neural_speech, "neural-torch": neural_torch, "neural-enroll": neural_enroll}
