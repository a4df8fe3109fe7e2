"""The preset `photos` as whole processes, beside OpenCV's detector with ONNX Runtime."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

from tests.benchmarks.inputs import once, real
from tests.benchmarks.processes import fresh, ours, peer, report

PROBES, LARGE = 10_000, 40  # photos
ENROLLED = 60  # photos of 20 people
FACE = 93  # pixels across a face of LFW
WANTED = 100  # pixels: the peer's faces of this width or more must be found


def networks():
    folder = real("").resolve().with_name("models")
    return folder / "face_detection_yunet_2023mar.onnx", folder / "mobilefacenet.onnx"


def many(folder):
    """LFW's photos over and over. Bytes after a JPEG's end make each file differ from the rest."""
    contents = [path.read_bytes() for path in sorted(real("lfw").rglob("*.jpg"))]
    folder.mkdir()
    for n in range(PROBES):
        (folder / f"{n:05}.jpg").write_bytes(contents[n % len(contents)] + b"%d" % n)


def large(folder):
    """Grainy 12-megapixel scenes, each with one to four faces of 100 to 500 pixels."""
    from sklearn.datasets import load_sample_images

    rng, paths = np.random.default_rng(0), sorted(real("lfw").rglob("*.jpg"))
    scenes = [Image.fromarray(each).resize((4000, 3000)) for each in load_sample_images().images]
    grain = rng.integers(-4, 5, (3000, 4000, 1), dtype=np.int16)
    folder.mkdir()
    for n in range(LARGE):
        scene = scenes[n % 2].copy()
        for cell in rng.permutation(4)[: 1 + n % 4].tolist():
            side = round(250 / FACE * np.exp(rng.uniform(np.log(100), np.log(500))))
            face = Image.open(rng.choice(paths)).resize((side, side))
            scene.paste(face, (300 + cell % 2 * 2000, 100 + cell // 2 * 1450))
        pixels = (np.asarray(scene) + grain).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{n:03}.jpg", quality=92)


def run(folder, probes):
    """Enrol a small gallery, and score the photos of a folder against it."""
    with real("lfw.csv").open() as file:
        rows = [(real(path), *rest) for path, *rest in csv.reader(file) if rest[1] == "enroll"]
    rows = rows[:ENROLLED] + [(path, "", "probe") for path in sorted(probes.iterdir())]
    with (manifest := folder / "photos.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "role"), *rows])
    detector, network = networks()
    settings = [f"--set={each}" for each in (f"{detector=!s}", f"{network=!s}", "pixels=imagenet")]
    return ours("run", manifest, fresh(folder / "photos.zarr"), "--preset", "photos", *settings)


def photos(folder):
    probes = once(folder / "photos", many)
    theirs = peer("photos", probes, *networks(), "main")
    report("run, 10,000 photos", run(folder, probes).seconds, "1.3x", OpenCV=theirs.seconds)


def large_photos(folder):
    probes = once(folder / "large-photos", large)
    theirs = peer("photos", probes, *networks(), "every")
    report("run, 12-megapixel photos", run(folder, probes).seconds, "3x", OpenCV=theirs.seconds)
    answers = ours("identify", folder / "photos.zarr", probes, "--json")
    report("identify, the same", answers.seconds, "3x", OpenCV=theirs.seconds)
    boxes = [(Path(each["file"]).name, each["box"]) for each in answers.json["results"]]
    found = [
        any(
            name == Path(path).name
            and box[0] < x + width / 2 < box[2]
            and box[1] < y + height / 2 < box[3]
            for name, box in boxes
            if box
        )
        for path, x, y, width, height in theirs.json
        if width >= WANTED
    ]
    print(f"  found {sum(found)} of the peer's {len(found)} faces of {WANTED} pixels or more")
