import numpy as np

from gmia_dist.frontends.faces.grid import GRID
from gmia_dist.frontends.faces.paper import PaperFaces
from gmia_dist.scoring.backend import Backend
from gmia_dist.scoring.method import unit_rows
from tests import arrays

METHOD = Backend(PaperFaces())


def filtered_images(images):
    return PaperFaces().filtered(*arrays.as_groups([images]))


def test_the_filter_has_its_stated_gain():
    wave = np.tile(np.cos(2 * np.pi * 3 * np.arange(GRID) / GRID)[:, None], GRID)
    stripes = np.arange(GRID) % 5  # constant down each column, so centring removes it
    filtered = filtered_images([(wave + stripes).reshape(1, -1).astype(np.float32)])
    np.testing.assert_allclose(filtered[0], (1 - np.exp(-0.5)) * wave, atol=1e-5)


def test_the_mutual_face_is_the_sum_of_row_and_column_gmia(face_segments):
    def by_rows(images):
        rows = unit_rows(images.transpose(1, 0, 2)).astype(np.float64)
        return unit_rows(np.linalg.pinv(rows).sum(axis=2))

    images = filtered_images(face_segments[0])
    signature = arrays.signatures(Backend(PaperFaces(lam=0)), face_segments[:1], {})[0]
    expected = by_rows(images) + by_rows(images.mT).T
    picture = PaperFaces().picture(signature, {})
    np.testing.assert_allclose(picture, expected / np.linalg.norm(expected), atol=1e-4)


def test_the_score_combines_mean_correlations_of_rows_and_columns(face_segments):
    from scipy.signal.windows import tukey

    first, second = filtered_images(face_segments[0, :2])
    window = tukey(2 * GRID + 1, 0.25)[1::2]
    a, b = first * np.outer(window, window), second * np.outer(window, window)
    rows, columns = (np.corrcoef(x, y).diagonal(GRID).mean() for x, y in ((a, b), (a.T, b.T)))
    probe = METHOD.solutions(arrays.as_groups(face_segments[:1, :1]), {})
    found = PaperFaces().similarity(0, probe, np.stack([second, first, -first]).reshape(3, -1))
    np.testing.assert_allclose(found[0], [np.sqrt((rows**2 + columns**2) / 2), 1, 0], atol=1e-5)


def test_single_images_and_groups_find_their_person(face_segments):
    probes = [*face_segments[:, 4:5], *face_segments[:, 4:]]
    found = arrays.score(METHOD, probes, face_segments[:, :4], {})
    assert np.mean(found.argmax(axis=1) == np.arange(20) % 10) >= 0.7
