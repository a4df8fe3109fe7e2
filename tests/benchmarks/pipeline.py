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


def scale(folder):
    """Each command on 1,000 and on 10,000 speakers, with one probe each."""
    import gmia_dist

    sizes = []
    for count in 1000, 10_000:
        source, store = inputs.speakers(folder, count, probes=1), fresh(folder / "scale.zarr")
        steps = {"scan": ours("scan", source, store)}
        steps |= {stage: ours(stage, store) for stage in ("extract", "enroll", "score", "evaluate")}
        first = sum(step.seconds for step in steps.values())
        steps["run again"] = ours("run", source, store)
        file = inputs.audio(folder, "short") / "s00007/9.flac"
        steps["identify"] = median(partial(ours, "identify", store, file), 3)
        steps["export"] = ours("export", store, "signatures", folder / "signatures.npz")
        steps["check"] = ours("check", store)
        steps["report"] = ours("report", store, "-o", folder / "report.html")
        sizes.append(steps)
        print(f"{count:,} speakers: {_contents(store)}", flush=True)
    for name, small, large in zip(steps, *(each.values() for each in sizes), strict=True):
        print(
            f"  {name}: {small.seconds:.2f} s to {large.seconds:.2f} s; "
            f"client {large.client_mb:.0f} MB; "
            f"largest worker {small.worker_mb:.0f} MB to {large.worker_mb:.0f} MB"
        )
    small, large = (sum(s[name].seconds for name in ("scan", "extract", "enroll")) for s in sizes)
    print(f"scan + extract + enroll grow {large / small:.1f}x (target: at most 11x)")
    print(f"run again: {steps['run again'].seconds / first:.1%} of the first (target: under 5%)")
    report("identify against 10,000 labels", steps["identify"].seconds, "under 1 s")
    width = gmia_dist.open(store).signature.shape[1]
    bare = peer("product", count, count, width, folder / "product.npy").seconds
    report("score, 10,000 x 10,000", steps["score"].seconds, "0.5x", product=bare)


def compare(folder):
    seconds = []
    for count in 100, 1000:
        ours("run", inputs.speakers(folder, count, probes=1), store := fresh(folder / "c.zarr"))
        export = ours("export", store, "scores", folder / "exported.csv")
        seconds.append((ours("compare", store).seconds, export.seconds))
    for name, small, large in zip(("compare", "export scores"), *seconds, strict=True):
        print(f"{name}, 100 to 1,000 speakers: {small:.2f} s to {large:.2f} s")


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
    **{case.__name__: case for case in (speech, faces, start, evaluate, scale, compare, workers)},
}
