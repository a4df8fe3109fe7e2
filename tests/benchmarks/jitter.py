"""Leave-one-out error on Yale, shifted, scaled and turned at random: `faces`, and OpenCV's LBPH.

Usage: python -m tests.benchmarks.jitter DATA. It needs opencv-contrib-python-headless.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from tests.benchmarks.processes import fresh, ours

MAX_SHIFT = MAX_SCALE = 0.08
MAX_TURN = 10  # degrees
BORDERS = {"repeated": cv2.BORDER_REPLICATE, "black": cv2.BORDER_CONSTANT}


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


def our_error(folder, *options):
    store = fresh(Path(folder, "faces.zarr"))
    run = ours("run", folder, store, "--protocol", "leave-one-out", "--json", *options)
    return 1 - run.json["identification_rate"]


def jitter(data):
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
            gmia = our_error(folder)
            mean = our_error(folder, "--set", "lam=inf")
        peer = lbph_error(images, labels)
        print(f"{name} border: faces {gmia:.2%}, with the mean {mean:.2%}, LBPH {peer:.2%}")


if __name__ == "__main__":
    jitter(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
