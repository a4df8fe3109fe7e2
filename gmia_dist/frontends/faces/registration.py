"""Undo each face's shift, scale and tilt, against an average face learned from the corpus.

A pose is (log scale, tilt in radians, shift right, shift down), with shifts as fractions of the
frame. The average face's outline is drawn in every pose of a grid, once, so that finding an image's
pose is one matrix product. A Gauss-Newton step on the unblurred edges then refines it.
"""

import cmath
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from gmia_dist.frontends.faces.descriptors import lines, smooth
from gmia_dist.frontends.faces.grid import GRID
from gmia_dist.scoring.method import Floats, unit_rows

CELLS = GRID // 2  # along each side of an outline; shifts are tried a cell apart
REACH_RIGHT, REACH_DOWN = 8, 5  # cells, each way
LOG_SCALES = np.linspace(-0.12, 0.12, 5)
TILTS = np.radians(np.linspace(-12, 12, 5))
POSES = np.array(
    [
        (scale, tilt, right / CELLS, down / CELLS)
        for scale, tilt, down, right in product(
            LOG_SCALES,
            TILTS,
            range(REACH_DOWN, -REACH_DOWN - 1, -1),
            range(REACH_RIGHT, -REACH_RIGHT - 1, -1),
        )
    ],
    dtype=np.float32,
)
POSE_SPREAD = np.array([0.085, 0.14, 0.14, 0.105], dtype=np.float32)  # of the Gaussian prior
LOG_PRIOR = -0.5 * ((POSES / POSE_SPREAD) ** 2).sum(axis=1)
TEMPERATURE = 0.01  # the gain in correlation that makes a pose e times as likely
ROUNDS = 3  # of registering the sample and averaging it again
SAMPLE = 128  # images that the average face is learned from
NUDGE = np.array([2, 2, 1, 1], dtype=np.float32) / GRID  # each moves a face by about a pixel
MAX_NUDGES = 1.5  # in the refinement, as the linear model holds no further
MIN_LIKENESS = 0.2  # to the average face; dividing by less would blow up a step


class Registration(NamedTuple):
    """What finds a face's pose."""

    templates: Floats  # (poses, values): the average outline in each of `POSES`
    regression: Floats  # (values, 5): from `lines` to four nudges, and the likeness they scale with

    @classmethod
    def learn(cls, images: Floats, edges: Floats) -> "Registration":
        step = -(-len(images) // SAMPLE)
        images, outlines = images[::step], _outlines(edges[::step])
        average = outlines.mean(axis=0)
        for _ in range(ROUNDS):
            poses = _search(outlines, _in_every_pose(average))
            poses -= np.median(poses, axis=0)  # or else the average face drifts
            edges = lines(undo(images, poses))
            average = _outlines(edges).mean(axis=0)
        sharp = edges.mean(axis=0)
        slopes = [(_posed(sharp, nudge) - _posed(sharp, -nudge)) / 2 for nudge in np.diag(NUDGE)]
        basis = np.stack([*slopes, sharp]).reshape(len(NUDGE) + 1, -1)
        return cls(_in_every_pose(average), np.linalg.pinv(basis, rtol=1e-3))

    def poses(self, images: Floats, edges: Floats, finely: bool = True) -> Floats:
        """The pose of each image, given their `lines`."""
        poses = _search(_outlines(edges), self.templates)
        if not finely:
            return poses
        fit = lines(undo(images, poses)).reshape(len(images), -1) @ self.regression
        nudges = fit[:, :-1] / np.maximum(fit[:, -1:], MIN_LIKENESS)
        return poses + np.clip(nudges, -MAX_NUDGES, MAX_NUDGES) * NUDGE

    def apply(self, images: Floats, edges: Floats, finely: bool) -> Floats:
        """The images, moved onto the average face. Shape can do without the last pixel."""
        return undo(images, self.poses(images, edges, finely))


def undo(maps: Floats, poses: Floats) -> Floats:
    """Resample square maps so that what was in each pose is upright and central."""
    size = maps.shape[-1]
    margin = size // 2
    centre = complex(size, size) / 2
    padded = np.pad(maps, ((0, 0), (margin, margin), (margin, margin)), mode="edge")
    moved = np.empty_like(maps)
    for at, (scale, tilt, right, down) in enumerate(poses.tolist()):
        turn = cmath.exp(complex(scale, tilt))
        origin = complex(margin, margin) + centre + complex(right, down) * size - turn * centre
        image = Image.fromarray(padded[at]).transform(
            (size, size),
            Image.Transform.AFFINE,
            (turn.real, -turn.imag, origin.real, turn.imag, turn.real, origin.imag),
            Image.Resampling.BILINEAR,
        )
        moved[at] = np.asarray(image)
    return moved


def _outlines(edges: Floats) -> Floats:
    """`lines` maps, blurred enough to match between the points of the grid of poses."""
    return smooth(edges, width=0.75)


def _search(outlines: Floats, templates: Floats) -> Floats:
    """The posterior mean of each pose, which falls between grid points and has no ties to break."""
    rows = unit_rows(outlines[..., ::2, ::2].reshape(len(outlines), -1))
    evidence = rows @ templates.T / np.float32(TEMPERATURE) + LOG_PRIOR
    evidence -= evidence.max(axis=1, keepdims=True)
    weights = np.exp(np.maximum(evidence, -30))
    return weights @ POSES / weights.sum(axis=1, keepdims=True)


def _posed(edges: Floats, pose: Floats) -> Floats:
    """A `lines` map as it would be in this pose."""
    real, imaginary = undo(edges, np.stack([-pose, -pose]))
    field = (real + 1j * imaginary) * cmath.exp(2j * pose[1].item())  # edges turn with the face
    return np.stack([field.real, field.imag])


def _in_every_pose(outline: Floats) -> Floats:
    canvas = np.pad(outline, ((0, 0), (REACH_RIGHT,) * 2, (REACH_RIGHT,) * 2))
    spare = REACH_RIGHT - REACH_DOWN
    templates = []
    for scale, tilt in product(LOG_SCALES, TILTS):
        posed = _posed(canvas, np.array([scale, tilt, 0, 0]))[:, spare:-spare]
        shifted = sliding_window_view(posed, (CELLS, CELLS), axis=(1, 2))[..., ::2, ::2]
        templates.append(np.moveaxis(shifted, 0, 2).reshape(-1, outline.size // 4))
    return unit_rows(np.concatenate(templates))
