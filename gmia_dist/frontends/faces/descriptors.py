"""Maps of a face that change little with the light. Images come in stacks, (n, GRID, GRID).

Light multiplies a face by a factor that is smooth except at the edges of shadows. So each map
starts from differences of log brightness, and divides them by their local size. Widths are the
standard deviations of Gaussians, in pixels of the map that they smooth.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from gmia_dist.scoring.method import Floats

Complex = NDArray[np.complex64]

BLACK_LEVEL = 0.01  # of the brightest pixel; keeps the logarithm of shadows finite
FLAT_SLOPE = 0.01  # log brightness per pixel; weaker contrast is not amplified
FINE_CONTRAST_WIDTH = 1.5
SHAPE_CONTRAST_WIDTH = 8.0
DETAIL_WIDTH = 0.4
HARMONICS = 4  # of the edge direction; as fine as a histogram of nine bins


def smooth(maps: Floats, width: float, step: int = 1) -> Floats:
    """Gaussian smoothing of the last two axes, keeping one value for each `step` pixels."""
    kernel = _gaussian(maps.shape[-1], width, step)
    return _along_rows(kernel @ maps, kernel)


def _along_rows(maps: Floats, kernel: Floats) -> Floats:
    return (maps.reshape(-1, maps.shape[-1]) @ kernel.T).reshape(*maps.shape[:-1], -1)


@cache
def _gaussian(size: int, width: float, step: int) -> Floats:
    centres = np.arange(0, size, step) + (step - 1) / 2
    kernel = np.exp(-0.5 * ((centres[:, None] - np.arange(size)) / width) ** 2)
    kernel[kernel < 1e-6] = 0  # subnormal numbers make products slow
    return (kernel / kernel.sum(axis=1, keepdims=True)).astype(np.float32)


def log_brightness(images: Floats) -> Floats:
    return np.log(images + np.float32(BLACK_LEVEL))


def edges(logs: Floats, contrast_width: float) -> tuple[Floats, Complex]:
    """Each pixel's gradient: its size relative to those around it, and its direction e^(i a)."""
    down, right = np.gradient(logs, axis=(-2, -1))
    size = np.sqrt(down * down + right * right)
    inverse = 1 / (size + np.float32(1e-9))
    direction = np.empty(logs.shape, dtype=np.complex64)
    direction.real, direction.imag = right * inverse, down * inverse
    return size / (smooth(size, contrast_width) + np.float32(FLAT_SLOPE)), direction


def pool(field: Complex, width: float, step: int) -> Floats:
    """Smooth a complex field, as two maps: (n, 2, size / step, size / step)."""
    kernel = _gaussian(field.shape[-1], width, step)
    down = (kernel @ field.view(np.float32)).reshape(len(field), len(kernel), -1, 2)
    return _along_rows(down.transpose(0, 3, 1, 2), kernel)


def detail(images: Floats) -> Floats:
    """The finest light and dark marks, as a difference of Gaussians: (n, 1, GRID, GRID)."""
    logs = log_brightness(images)
    band = smooth(logs, DETAIL_WIDTH) - smooth(logs, 2 * DETAIL_WIDTH)
    contrast = smooth(np.abs(band), FINE_CONTRAST_WIDTH) + np.float32(FLAT_SLOPE / 3)
    return (band / contrast)[:, None]


def shade(band: Floats) -> Floats:
    """A `detail` map with some of the coarser shading put back, for the eye."""
    return 0.25 * band + np.sum([width * smooth(band, width) for width in (1, 2, 4)], axis=0)


def lines(images: Floats) -> Floats:
    """The orientation of fine edges: (n, 2, GRID / 2, GRID / 2).

    Doubling the angle drops an edge's polarity, which flips when the light changes sides.
    """
    strength, direction = edges(log_brightness(images), FINE_CONTRAST_WIDTH)
    return pool(strength * direction * direction, width=0.7, step=2)


def mirror_lines(maps: Floats) -> Floats:
    """The `lines` of mirror images, from those of the images: e^(2i a) becomes its conjugate."""
    return maps[..., ::-1] * np.array([1, -1], dtype=np.float32)[:, None, None]


def shape(images: Floats) -> Floats:
    """Each cell's histogram of edge directions, as harmonics: (n, 9, GRID / 4, GRID / 4)."""
    strength, direction = edges(smooth(log_brightness(images), 0.6), SHAPE_CONTRAST_WIDTH)
    total = smooth(strength, width=2.0, step=4)[:, None]
    maps = [total - total.mean(axis=(2, 3), keepdims=True)]
    harmonic = strength.astype(np.complex64)
    for _ in range(HARMONICS):
        harmonic *= direction
        maps.append(pool(harmonic, width=2.0, step=4))
    return np.concatenate(maps, axis=1)
