"""A gallery in use: adding and removing a person, answering from memory, and a million labels."""

import time
from statistics import median as middle

import numpy as np

from tests.benchmarks import inputs
from tests.benchmarks.processes import fresh, median, ours, peer, report

WIDTH = 192


def vectors(folder, labels, each=1, seed=0):
    """A matrix with `each` rows for each label, and the option that names their labels."""

    def make(home):
        home.mkdir()
        shape = (labels * each, WIDTH)
        rows = np.lib.format.open_memmap(home / "x.npy", "w+", np.float32, shape)
        own, noise = np.random.default_rng(0), np.random.default_rng([1, seed])
        for first in range(0, labels, 10_000):
            centres = own.standard_normal((min(10_000, labels - first), WIDTH), np.float32)
            block = np.repeat(centres, each, axis=0)
            block += 0.7 * noise.standard_normal(block.shape, np.float32)
            rows[first * each : first * each + len(block)] = block
        (home / "labels.txt").write_text("".join(f"p{n // each}\n" for n in range(len(rows))))

    home = inputs.once(folder / f"vectors-{labels}-{each}-{seed}", make)
    return home / "x.npy", "--labels", home / "labels.txt"


def _store(path, source, *options):
    if not path.exists():
        ours("run", source, path, *options)
    return path


def _edits(what, store, files, members):
    people, enrolled = iter(range(3)), iter(members)
    added = median(lambda: ours("add", store, f"new{time.time()}", *files[next(people)]), 3)
    report(f"add, {what}", added.seconds)
    report(f"remove, {what}", median(lambda: ours("remove", store, next(enrolled)), 3).seconds)


def edits(folder):
    import gmia_dist

    speakers = _store(folder / "speakers.zarr", inputs.speakers(folder, 10_000, each=2))
    clips = [
        sorted(each.iterdir())[:3] for each in sorted(inputs.audio(folder, "twenty").iterdir())
    ]
    _edits("10,000 speakers", speakers, clips, gmia_dist.open(speakers).label.values[::3000])
    labels = _store(folder / "labels.zarr", *vectors(folder, 100_000, 3))
    np.save(file := folder / "one.npy", np.random.default_rng().standard_normal((3, WIDTH)))
    members = gmia_dist.open(labels).label.values[::30_000]
    _edits("100,000 labels of vectors", labels, [[file]] * 3, members)


def loaded(folder):
    """`Gallery.identify`, beside the features of the clip and one product with all signatures."""
    import gmia_dist
    from gmia_dist.frontends.extraction import Source
    from gmia_dist.scoring.method import Recording
    from gmia_dist.store.gallery import StoredGallery
    from gmia_dist.store.store import Store

    def seconds(call):
        return middle(-time.perf_counter() + (call(), time.perf_counter())[1] for _ in range(51))

    def features():
        with clip.open("rb") as file:
            segments = np.concatenate(list(scorer.method.front_end.segments(Source(file))))
        return scorer.method.probes([[Recording(segments)]], scorer.model)

    clip = next(inputs.audio(folder, "twenty").glob("*/*"))
    small = _store(folder / "small.zarr", inputs.real("audiobooks.csv"))
    for store in small, _store(folder / "speakers.zarr", inputs.speakers(folder, 10_000, each=2)):
        gallery, signatures = gmia_dist.Gallery(store), gmia_dist.open(store).signature.values
        scorer = StoredGallery.published(Store(store), Store(store).state()).scorer()
        bare = seconds(features) + seconds(lambda rows=signatures: rows @ rows[0])
        whole = seconds(lambda gallery=gallery: gallery.identify(clip))
        print(f"Gallery.identify, {len(signatures):,} labels: {1000 * whole:.2f} ms, ", end="")
        print(f"{whole / bare:.2f}x features and product (target: at most 1.3x)")


def million(folder):
    source, *labels = vectors(folder, 1_000_000)
    run = ours("run", source, fresh(folder / "million.zarr"), *labels, "--json")
    report("run, a million recordings", run.seconds, "client under 1 GB")
    print(f"  client {run.client_mb:.0f} MB, worker {run.worker_mb:.0f} MB, {run.json['seconds']}")


def search(folder):
    source, *labels = vectors(folder, 1_000_000)
    store, probes = (
        _store(folder / "million.zarr", source, *labels),
        vectors(folder, 10_000, 1, 1)[0],
    )
    np.savez(listed := folder / "probes.npz", np.load(probes))
    found, faiss = ours("identify", store, listed, "--json"), peer("faiss", source, probes)
    report("10,000 probes, a million labels", found.seconds, "1x", FAISS=faiss.seconds)
    best = [result["candidates"][0]["label"] for result in found.json["results"]]
    right = np.mean([label == f"p{n}" for n, label in enumerate(best)])
    print(f"  {found.client_mb:.0f} MB, {right:.2%} right; the peer {faiss.client_mb:.0f} MB")


CASES = {case.__name__: case for case in (edits, loaded, million, search)}
