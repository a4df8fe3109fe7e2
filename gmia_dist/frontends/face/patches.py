"""Cut maps into patches, and discount the ways in which one person's patch varies.

Patches come as (patches, n, values): a GMIA problem for each part of the face.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.frontends.base import Floats

NUISANCE_RANK = 32  # directions of within-person variation that are kept for each patch
NUISANCE_FLOOR = 0.01  # of the within-person variance; added to that of every direction
FAINT = 0.05  # the length below which a patch is blank, and is not scaled up
POWER_STEPS = 3
MEAN_PRIOR = 8  # people; the average of fewer is too much like each of them to subtract in full


class Part(NamedTuple):
    """One kind of map, and how it is cut."""

    name: str
    channels: int
    size: int  # cells along each side of the map
    across: int  # patches along each side of the map

    @property
    def length(self) -> int:
        return self.channels * self.size**2

    @property
    def patches(self) -> int:
        return self.across**2

    def cut(self, maps: Floats) -> Floats:
        """(n, channels, size, size) maps as patches of unit length."""
        side = self.size // self.across
        tiles = maps.reshape(-1, self.channels, self.across, side, self.across, side)
        return _level(tiles.transpose(2, 4, 0, 1, 3, 5).reshape(self.patches, len(maps), -1))

    def join(self, patches: Floats) -> Floats:
        """Patches put back together as maps."""
        side = self.size // self.across
        tiles = patches.reshape(self.across, self.across, -1, self.channels, side, side)
        return tiles.transpose(2, 3, 0, 4, 1, 5).reshape(-1, self.channels, self.size, self.size)


def end_to_end(parts: Sequence[Floats]) -> Floats:
    """All the patches of each image as one row."""
    return np.hstack([part.transpose(1, 0, 2).reshape(part.shape[1], -1) for part in parts])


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
        """The patches of length about 1 that `apply` takes to these."""
        kept = 1 - np.vecdot(self.nuisance, self.nuisance)[:, None]
        own = _level(whitened + whitened @ self.nuisance.mT / kept @ self.nuisance)
        return self.mean + np.sqrt(1 - np.vecdot(self.mean, self.mean))[..., None] * own


def _level(patches: Floats) -> Floats:
    """Scale patches to length 1, without making much of the rounding errors in blank ones."""
    return patches / np.sqrt(np.maximum(np.vecdot(patches, patches), FAINT**2))[..., None]
