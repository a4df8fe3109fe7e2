"""Undo each face's shift, scale and tilt, against an average face learned from the corpus.

A pose is (log scale, tilt in radians, shift right, shift down), with shifts as fractions of the
frame. The average face's outline is drawn in every pose of a grid, once, so that finding an image's
pose is one matrix product.
"""

import cmath
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from gmia_dist.frontends.base import Floats, unit_rows
from gmia_dist.frontends.face.descriptors import edges, log_brightness, pool, smooth
from gmia_dist.frontends.face.extractor import GRID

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


def learn_templates(images: Floats) -> Floats:
    """The outline of the images' average face in each of `POSES`, a row each."""
    images = images[:: -(-len(images) // SAMPLE)]
    outlines = _outlines(images)
    templates = _in_every_pose(outlines.mean(axis=0))
    for _ in range(ROUNDS):
        poses = _poses(outlines, templates)
        poses -= np.median(poses, axis=0)  # or else the average face drifts
        templates = _in_every_pose(_outlines(undo(images, poses)).mean(axis=0))
    return templates


def register(images: Floats, templates: Floats) -> Floats:
    """The images, moved onto the average face. With no templates they stay as they are."""
    return undo(images, _poses(_outlines(images), templates)) if len(templates) else images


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
        moved[at] = Image.fromarray(padded[at]).transform(
            (size, size),
            Image.Transform.AFFINE,
            (turn.real, -turn.imag, origin.real, turn.imag, turn.real, origin.imag),
            Image.Resampling.BILINEAR,
        )
    return moved


def _outlines(images: Floats) -> Floats:
    """The orientation of coarse edges, without their polarity: (n, 2, CELLS, CELLS)."""
    strength, direction = edges(smooth(log_brightness(images), 0.7, step=2), contrast_width=2.0)
    return pool(strength * direction * direction, width=0.8, step=1)


def _poses(outlines: Floats, templates: Floats) -> Floats:
    """The posterior mean of each pose, which falls between grid points and has no ties to break."""
    rows = unit_rows(outlines[..., ::2, ::2].reshape(len(outlines), -1))
    evidence = rows @ templates.T / np.float32(TEMPERATURE) + LOG_PRIOR
    evidence -= evidence.max(axis=1, keepdims=True)
    weights = np.exp(np.maximum(evidence, -30))
    return weights @ POSES / weights.sum(axis=1, keepdims=True)


def _in_every_pose(outline: Floats) -> Floats:
    canvas = np.pad(outline, ((0, 0), (REACH_RIGHT,) * 2, (REACH_RIGHT,) * 2))
    spare = REACH_RIGHT - REACH_DOWN
    templates = []
    for scale, tilt in product(LOG_SCALES, TILTS):
        real, imaginary = undo(canvas, np.array([[-scale, -tilt, 0, 0]] * 2, dtype=np.float32))
        field = (real + 1j * imaginary) * cmath.exp(2j * tilt)  # edges turn with the face
        posed = np.stack([field.real, field.imag])[:, spare:-spare]
        shifted = sliding_window_view(posed, (CELLS, CELLS), axis=(1, 2))[..., ::2, ::2]
        templates.append(np.moveaxis(shifted, 0, 2).reshape(-1, outline.size // 4))
    return unit_rows(np.concatenate(templates))
