import numpy as np
import pytest

from gmia_dist.frontends.faces import descriptors, patches
from gmia_dist.frontends.faces.grid import GRID
from gmia_dist.frontends.faces.registration import Registration, undo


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


def test_patches_hold_tiles_of_the_detail_map(face_segments):
    image = face_segments[0, 0].reshape(1, GRID, GRID)
    joined = patches.detail_of(patches.texture(image, descriptors.lines(image)))
    tile = descriptors.detail(image)[0, 0, 16:24, 40:48]
    np.testing.assert_allclose(
        joined[16:24, 40:48], tile / np.linalg.norm(tile) / 2**0.5, atol=1e-5
    )


def test_each_patch_of_a_shape_may_move_by_a_cell():
    probe, signatures = np.zeros((1, 4, 9, 8, 8), "f4"), np.zeros((2, 4, 9, 8, 8), "f4")
    probe[0, :, 2, 4, 4] = 1
    signatures[0, 0, 2, 3, 5] = signatures[0, 1, 2, 5, 4] = signatures[1, :, 2, 4, 6] = 1
    assert patches.best_shifts(probe.reshape(1, -1), signatures.reshape(2, -1)).tolist() == [[2, 0]]


def test_separation_leaves_each_row_out_of_its_own_mean():
    rng, labels = np.random.default_rng(0), np.arange(200) // 4
    noise = rng.normal(size=(1, 200, 400)).astype(np.float32)
    people = rng.normal(size=(50, 400)).astype(np.float32)[labels]
    assert abs(patches.separation(noise, labels)) < 0.2
    assert patches.separation(noise + people, labels) > 4
    assert np.isnan(patches.separation(noise, np.arange(200)))
