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


def neural_speech(folder):
    probes, store = once(folder / "clips", clips), fresh(folder / "scored.zarr")
    shutil.copytree(once(folder / "neural.zarr", gallery), store)
    scoring = ours("score", store, "--probes", probes).seconds
    report("score, 1.5 hours", scoring, "1.5x", sherpa=peer("sherpa", probes, network()).seconds)
    ratio = enroll(probes, fresh(store)) / scoring
    print(f"scan and enroll, the same audio: {ratio:.2f}x as long (target: 3x at most)", flush=True)
    report("score, 1.5 hours", scoring, "3x", PyTorch=peer("campplus", probes).seconds)
