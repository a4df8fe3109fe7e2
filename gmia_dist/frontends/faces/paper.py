"""The mutual faces of Claussen, Rosca and Damper (2011), sections 5 and 6.1."""

from typing import Annotated, ClassVar

import msgspec
import numpy as np

from gmia_dist.frontends.faces.grid import GRID, FaceGrid, as_images
from gmia_dist.scoring.method import Floats, Group, Model, unit_rows

BORDER = GRID // 8  # pixels over which the boundary filter rises from 0 to 1


class PaperFaces(FaceGrid, frozen=True, kw_only=True):
    """GMIA on each row and on each column of high-passed images, scored by correlation."""

    cutoff: Annotated[float, msgspec.Meta(ge=0.1, le=GRID / 2)] = 3.0  # cycles across the face

    enroll_settings: ClassVar[tuple[str, ...]] = ("cutoff",)
    gives_llr: ClassVar[bool] = False

    def filtered(self, group: Group) -> Floats:
        """The images with each column centred, through the filter 1 - exp(-f^2 / 2 cutoff^2)."""
        images = as_images(group)
        spectra = np.fft.rfft2(images - images.mean(axis=1, keepdims=True))
        cycles = np.hypot(np.fft.fftfreq(GRID)[:, None], np.fft.rfftfreq(GRID)) * GRID
        spectra *= 1 - np.exp(-0.5 * (cycles / self.cutoff) ** 2)
        return np.fft.irfft2(spectra).astype(np.float32, copy=False)

    def problems(self, group: Group, model: Model) -> list[Floats]:
        images = self.filtered(group)
        return [unit_rows(np.concatenate([images.transpose(1, 0, 2), images.transpose(2, 0, 1)]))]

    def signatures(self, solutions: Floats) -> Floats:
        rows, columns = solutions.reshape(-1, 2, GRID, GRID).swapaxes(0, 1)
        return unit_rows((rows + columns.mT).reshape(len(solutions), -1))

    def similarity(self, kind: int, probes: Floats, signatures: Floats) -> Floats:
        """sqrt((rows^2 + columns^2) / 2), of the mean correlations of rows and of columns.

        A negative correlation counts as 0: its square would make an inverted face a match.
        """
        ours = _fade_boundary(probes)  # of each probe: its rows, then its columns
        theirs = _fade_boundary(signatures)
        rows = _standardise(ours[::2]) @ _standardise(theirs).T
        columns = _standardise(ours[1::2]) @ _standardise(theirs.mT).T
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
