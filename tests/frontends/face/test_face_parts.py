import numpy as np
import pytest

from gmia_dist.frontends.base import unit_rows
from gmia_dist.frontends.face import descriptors, fusion, patches
from gmia_dist.frontends.face.extractor import GRID
from gmia_dist.frontends.face.registration import Registration, undo


def test_smoothing_is_a_gaussian_filter():
    from scipy.ndimage import gaussian_filter

    image = np.random.default_rng(0).random((GRID, GRID), dtype=np.float32)
    difference = descriptors.smooth(image, 1.5) - gaussian_filter(image, 1.5, truncate=6)
    assert np.abs(difference[9:-9, 9:-9]).max() < 1e-5


@pytest.mark.parametrize("angle", [0.3, 0.3 + np.pi, 2.0])
def test_edge_maps_hold_multiples_of_the_gradient_direction(angle):
    y, x = np.mgrid[:GRID, :GRID] - GRID / 2
    ramp = np.exp(0.03 * (x * np.cos(angle) + y * np.sin(angle)), dtype=np.float32)[None]
    lines = complex(*descriptors.lines(ramp)[0, :, 16, 16])
    assert lines / abs(lines) == pytest.approx(np.exp(2j * angle), abs=1e-3)
    harmonics = descriptors.shape(ramp)[0, 1:, 8, 8].copy().view(np.complex64)
    expected = np.exp(1j * angle * np.arange(1, 5))
    np.testing.assert_allclose(harmonics / np.abs(harmonics), expected, atol=1e-3)


@pytest.mark.parametrize("axis", range(4))
def test_registration_finds_a_known_pose(face_segments, axis):
    images = face_segments[:, :4].reshape(-1, GRID, GRID)
    registration = Registration.learn(images, descriptors.lines(images))
    change = np.zeros((len(images), 4), dtype=np.float32)
    change[:, axis] = 0.08
    before, after = (
        registration.poses(each, descriptors.lines(each))
        for each in (images, undo(images, -change))
    )
    np.testing.assert_allclose(np.median(after - before, axis=0), change[0], atol=0.025)


def test_mirrored_lines_are_the_lines_of_the_mirror_image(face_segments):
    images = face_segments[0].reshape(-1, GRID, GRID)
    mirrored = descriptors.mirror_lines(descriptors.lines(images))
    np.testing.assert_allclose(mirrored, descriptors.lines(images[..., ::-1]), atol=1e-4)


def test_patches_are_tiles_and_join_again():
    part = patches.Part("test", channels=2, size=6, across=3)
    maps = np.random.default_rng(0).choice([-1, 1], (5, 2, 6, 6)).astype(np.float32)
    cut = part.cut(maps) * 8**0.5
    np.testing.assert_allclose(cut[5, 3], maps[3, :, 2:4, 4:6].ravel(), rtol=1e-6)
    np.testing.assert_allclose(part.join(cut), maps, rtol=1e-6)


def test_whitening_is_the_inverse_root_of_the_floored_scatter():
    rows = unit_rows(np.random.default_rng(0).normal(size=(1, 24, 50)) + 1)
    whitening = patches.Whitening.learn(rows, np.arange(24) // 6)
    by_label = rows.reshape(4, 6, 50).astype(np.float64)
    residuals = (by_label - by_label.mean(axis=1, keepdims=True)).reshape(24, 50)
    scatter = residuals.T @ residuals
    values, basis = np.linalg.eigh(np.eye(50) + scatter / (0.01 * scatter.trace()))
    centred = rows[0] - rows[0].mean(axis=0) * 4 / (4 + 8)
    expected = unit_rows(centred @ (basis / np.sqrt(values)) @ basis.T)
    np.testing.assert_allclose(whitening.apply(rows)[0], expected, atol=1e-4)


def test_t_norm_is_the_same_whether_or_not_the_probe_is_in_the_cohort():
    strangers = np.tile(np.float32([0.1, 0.3]), 5)[None]  # mean 0.2, spread 0.1
    for cohort in (strangers, np.hstack([strangers, np.float32([[0.9]])])):
        found = fusion.t_norm(np.float32([[0.2, 0.5]]), cohort, usual_spread=0.1)
        np.testing.assert_allclose(found, [[0, 3]], atol=1e-5)


def test_separation_leaves_each_row_out_of_its_own_mean():
    rng, labels = np.random.default_rng(0), np.arange(200) // 4
    noise = rng.normal(size=(200, 400)).astype(np.float32)
    people = rng.normal(size=(50, 400)).astype(np.float32)[labels]
    assert abs(fusion.separation(noise, labels)) < 0.2
    assert fusion.separation(noise + people, labels) > 4
    assert fusion.separation(noise, np.arange(200)) is None
