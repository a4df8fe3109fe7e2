"""Archives of stores that a release wrote, each with its corpus and the answers that it gave.

`python -m tests.store.releases` writes those of the present format. Run it for the release that
brings a new format, and never again: later releases are held to what that one wrote.
"""

import json
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import fsspec
import msgspec
import xxhash

import gmia_dist
from gmia_dist.store.layout import FORMAT
from gmia_dist.synthetic.faces import write_faces
from gmia_dist.synthetic.voices import write_voices
from tests.corpora import files_of, rows_of, save, scores_of, write_folder, write_manifest

CORPUS = "memory://corpus"  # an address that is the same on every machine


def mount(folder):
    """Put a folder's files at the address from which the stores were made."""
    for path, content in files_of(folder).items():
        fsspec.filesystem("memory").pipe(f"{CORPUS}/{path.relative_to(folder)}", content)


def unmount():
    if (memory := fsspec.filesystem("memory")).exists(CORPUS):
        memory.rm(CORPUS, recursive=True)


def contents(store):
    """What reading a store gives, as JSON holds it."""
    view, summary = gmia_dist.open(store), gmia_dist.info(store).to_dict()
    found = {name: summary[name] for name in summary.keys() - {"store", "out_of_date"}}
    for name in "spectra", "signature":
        found[f"view.{name}"] = (
            view[name].shape,
            xxhash.xxh3_64_hexdigest(view[name].values.tobytes()),
        )
    for name in "recording", "owner", "role", "label", "segments", "lam":
        found[f"view.{name}"] = view[name].values.tolist()
    found["pairs"] = sorted([*pair, *outcome] for pair, outcome in scores_of(store).items())
    return msgspec.json.decode(msgspec.json.encode(found))


def answers(store, probes):
    """For each probe its decision, its best label, and then its threshold and all its scores."""
    results = gmia_dist.identify(store, sorted(probes.iterdir())).results
    return [
        [r.decision, r.candidates[0].label, r.threshold, *(each.score for each in r.candidates)]
        for r in results
    ]


def _vectors(corpus, probes, store):
    """Every role, a further column and a bad file. Then `add` and `remove`, under a kept model."""
    rows, labels = [], [f"p{number:02d}" for number in range(20)]
    write_folder(corpus, labels, 5, noise=0.5)
    for place, label in enumerate(labels):
        role = "enroll" if place < 12 else "background" if place < 14 else "calibration"
        rows += [(f"{label}/{n}.npy", label, role, "ab"[place % 2]) for n in range(4)]
        rows += [(f"{label}/4.npy", label, "probe", "ab"[place % 2])] * (place < 12)
    (corpus / "p00/0.npy").write_bytes(b"")
    write_manifest(corpus / "list.csv", rows, ("path", "label", "role", "site"))
    write_folder(corpus / "inbox", ["Zoë"], 3, noise=0.5)
    for number, label in enumerate(["p01", "Zoë", "stranger"]):
        save(probes / f"{number}.npy", rows_of(label, 9, noise=0.5))
    mount(corpus)
    gmia_dist.run(f"{CORPUS}/list.csv", store, keep_model=True)
    gmia_dist.add(store, "Zoë", f"{CORPUS}/inbox/Zoë/")
    gmia_dist.remove(store, "p03")
    gmia_dist.evaluate(store)


def _speech(corpus, probes, store):
    """Folders with channel copies, and the probes of a later `score`."""
    write_voices(corpus / "all", 2, 3, seconds=1.0)
    for folder in sorted((corpus / "all").iterdir()):
        (corpus / "later" / folder.name).mkdir(parents=True)
        (probes / f"{folder.name}.wav").write_bytes((folder / "2.wav").read_bytes())
        (folder / "2.wav").rename(corpus / "later" / folder.name / "2.wav")
    mount(corpus)
    gmia_dist.run(f"{CORPUS}/all", store)
    gmia_dist.score(store, probes=f"{CORPUS}/later")
    gmia_dist.evaluate(store)


def _faces(corpus, probes, store):
    """A trial list, under the preset whose model is small."""
    write_faces(corpus / "all", 3, 3)
    people = sorted(folder.name for folder in (corpus / "all").iterdir())
    pairs = [f"{int(x == y)} {x}/1.png {y}/2.png\n" for x in people for y in people]
    (corpus / "trials.txt").write_text("".join(pairs))
    (probes / "0.png").write_bytes((corpus / "all" / people[0] / "1.png").read_bytes())
    mount(corpus)
    gmia_dist.run(f"{CORPUS}/all", store, preset="faces-paper", trials=f"{CORPUS}/trials.txt")


def _write(preset, make):
    with TemporaryDirectory() as name:
        folder = Path(name)
        (probes := folder / "probes").mkdir()
        make(folder / "corpus", probes, store := folder / "s.zarr")
        unmount()
        recorded = {"contents": contents(store), "answers": answers(store, probes)}
        Path(f"{store}.csv").unlink()
        (folder / "recorded.json").write_text(json.dumps(recorded, sort_keys=True))
        target = Path(__file__).with_name(f"format-{FORMAT}-{preset}.zip")
        with zipfile.ZipFile(target, "x", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(files_of(folder)):
                archive.write(path, path.relative_to(folder))


if __name__ == "__main__":
    for preset, make in ("vectors", _vectors), ("speech", _speech), ("faces", _faces):
        _write(preset, make)
