"""audit, group and find on real corpora beside their peers, and how their cost grows.

    python -m tests.benchmarks.mining {audit,group,find,pairs,meetings,scale} WORK [--preset NAME]

GMIA_TEST_DATA names the corpora. WORK keeps the stores, so that nothing is extracted twice.
`--peers` is the Python of an environment that has what `mining_peers.py` needs.
"""

import argparse
import logging
import os
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import soxr
from PIL import Image
from sklearn.metrics import adjusted_rand_score

import gmia_dist
from gmia_dist.mining.points import read_points
from gmia_dist.store.store import Store
from tests.benchmarks.processes import fresh, ours, timed

RATE = 16000
SWAPPED, FAULTS = 0.03, 10  # the share of wrong labels; split people and duplicates in each trial
SLOW_PEERS = 20_000  # vectors, above which two of the libraries would take hours


class Bench:
    def __init__(self, work, preset, peers, trials, sizes):
        self.work, self.preset, self.python = Path(work).resolve(), preset, peers
        self.trials, self.sizes, self.rng = trials, sizes, np.random.default_rng(1)
        self.data = Path(os.environ["GMIA_TEST_DATA"]).resolve()
        models = self.data.with_name("models")
        settings = {
            "speech-neural": {"network": models / "campplus.onnx"},
            "photos": {
                "network": models / "mobilefacenet.onnx",
                "detector": models / "face_detection_yunet_2023mar.onnx",
                "pixels": "imagenet",
            },
        }
        self.options = {"preset": preset, "settings": settings.get(preset)}
        self.listed = self.data / ("lfw.csv" if preset == "photos" else "audiobooks.csv")
        self.rows = pd.read_csv(self.listed, dtype=str)
        self.rows["path"] = [str(self.data / path) for path in self.rows["path"]]
        self.store = self.work / f"{preset}.zarr"
        self.work.mkdir(parents=True, exist_ok=True)

    def peer(self, *words):
        script = Path(__file__).with_name("mining_peers.py")
        return timed(self.python, "-P", script, *words)

    def points(self, store):
        """Those that the last command used, of main faces, in order and centred."""
        found = read_points(opened := Store(store), opened.objects("points"))
        points = found.point[np.unique(found.recording, return_index=True)[1]]
        points -= points.mean(axis=0)
        return points / np.linalg.norm(points, axis=1, keepdims=True)

    def group(self):
        store = self.work / f"{self.preset}-pile.zarr"
        print(gmia_dist.group(self.listed, store, self.work / "groups.csv", **self.options))
        found = pd.read_csv(self.work / "groups.csv").drop_duplicates("path")
        print(f"adjusted Rand index {adjusted_rand_score(self.rows['label'], found['label']):.3f}")
        if self.python:
            np.save(path := self.work / "points.npy", self.points(store))
            groups, _ = self.peer("hdbscan", "hdbscan", path).json
            print(f"HDBSCAN {adjusted_rand_score(self.rows['label'], groups):.3f}")

    def audited(self, rows):
        # Only `speech` learns from the labels. This role spares the others their channel copies.
        role = "enroll" if self.preset == "speech" else "calibration"
        gmia_dist.scan(rows.assign(role=role), self.store, replace=True, **self.options)
        return gmia_dist.audit(self.store)

    def audit(self):
        print(self.audited(self.rows))
        rows = self.rows[self.rows.groupby("label")["path"].transform("size") > 1]
        rows, counts = rows.reset_index(drop=True), {}
        names, truth = np.unique(rows["label"], return_inverse=True)
        for _ in range(self.trials):
            wrong = self.rng.choice(len(rows), round(SWAPPED * len(rows)), replace=False)
            labels = truth.copy()
            labels[wrong] = (truth[wrong] + self.rng.integers(1, len(names), len(wrong))) % len(
                names
            )
            found = [
                each.recording
                for each in self.audited(rows.assign(label=names[labels])).mislabelled
            ]
            flagged = {"audit": np.flatnonzero(rows["path"].isin(found))}
            if self.python:
                np.savez(path := self.work / "swapped.npz", self.points(self.store), labels)
                flagged |= self.peer("cleanlab", path).json
            for name, own in flagged.items():
                hits = np.isin(own, wrong).sum()
                counts[name] = counts.get(name, 0) + np.array(
                    [hits, len(wrong) - hits, len(own) - hits]
                )
        for name, (hits, missed, false) in counts.items():
            print(f"{name}: found {hits}, missed {missed}, flagged wrongly {false}")
        print(
            "split people, others; duplicates, others:",
            sum(self.doubled(rows) for _ in range(self.trials)),
            f"of {FAULTS * self.trials}",
        )

    def doubled(self, rows):
        """Give some people a second label for half of their recordings, and copy some files."""
        rows, people = rows.copy(), self.rng.choice(rows["label"].unique(), FAULTS, replace=False)
        for person in people:
            own = rows.index[rows["label"] == person]
            rows.loc[self.rng.permutation(own)[: len(own) // 2], "label"] = f"{person}-again"
        originals = rows.sample(FAULTS, random_state=self.rng)
        copies = [self.copy(path, number) for number, path in enumerate(originals["path"])]
        found = self.audited(pd.concat([rows, originals.assign(path=copies)]))
        counts = []
        for sets, pairs in (
            ([each.labels for each in found.same_person], [(p, f"{p}-again") for p in people]),
            (
                [each.recordings for each in found.duplicates],
                zip(originals["path"], copies, strict=True),
            ),
        ):
            hits = sum(any({*pair} <= {*each} for each in sets) for pair in pairs)
            counts += [hits, len(sets) - hits]
        return np.array(counts)

    def copy(self, path, number):
        """A file as it might come back: compressed, cut, made smaller, or all three."""
        cut, smaller = number % 4 in (1, 3), number % 4 > 1
        if self.preset == "photos":
            image = Image.open(path).crop((25, 15, 235, 240) if cut else None)
            image.reduce(1 + smaller).save(copy := self.work / f"copy{number}.jpg", quality=50)
        else:
            samples, rate = soundfile.read(path)[0], 8000 if smaller else RATE
            samples = samples[len(samples) // 5 : -len(samples) // 7] if cut else samples
            soundfile.write(
                copy := self.work / f"copy{number}.mp3", soxr.resample(samples, RATE, rate), rate
            )
        return str(copy)

    def gallery(self, third=0):
        """A store of two thirds of the readers who have probes, and the other third."""
        readers = sorted({*self.rows.query("role == 'probe'")["label"]})
        readers = np.roll(np.random.default_rng(0).permutation(readers), -14 * third)
        strangers, store = readers[:14], self.work / f"{self.preset}-gallery{third}.zarr"
        known = self.rows[(self.rows["role"] != "probe") & ~self.rows["label"].isin(strangers)]
        gmia_dist.scan(known, store, replace=True, **self.options)
        gmia_dist.enroll(store)
        return store, readers[14:], strangers

    def talk(self, enrolled, strangers, seconds, shortest=2):
        """A file of turns from chapters that were not enrolled, and who speaks when."""
        paths = self.rows.query("role == 'probe'").groupby("label")["path"].agg(list)
        truth, start, path = [], 0, self.work / "talk.flac"
        with soundfile.SoundFile(path, "w", RATE, 1) as file:
            while start < seconds:
                reader = self.rng.choice(strangers if self.rng.random() < 1 / 3 else enrolled)
                samples = soundfile.read(self.rng.choice(paths[reader]))[0]
                length = int(self.rng.uniform(shortest, 6) * RATE)
                if len(samples) >= length and reader not in [turn[2] for turn in truth[-1:]]:
                    # Half of the turns begin as an utterance does, with its silence.
                    first = self.rng.integers(len(samples) - length + 1) * self.rng.integers(2)
                    file.write(samples[first : first + length])
                    truth.append((start, start := start + length / RATE, reader))
        return path, truth

    def find(self):
        for third, seconds in product(range(min(self.trials, 3)), self.sizes or [3600]):
            store, enrolled, strangers = self.gallery(third)
            talk, truth = self.talk(enrolled, strangers, seconds)
            timing = ours("find", store, talk, "--json", "--rttm", rttm := self.work / "found.rttm")
            print(f"{seconds} s searched in {_told(timing)}:", end=" ")
            _print_shares(_tally(timing.json["turns"], truth, enrolled))
            if self.python:
                lines = (
                    f"SPEAKER talk 1 {a} {b - a} <NA> <NA> {who} <NA> <NA>\n"
                    for a, b, who in truth
                    if who in enrolled
                )
                (reference := self.work / "truth.rttm").write_text("".join(lines))
                print("pyannote.metrics:", self.peer("pyannote", reference, rttm).json)

    def pairs(self):
        """Galleries of two people under a lent model, who talk with four strangers."""
        (lent, _, unmet), total = self.gallery(), 0
        for pair in unmet.reshape(-1, 2):
            rows = self.rows[(self.rows["role"] == "enroll") & self.rows["label"].isin(pair)]
            gmia_dist.scan(rows, store := fresh(self.work / "pair.zarr"), **self.options)
            gmia_dist.enroll(store, background=lent)
            strangers = self.rng.choice(np.setdiff1d(unmet, pair), 4, replace=False)
            talk, truth = self.talk(pair, strangers, 300, shortest=1)
            total += _tally(ours("find", store, talk, "--json").json["turns"], truth, pair)
        _print_shares(total)

    def meetings(self):
        """Enrol those who speak alone for 2 s in one excerpt, and search the other of the pair."""
        lent, folder, total = self.gallery()[0], self.data / "meetings", 0
        turns = {}
        for line in (folder / "turns.rttm").read_text(encoding="utf-8").splitlines():
            _, file, _, start, length, _, _, who, *_ = line.split()
            turns.setdefault(file, []).append((float(start), float(start) + float(length), who))
        pairs = [("dev00", "dev01"), ("trn07", "trn08"), ("trn06", "trn09")]
        for known, searched in pairs + [pair[::-1] for pair in pairs]:
            speaking, rows = _speaking(turns[known]), []
            for who, own in speaking.items():
                alone = own & (sum(speaking.values()) == 1)
                spans = np.flatnonzero(np.diff(np.r_[0, alone, 0])).reshape(-1, 2) / 100
                spans = spans[np.diff(spans)[:, 0] > 0.5]
                if np.diff(spans).sum() >= 2:
                    rows += [(str(folder / f"{known}.flac"), who, *span) for span in spans]
            rows, store = (
                pd.DataFrame(rows, columns=["path", "label", "start", "end"]),
                self.work / f"{self.preset}-{known}.zarr",
            )
            gmia_dist.scan(rows, store, **self.options)
            gmia_dist.enroll(store, background=lent)
            found = ours("find", store, folder / f"{searched}.flac", "--json").json
            tally = _tally(found["turns"], turns[searched], set(rows["label"]))
            print(known, searched, f"undecided {sum(found['undecided'].values()):.0f} s:", end=" ")
            _print_shares(tally)
            total += tally
        _print_shares(total)

    def scale(self):
        """Vectors of 192 values. Half of the people are seen once, and the rest about ten times."""
        for size in self.sizes or [20_000, 200_000]:
            counts = np.where(self.rng.random(size) < 0.5, 1, 1 + self.rng.geometric(1 / 9, size))
            people = self.rng.permutation(np.repeat(np.arange(size), counts)[:size])
            points = self.rng.standard_normal((people.max() + 1, 192), "f4")[people]
            points += 0.75 * self.rng.standard_normal(points.shape, "f4")
            points /= np.linalg.norm(points, axis=1, keepdims=True)
            np.save(path := self.work / f"{size}.npy", points)
            store, out = fresh(self.work / f"{size}.zarr"), self.work / f"{size}.csv"
            print(f"{size:,} vectors: group", _told(ours("group", path, store, out)), end=", ")
            print(
                f"adjusted Rand index {adjusted_rand_score(people, pd.read_csv(out)['label']):.3f}"
            )
            gmia_dist.scan(out, store)
            print("  audit", _told(ours("audit", store)), flush=True)
            slow = ["hdbscan", "sklearn.cluster"] * (size <= SLOW_PEERS)
            for library in ["fast_hdbscan", "pynndescent", *slow] if self.python else []:
                groups, seconds = (timing := self.peer("hdbscan", library, path)).json
                index = adjusted_rand_score(people, groups)
                print(f"  {library} {_told(timing)}, {seconds:.1f} s in its fit, {index:.3f}")


def _speaking(turns):
    """For each person, whether they speak in each hundredth of a second."""
    times, found = np.arange(0.005, max(end for _, end, _ in turns), 0.01), {}
    for start, end, who in turns:
        found.setdefault(who, np.zeros(len(times), bool))[
            slice(*times.searchsorted([start, end]))
        ] = True
    return found


def _tally(found, truth, enrolled):
    """Time rightly named, of enrolled people; wrongly named, of all; named, of strangers alone."""
    speaking = _speaking(truth)
    nobody = np.zeros_like(next(iter(speaking.values())))
    named, right = nobody.copy(), nobody.copy()
    for turn in found:
        span = slice(round(turn["start"] * 100), round(turn["end"] * 100))
        named[span], right[span] = True, speaking.get(turn["label"], nobody)[span]
    speech, known = (
        np.any([nobody, *(speaking[who] for who in each)], axis=0)
        for each in (speaking, speaking.keys() & {*enrolled})
    )
    times = right, known, named & speech & ~right, speech, named & speech & ~known, speech & ~known
    return np.sum(times, axis=1).reshape(3, 2)


def _print_shares(tally):
    named, misnamed, accepted = tally[:, 0] / np.maximum(tally[:, 1], 1)
    print(f"named {named:.1%}, misnamed {misnamed:.1%},", end=" ")
    print(f"{accepted:.1%} of strangers' {tally[2, 1] / 100:.0f} s named", flush=True)


def _told(timing):
    return (
        f"{timing.seconds:.1f} s, {timing.client_mb:.0f} MB and {timing.worker_mb:.0f} MB a worker"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["audit", "group", "find", "pairs", "meetings", "scale"])
    parser.add_argument("work")
    parser.add_argument("--preset", default="speech-neural")
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument("--sizes", type=int, nargs="+", help="vectors, or seconds of audio")
    given = vars(parser.parse_args())
    logging.getLogger("gmia_dist").setLevel(logging.ERROR)
    what = given.pop("what")
    getattr(Bench(**given), what)()
