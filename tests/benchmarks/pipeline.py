"""The commands as a user meets them: whole processes, start-up included."""

import sys
from functools import partial

from tests.benchmarks import inputs
from tests.benchmarks.processes import fresh, median, ours, peer, report, timed


def extraction(name, folder):
    def both():
        scan = ours("scan", corpus, fresh(store), "--preset", "speech-paper")
        extract = ours("extract", store)
        return extract._replace(seconds=scan.seconds + extract.seconds)

    corpus, store = inputs.audio(folder, name), folder / "extracted.zarr"
    repeats = 1 if name == "short" else 3
    decoding = median(lambda: peer("decode", corpus), repeats).seconds
    extract = median(both, repeats)
    lhotse = median(lambda: peer("lhotse", corpus, fresh(folder / "lhotse")), repeats).seconds
    target = "2.5x Lhotse, 0.5x decoding" if name == "flac" else "2x Lhotse"
    report(f"scan + extract, {name}", extract.seconds, target, Lhotse=lhotse, decoding=decoding)
    print(f"  largest worker {extract.worker_mb:.0f} MB")
    fresh(folder / "lhotse")


def speech(folder):
    corpus, store = inputs.audio(folder, "flac"), fresh(folder / "speech.zarr")
    run = ours("run", corpus, store, "--json")
    report(
        "run, speech, 11.7 h", run.seconds, "4x", Resemblyzer=peer("resemblyzer", corpus).seconds
    )
    print(f"  stages {run.json['seconds']}, {run.busy:.0f} core-seconds, {_contents(store)}")


def faces(folder):
    manifest = inputs.real("yale-b-frontal.csv")
    run = median(lambda: ours("run", manifest, fresh(folder / "faces.zarr"), "--json"))
    theirs = median(lambda: peer("fisherfaces", manifest))
    report("run, faces", run.seconds, "2x", Fisherfaces=theirs.seconds)
    print(f"  rank-1 error {1 - run.json['identification_rate']:.2%}; the peer {theirs.json:.2%}")


def start(folder):
    corpus = inputs.audio(folder, "twenty")
    small = median(lambda: ours("run", corpus, fresh(folder / "twenty.zarr")))
    report("run on 20 files", small.seconds, "under 0.7 s")
    report("--help", median(lambda: ours("--help")).seconds, "under 0.15 s")
    imported = median(lambda: timed(sys.executable, "-c", "import gmia_dist"))
    report("import gmia_dist", imported.seconds, "under 0.15 s")


def evaluate(folder):
    scores = inputs.score_file(folder)
    run, theirs = (
        median(lambda: ours("evaluate", scores), 3),
        median(lambda: peer("roc", scores), 3),
    )
    report("evaluate, 4 million scores", run.seconds, "1x", roc_curve=theirs.seconds)
    print(f"  {run.client_mb:.0f} MB (target: under 1 GB); the peer {theirs.client_mb:.0f} MB")


def workers(folder):
    source = inputs.speakers(folder, 3000)
    one, two = (ours("run", source, fresh(folder / "w.zarr"), "--workers", n) for n in (1, 2))
    report("run on two workers, 3,000 speakers", two.seconds, "1.7x", one=one.seconds)
    ours("scan", inputs.skewed(folder), store := fresh(folder / "w.zarr"))
    for stage in "extract", "enroll":
        run = ours(stage, store)
        busy = f"{run.busy / run.seconds:.2f} cores busy"
        print(f"{stage}, one speaker has half the audio: {run.seconds:.2f} s, {busy}")


def _contents(store):
    sizes = [path.stat().st_size for path in store.rglob("*") if path.is_file()]
    return f"store of {len(sizes):,} files and {sum(sizes) / 1e6:,.0f} MB"


CASES = {
    **{name: partial(extraction, name) for name in ("flac", "wav", "mp3", "short", "long")},
    **{case.__name__: case for case in (speech, faces, start, evaluate, workers)},
}
