"""Cut maps into patches, and discount the ways in which one person's patch varies.

Patches come as (patches, n, values): a GMIA problem for each part of the face.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.frontends.base import Floats

NUISANCE_RANK = 32  # directions of within-person variation that are kept for each patch
NUISANCE_FLOOR = 0.01  # of the within-person variance; added to that of every direction
FAINT = 0.05  # the length below which a patch is blank, and is not scaled up
POWER_STEPS = 3
MEAN_PRIOR = 8  # people; the average of fewer is too much like each of them to subtract in full


def cut(maps: Floats, across: int) -> Floats:
    """(n, channels, size, size) maps as `across` x `across` patches of unit length."""
    n, channels, size, _ = maps.shape
    tiles = maps.reshape(n, channels, across, size // across, across, size // across)
    return _level(tiles.transpose(2, 4, 0, 1, 3, 5).reshape(across * across, n, -1))


def join(patches: Floats) -> Floats:
    """The (size, size) map that `cut` made these patches from, if it had one channel."""
    across, side = math.isqrt(len(patches)), math.isqrt(patches.shape[-1])
    tiles = patches.reshape(across, across, side, side)
    return tiles.transpose(0, 2, 1, 3).reshape(across * side, across * side)


def shifts(maps: Floats, reach: int) -> Floats:
    """The maps moved by up to `reach` cells each way, as one stack: (shifts * n, ...)."""
    size = maps.shape[-1]
    padded = np.pad(maps, ((0, 0), (0, 0), (reach, reach), (reach, reach)))
    offsets = np.ndindex(2 * reach + 1, 2 * reach + 1)
    return np.concatenate([padded[..., y : y + size, x : x + size] for y, x in offsets])


def label_means(patches: Floats, labels: NDArray[np.intp]) -> Floats:
    """The mean patches of labels 0, 1, 2, ...: (patches, labels, values)."""
    members = (labels == np.arange(labels.max() + 1)[:, None]).astype(np.float32)
    return members / members.sum(axis=1, keepdims=True) @ patches


def common_mean(patches: Floats, labels: NDArray[np.intp]) -> Floats:
    """The average person's patches, shrunk towards zero: (patches, 1, values)."""
    means = label_means(patches, labels)
    return means.sum(axis=1, keepdims=True) / np.float32(means.shape[1] + MEAN_PRIOR)


class Whitening(NamedTuple):
    """Within-class covariance normalisation of each patch, at low rank."""

    mean: Floats  # (patches, 1, values)
    nuisance: Floats  # (patches, rank, values): orthogonal rows V, such that C^-1/2 = I - V'V

    @classmethod
    def learn(cls, patches: Floats, labels: NDArray[np.intp]) -> "Whitening":
        residuals = patches - label_means(patches, labels)[:, labels]
        # Subspace iteration finds the leading directions at a fraction of the cost of an SVD.
        size = (len(labels), NUISANCE_RANK)
        mixes = np.random.default_rng(0).standard_normal(size, dtype=np.float32)
        for _ in range(POWER_STEPS):
            basis = np.linalg.qr(residuals.mT @ mixes).Q
            mixes = residuals @ basis
        variances, turn = np.linalg.eigh(mixes.mT @ mixes)
        floor = NUISANCE_FLOOR * np.einsum("pnv,pnv->p", residuals, residuals)[:, None] + 1e-6
        removed = 1 - 1 / np.sqrt(1 + np.maximum(variances, 0) / floor)
        return cls(
            common_mean(patches, labels),
            np.sqrt(removed)[..., None] * (basis @ turn).mT,
        )

    def apply(self, patches: Floats) -> Floats:
        centred = patches - self.mean
        centred -= centred @ self.nuisance.mT @ self.nuisance
        return _level(centred)

    def restore(self, whitened: Floats) -> Floats:
        """Patches that `apply` would take to about these, but with their nuisance still damped."""
        # A unit patch's share outside the mean is sqrt(1 - |mean|^2) long.
        share = np.sqrt(np.maximum(1 - np.vecdot(self.mean, self.mean), 0))[..., None]
        return self.mean + share * whitened


def _level(patches: Floats) -> Floats:
    """Scale patches to length 1, without making much of the rounding errors in blank ones."""
    return patches / np.sqrt(np.maximum(np.vecdot(patches, patches), FAINT**2))[..., None]
