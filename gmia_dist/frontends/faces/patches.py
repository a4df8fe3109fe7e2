"""A face's maps cut into patches, as (patches, images, values): a GMIA problem for each."""

import numpy as np
from numpy.typing import NDArray

from gmia_dist.frontends.faces import descriptors
from gmia_dist.frontends.faces.grid import GRID
from gmia_dist.scoring.method import Floats, unit_rows
from gmia_dist.scoring.whitening import label_means

TEXTURE_ACROSS, SHAPE_ACROSS = 8, 2  # patches along each side of a face
TEXTURE_LENGTH = GRID**2 + 2 * (GRID // 2) ** 2  # detail and lines
SHAPE_SIDE = GRID // 4 // SHAPE_ACROSS  # cells along each side of a patch
FAINT = 0.05  # the length below which a patch is blank, and is not scaled up
MEAN_PRIOR = 8  # people; the average of fewer is too much like each of them to subtract in full
MIN_TARGETS = 5  # images that have another of their person, to tell a separation


def texture(images: Floats, edges: Floats) -> Floats:
    """Each patch's detail and then its `lines`, equally long."""
    halves = [_cut(maps, TEXTURE_ACROSS) for maps in (descriptors.detail(images), edges)]
    return np.concatenate(halves, axis=2) * np.float32(0.5**0.5)


def shape(images: Floats) -> Floats:
    return _cut(descriptors.shape(images), SHAPE_ACROSS)


def detail_of(patches: Floats) -> Floats:
    """The detail map in the `texture` of one image."""
    side = GRID // TEXTURE_ACROSS
    tiles = patches[..., : side**2].reshape(TEXTURE_ACROSS, TEXTURE_ACROSS, side, side)
    return tiles.swapaxes(1, 2).reshape(GRID, GRID)


def best_shifts(probes: Floats, signatures: Floats) -> Floats:
    """The products of rows of `shape` patches, where each patch may move by a cell each way."""
    count = SHAPE_ACROSS**2
    ours = probes.reshape(len(probes), count, -1)
    theirs = signatures.reshape(len(signatures), count, -1, SHAPE_SIDE, SHAPE_SIDE)
    scores = np.zeros((len(probes), len(signatures)), dtype=np.float32)
    for patch in range(count):
        padded = np.pad(theirs[:, patch], ((0, 0), (0, 0), (1, 1), (1, 1)))
        best = np.full_like(scores, -np.inf)
        for y, x in np.ndindex(3, 3):
            moved = padded[..., y : y + SHAPE_SIDE, x : x + SHAPE_SIDE].reshape(len(padded), -1)
            np.maximum(best, ours[:, patch] @ moved.T, out=best)
        scores += best
    return scores


def separation(patches: Floats, labels: NDArray[np.intp]) -> float:
    """The gap between target and impostor scores, over the sum of their spreads.

    Each image is compared with each label's mean, less itself. NaN if there are too few to tell.
    Nothing is whitened, since whitening would flatter the images that it was learned from.
    """
    people, labels = np.unique_inverse(labels)
    own = labels[:, None] == np.arange(len(people))
    targets = own & (own.sum(axis=0) > 1)
    if len(people) < 2 or targets.sum() < MIN_TARGETS:
        return np.nan
    rows = patches.swapaxes(0, 1).reshape(len(labels), -1)
    rows = rows - label_means(rows, labels).sum(axis=0) / (len(people) + MEAN_PRIOR)
    sums = own.T.astype(np.float32) @ rows
    products = rows @ sums.T
    square = np.vecdot(rows, rows)[:, None]
    # |sum - row|^2 = |sum|^2 - 2 sum.row + |row|^2
    lengths = (np.vecdot(sums, sums) - own * (2 * products - square)) * square
    scores = (products - own * square) / np.sqrt(np.maximum(lengths, 1e-6))
    # These quantiles lie one standard deviation from a Gaussian's mean, and ignore a few outliers.
    low, target = np.quantile(scores[targets], [0.16, 0.5])
    impostor, high = np.quantile(scores[~own], [0.5, 0.84])
    return float((target - impostor) / (target - low + high - impostor + 1e-6))


def _cut(maps: Floats, across: int) -> Floats:
    """(n, channels, size, size) maps as patches of unit length."""
    count, channels, size, _ = maps.shape
    tiles = maps.reshape(count, channels, across, size // across, across, size // across)
    return unit_rows(tiles.transpose(2, 4, 0, 1, 3, 5).reshape(across**2, count, -1), FAINT)
