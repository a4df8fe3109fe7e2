"""A few of a gallery's signatures, as spectra or mutual faces."""

from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.results.export import grey_image
from gmia_dist.settings import Settings
from gmia_dist.store.gallery import Gallery
from gmia_dist.store.store import Store

FACES, CURVES = 32, 12  # the most that are shown
POINTS = 1200  # of a curve. A longer one keeps its extremes
WIDTH, HEIGHT = 1000, 200  # of the box that a curve's points lie in


class Portrait(NamedTuple):
    label: str
    segments: int
    png: bytes = b""  # of a face
    points: str = ""  # of a curve, as an SVG polyline has them
    end: str = ""  # where the curve's axis ends


def portraits(store: Store, path: str) -> list[Portrait]:
    """Signatures spread evenly over the gallery's labels. Only those are read."""
    settings = Settings.from_dict(store.attributes(path)["settings"])
    method, template = settings.enroll, store.array(f"{path}/template")
    model, columns = (
        Gallery.published(store, path, method).model,
        store.get(path, "label", "segments"),
    )
    count = min(template.shape[0], FACES if settings.extract.medium == "image" else CURVES)
    found = []
    for row in np.linspace(0, template.shape[0] - 1, count).round().astype(int).tolist():
        signature = template[row : row + 1][0, : template.attributes["features"]]
        picture, whose = (
            method.picture(signature, model),
            (columns["label"][row], int(columns["segments"][row])),
        )
        if picture.ndim == 2:
            grey_image(picture).save(file := BytesIO(), "PNG")
            found.append(Portrait(*whose, png=file.getvalue()))
        elif rate := getattr(settings.extract, "rate", None):
            band = picture[: np.flatnonzero(picture).max(initial=1) + 1]
            hertz = rate / 2 * (len(band) - 1) / (len(picture) - 1)
            found.append(Portrait(*whose, points=_points(band), end=f"{hertz / 1000:.1f} kHz"))
        else:
            found.append(Portrait(*whose, points=_points(picture), end=f"{len(picture) - 1:,}"))
    return found


def _points(curve: NDArray[Any]) -> str:
    """The curve with 0 at half the height, and its largest magnitude at the edge."""
    if len(curve) > POINTS:
        starts = np.arange(POINTS // 2) * len(curve) // (POINTS // 2)
        extremes = [extreme.reduceat(curve, starts) for extreme in (np.minimum, np.maximum)]
        curve = np.stack(extremes, axis=1).ravel()
    heights = HEIGHT / 2 * (1 - curve / (np.abs(curve).max() or 1))
    places = np.linspace(0, WIDTH, len(curve))
    return " ".join(f"{x:.1f},{y:.0f}" for x, y in zip(places, heights, strict=True))
