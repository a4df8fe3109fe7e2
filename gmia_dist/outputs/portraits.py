"""A few of a gallery's signatures, as spectra or mutual faces."""

from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.outputs.export import grey_image
from gmia_dist.store.gallery import StoredGallery, read_model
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
    """Signatures spread evenly over the gallery's labels. Only those are read.

    A network's embedding shows nothing to the eye, so a preset with one has none.
    """
    gallery = StoredGallery.at(store, path)
    if gallery.is_outdated or (front_end := gallery.backend().front_end).networks():
        return []
    columns = store.get(path)
    model, labels = read_model(store, gallery.attributes["model"]), len(columns["label"])
    count, found = min(labels, FACES if front_end.medium == "image" else CURVES), []
    for row in np.linspace(0, labels - 1, count).round().astype(int).tolist():
        picture = front_end.picture(gallery.signature(row), model)
        whose = columns["label"][row], int(columns["segments"][row])
        if picture.ndim == 2:
            grey_image(picture).save(file := BytesIO(), "PNG")
            found.append(Portrait(*whose, png=file.getvalue()))
        elif top := front_end.hertz:
            band = picture[: np.flatnonzero(picture).max(initial=1) + 1]
            hertz = top * (len(band) - 1) / (len(picture) - 1)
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
