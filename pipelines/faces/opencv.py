"""OpenCV's face recognisers, on the protocol of a manifest."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# name: the recogniser, and whether Tan and Triggs's filter comes first
RECOGNISERS = {
    "OpenCV Fisherfaces": ("Fisher", False),
    "OpenCV LBPH": ("LBPH", False),
    "Tan-Triggs, OpenCV Fisherfaces": ("Fisher", True),
    "Tan-Triggs, OpenCV Eigenfaces": ("Eigen", True),
}


def tan_triggs(image: NDArray[Any], gamma: float = 0.2, alpha: float = 0.1, tau: float = 10) -> Any:
    import cv2

    x = cv2.pow(image.astype(np.float32), gamma)
    x = cv2.GaussianBlur(x, (0, 0), 1) - cv2.GaussianBlur(x, (0, 0), 2)
    for limit in (np.inf, tau):
        x /= np.mean(np.minimum(np.abs(x), limit) ** alpha) ** (1 / alpha)
    return np.uint8(127.5 + 127.5 * np.tanh(x / tau))


def scores(manifest: Path, kind: str, filtered: bool) -> pd.DataFrame:
    """Each probe against each label's nearest image, as a score file has them.

    Distances are standardised for each probe, without which one threshold would fit few of them.
    """
    import cv2

    rows = pd.read_csv(manifest, dtype=str)
    images: list[Any] = [cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in rows["path"]]
    images = list(map(tan_triggs, images)) if filtered else images
    codes, enrolled = pd.factorize(rows["label"])[0], (rows["role"] == "enroll").to_numpy()
    recogniser = getattr(cv2.face, f"{kind}FaceRecognizer_create")()
    recogniser.train([images[n] for n in np.flatnonzero(enrolled)], codes[enrolled].astype("i4"))
    found = []
    for n in np.flatnonzero(~enrolled):
        recogniser.predict_collect(images[n], collector := cv2.face.StandardCollector.create())
        found += [(n, label, distance) for label, distance in collector.getResults()]
    table = pd.DataFrame(found, columns=["probe", "label", "score"])
    nearest = table.groupby(["probe", "label"])["score"].min()
    own = nearest.groupby("probe")
    table = ((own.transform("mean") - nearest) / own.transform("std")).reset_index()
    return table.assign(target=(codes[table["probe"]] == table["label"]).astype(int))
