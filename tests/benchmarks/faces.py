"""The `faces` preset beside OpenCV's recognisers. Needs opencv-contrib-python-headless.

Usage: python tests/benchmarks/faces.py speed|jitter DATA

speed   whole processes on yale-b-frontal.csv: `gmia-dist run`, and Tan-Triggs with Fisherfaces
jitter  leave-one-out error on Yale, shifted, scaled and turned at random: `faces`, and LBPH
"""

import csv
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

REPEATS = 3
MAX_SHIFT = MAX_SCALE = 0.08
MAX_TURN = 10  # degrees
BORDERS = {"repeated": cv2.BORDER_REPLICATE, "black": cv2.BORDER_CONSTANT}


def tan_triggs(image, gamma=0.2, alpha=0.1, tau=10.0):
    x = cv2.pow(image.astype(np.float32), gamma)
    x = cv2.GaussianBlur(x, (0, 0), 1) - cv2.GaussianBlur(x, (0, 0), 2)
    x /= np.mean(np.abs(x) ** alpha) ** (1 / alpha)
    x /= np.mean(np.minimum(np.abs(x), tau) ** alpha) ** (1 / alpha)
    return cv2.normalize(np.tanh(x / tau), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def fisherfaces(data):
    """The peer's whole job. It runs in a process of its own, which imports nothing of ours."""
    with (data / "yale-b-frontal.csv").open() as file:
        rows = list(csv.DictReader(file))
    images = [tan_triggs(cv2.imread(str(data / r["path"]), cv2.IMREAD_GRAYSCALE)) for r in rows]
    labels = np.unique([row["label"] for row in rows], return_inverse=True)[1].astype(np.int32)
    enrolled = np.array([row["role"] == "enroll" for row in rows])
    recogniser = cv2.face.FisherFaceRecognizer_create()
    recogniser.train([images[at] for at in np.flatnonzero(enrolled)], labels[enrolled])
    right = [recogniser.predict(images[at])[0] == labels[at] for at in np.flatnonzero(~enrolled)]
    print(json.dumps({"identification_rate": np.mean(right)}))


def timed(command):
    """The wall seconds and rank-1 error of a process."""
    start = time.perf_counter()
    output = subprocess.run(command, check=True, capture_output=True).stdout
    return time.perf_counter() - start, 1 - json.loads(output)["identification_rate"]


def run(source, *options):
    program = Path(sys.executable).with_name("gmia-dist")
    with tempfile.TemporaryDirectory() as folder:
        return timed([program, "run", source, f"{folder}/faces.zarr", "--json", *options])


def speed(data):
    pairs = [
        (run(data / "yale-b-frontal.csv"), timed([sys.executable, __file__, "fisherfaces", data]))
        for _ in range(REPEATS)
    ]
    ours, peer = np.median(pairs, axis=0)
    for name, (wall, error) in {"gmia-dist run": ours, "OpenCV Fisherfaces": peer}.items():
        print(f"{name:20}{wall:6.2f} s, rank-1 error {error:.2%}")
    print(f"gmia-dist is {peer[0] / ours[0]:.2f}x as fast")


def jittered(image, rng, border):
    height, width = image.shape
    turn, scale = rng.uniform(-MAX_TURN, MAX_TURN), 1 + rng.uniform(-MAX_SCALE, MAX_SCALE)
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), turn, scale)
    matrix[:, 2] += rng.uniform(-MAX_SHIFT, MAX_SHIFT, 2) * (width, height)
    return cv2.warpAffine(image, matrix, (width, height), borderMode=border)


def lbph_error(images, labels):
    """LBPH is a nearest neighbour among histograms, so one training serves every round."""
    recogniser = cv2.face.LBPHFaceRecognizer_create()
    recogniser.train(images, labels)
    histograms = recogniser.getHistograms()
    distances = np.array(
        [[cv2.compareHist(a, b, cv2.HISTCMP_CHISQR_ALT) for b in histograms] for a in histograms]
    )
    np.fill_diagonal(distances, np.inf)
    return np.mean(labels[distances.argmin(axis=1)] != labels)


def jitter(data):
    from PIL import Image

    paths = sorted((data / "yale").glob("subject*"))
    labels = np.array([int(path.stem.removeprefix("subject")) for path in paths], dtype=np.int32)
    originals = [np.asarray(Image.open(path).convert("L")) for path in paths]
    for seed, (name, border) in enumerate(BORDERS.items()):
        rng = np.random.default_rng(seed)
        images = [jittered(image, rng, border) for image in originals]
        with tempfile.TemporaryDirectory() as folder:
            for at, (image, label) in enumerate(zip(images, labels, strict=True)):
                Path(folder, str(label)).mkdir(exist_ok=True)
                cv2.imwrite(f"{folder}/{label}/{at}.png", image)
            gmia = run(folder, "--protocol", "leave-one-out")[1]
            mean = run(folder, "--protocol", "leave-one-out", "--set", "lam=inf")[1]
        peer = lbph_error(images, labels)
        print(f"{name} border: faces {gmia:.2%}, with the mean {mean:.2%}, LBPH {peer:.2%}")


if __name__ == "__main__":
    jobs = {"speed": speed, "jitter": jitter, "fisherfaces": fisherfaces}
    if len(sys.argv) != 3 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    jobs[sys.argv[1]](Path(sys.argv[2]))
