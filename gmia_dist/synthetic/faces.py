"""Synthetic faces: Lambertian surfaces, each with its own relief and marks, lit at random."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Map = NDArray[np.float64]

SIZE = 96  # pixels along each side
AMBIENT = 0.08  # relative to the lamp
MAX_AZIMUTH, MAX_ELEVATION = 70.0, 35.0  # degrees of the lamp from the camera
NOISE = 0.01  # of white

_Y, _X = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j]


def write_faces(folder: Path, people: int, images: int, seed: int = 0) -> None:
    """Write `<label>/<n>.png`. A person and their first images depend on the seed alone."""
    for person in range(people):
        rng = np.random.default_rng([seed, person])
        albedo, normals = _face(rng)
        own = folder / f"person{person + 1:02d}"
        own.mkdir(parents=True, exist_ok=True)
        for n in range(images):
            pixels = np.clip(_photograph(albedo, normals, rng) * 255, 0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(own / f"{n + 1}.png", compress_level=1)


def _face(rng: np.random.Generator) -> tuple[Map, Map]:
    """A person's albedo, (SIZE, SIZE), and unit surface normals, (SIZE, SIZE, 3)."""

    def about(usual: float, share: float = 0.12) -> float:
        return usual * (1 + share * rng.uniform(-1, 1))

    def blob(x: float, y: float, width: float, height: float) -> Map:
        """A bump at (x, y), and another at (-x, y)."""
        return np.exp(-(((np.abs(_X) - x) / width) ** 2) - ((_Y - y) / height) ** 2)

    def mottle(cells: int) -> Map:
        coarse = Image.fromarray(rng.standard_normal((cells, cells), dtype=np.float32))
        return np.asarray(coarse.resize((SIZE, SIZE), Image.Resampling.BICUBIC), dtype=np.float64)

    eye_x, eye_y, nose_y, mouth_y = about(0.3), about(-0.2, 0.25), about(0.14, 0.3), about(0.5)
    head = 1 - (_X / about(0.78, 0.08)) ** 2 - (_Y / about(0.98, 0.05)) ** 2
    mouth = blob(0, mouth_y, about(0.24, 0.2), about(0.05, 0.3))
    relief = (
        0.5 * np.sqrt(np.maximum(head, 0))
        + about(0.16, 0.3) * blob(0, nose_y, about(0.11, 0.25), about(0.19, 0.2))
        - 0.07 * blob(eye_x, eye_y, 0.18, 0.12)
        + 0.03 * mouth
        + 0.008 * mottle(8)
    )
    skin = about(0.7, 0.2) * (1 + 0.04 * mottle(32))
    skin *= 1 - 0.9 * blob(eye_x, eye_y, about(0.09, 0.2), about(0.05, 0.2))
    skin *= 1 - about(0.6, 0.4) * blob(eye_x, eye_y - about(0.16, 0.2), about(0.16, 0.2), 0.03)
    skin *= 1 - 0.6 * mouth
    hair = about(-0.62, 0.2) + about(0.4, 0.9) * _X**2 + 0.03 * mottle(8) > _Y
    albedo = np.where(head > 0, np.where(hair, about(0.2, 0.6), skin), 0.25)

    down, right = np.gradient(relief, 2 / SIZE)
    normals = np.stack([-right, -down, np.ones_like(relief)], axis=-1)
    return albedo, normals / np.linalg.norm(normals, axis=-1, keepdims=True)


def _photograph(albedo: Map, normals: Map, rng: np.random.Generator) -> Map:
    """Lambert's law, albedo * (ambient + max(normal . lamp, 0)), with sensor noise."""
    azimuth, elevation = np.radians(rng.uniform(-1, 1, 2) * (MAX_AZIMUTH, MAX_ELEVATION))
    level = np.cos(elevation)
    lamp = np.array([np.sin(azimuth) * level, np.sin(elevation), np.cos(azimuth) * level])
    lit = albedo * (AMBIENT + np.maximum(normals @ lamp, 0))
    return rng.uniform(0.6, 1) * lit + NOISE * rng.standard_normal(lit.shape)
