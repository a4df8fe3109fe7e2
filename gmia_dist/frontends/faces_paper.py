"""The mutual faces of Claussen, Rosca and Damper (2011), sections 5 and 6.1."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import msgspec
import numpy as np

from gmia_dist.frontends.base import Floats, Group, Method, Model, unit_rows
from gmia_dist.frontends.face.extractor import GRID, as_images
from gmia_dist.solvers import Solution

BORDER = GRID // 8  # pixels over which the boundary filter rises from 0 to 1


class PaperFaces(Method, frozen=True, kw_only=True):
    """GMIA on each row and on each column of high-passed images, scored by correlation."""

    cutoff: Annotated[float, msgspec.Meta(ge=0.1, le=GRID / 2)] = 3.0  # cycles across the face

    calibrated: ClassVar[bool] = False

    def filtered(self, group: Group) -> Floats:
        """The images with each column centred, through the filter 1 - exp(-f^2 / 2 cutoff^2)."""
        images = as_images(group)
        spectra = np.fft.rfft2(images - images.mean(axis=1, keepdims=True))
        cycles = np.hypot(np.fft.fftfreq(GRID)[:, None], np.fft.rfftfreq(GRID)) * GRID
        spectra *= 1 - np.exp(-0.5 * (cycles / self.cutoff) ** 2)
        return np.fft.irfft2(spectra).astype(np.float32, copy=False)

    def problems(self, group: Group, model: Model) -> list[Floats]:
        images = self.filtered(group)
        return [unit_rows(images.transpose(1, 0, 2)), unit_rows(images.transpose(2, 0, 1))]

    def combine(self, solutions: Sequence[Solution], model: Model) -> Floats:
        rows, columns = solutions
        return (rows.signature + columns.signature.T).ravel()

    def probes(self, groups: Sequence[Group], model: Model) -> Floats:
        """A single image is compared as it is, and several as their mutual face."""
        return np.stack(
            [
                self.filtered(group).ravel()
                if sum(map(len, group)) == 1
                else self.signatures([group], model).signature[0]
                for group in groups
            ]
        )

    def score(self, probes: Floats, signatures: Floats, norms: Floats, model: Model) -> Floats:
        """sqrt((rows^2 + columns^2) / 2), of the mean correlations of rows and of columns.

        A negative correlation counts as 0: its square would make an inverted face a match.
        """
        ours, theirs = _fade_boundary(probes), _fade_boundary(signatures)
        rows = _standardise(ours) @ _standardise(theirs).T
        columns = _standardise(ours.mT) @ _standardise(theirs.mT).T
        return np.hypot(np.maximum(rows, 0), np.maximum(columns, 0)) / np.float32(GRID * 2**0.5)

    def picture(self, signature: Floats, model: Model) -> Floats:
        """The mutual face."""
        return signature.reshape(GRID, GRID)


def _fade_boundary(faces: Floats) -> Floats:
    """Faces under a Tukey window, as (n, GRID, GRID)."""
    to_edge = np.minimum(np.arange(GRID), np.arange(GRID)[::-1]) + 0.5
    window = (np.sin(np.pi / 2 * np.minimum(to_edge / BORDER, 1)) ** 2).astype(np.float32)
    return faces.reshape(-1, GRID, GRID) * np.outer(window, window)


def _standardise(faces: Floats) -> Floats:
    """Faces as vectors whose inner product is the sum of the correlations of their rows."""
    return unit_rows(faces - faces.mean(axis=2, keepdims=True)).reshape(len(faces), GRID * GRID)
