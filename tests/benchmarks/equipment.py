"""One label is enrolled through equipment that the store has not met, and strangers use it too.

python -m tests.benchmarks.equipment WORK [PRESET]
"""

import logging
import shutil
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from scipy import signal

import gmia_dist
from pipelines import unseen
from tests.benchmarks.mining import RATE, Bench
from tests.benchmarks.processes import fresh

PEOPLE = 7  # who are enrolled so, each with equipment of their own


def microphone(samples, rng, others):
    """Five resonances of up to 12 dB, and a dull noise 25 dB down."""
    for hertz in rng.uniform(200, 6000, 5):
        resonance = signal.lfilter(*signal.iirpeak(hertz, rng.uniform(1, 6), RATE), samples)
        samples = samples + (10 ** (rng.uniform(-12, 12) / 20) - 1) * resonance
    noise = signal.lfilter([1], [1, -0.9], rng.standard_normal(len(samples)))
    return samples + noise * samples.std() / noise.std() * 10 ** (-25 / 20)


def main(work, preset="speech"):
    def heard(paths, channel, seed):
        for path in paths:
            talkers = [np.roll(each, bench.rng.integers(len(each))) for each in babble]
            samples = channel(unseen.read(Path(path)), np.random.default_rng(seed), talkers)
            yield samples / 2 / np.abs(samples).max(), RATE

    def answers(label, *given):
        return Counter(each.decision for each in gallery.verify(label, [*heard(*given)]).results)

    bench = Bench(work, preset, None, 1, None)
    (store, _, unmet), rows = bench.gallery(), bench.rows
    gallery = gmia_dist.Gallery(shutil.copytree(store, fresh(bench.work / "equipment.zarr")))
    babble = [unseen.read(Path(path)) for path in rows.path[rows.role == "background"][::12]]
    probes = rows[rows.label.isin(unmet) & (rows.role == "probe")].groupby("label").head(3)
    for channel in unseen.line, unseen.codec, unseen.hall, microphone:
        strangers, owners = Counter(), Counter()
        for seed, who in enumerate(unmet[:PEOPLE]):
            enrolled = rows.path[(rows.label == who) & (rows.role == "enroll")]
            gallery.add(label := f"{channel.__name__}{seed}", [*heard(enrolled, channel, seed)])
            strangers += answers(label, probes.path[probes.label != who], channel, seed)
            owners += answers(label, probes.path[probes.label == who], channel, seed)
        print(f"{channel.__name__}: strangers {dict(strangers)}, owners {dict(owners)}", flush=True)


if __name__ == "__main__":
    logging.getLogger("gmia_dist").setLevel(logging.ERROR)
    main(*sys.argv[1:])
