import numpy as np

from gmia_dist.frontends.base import unit_rows
from gmia_dist.frontends.face.extractor import GRID
from gmia_dist.frontends.faces_paper import PaperFaces

METHOD = PaperFaces()


def score(probes, signatures):
    return METHOD.score(probes, signatures, METHOD.norms(signatures, {}), {})


def test_the_filter_has_its_stated_gain():
    wave = np.tile(np.cos(2 * np.pi * 3 * np.arange(GRID) / GRID)[:, None], GRID)
    stripes = np.arange(GRID) % 5  # constant down each column, so centring removes it
    filtered = METHOD.filtered([(wave + stripes).reshape(1, -1).astype(np.float32)])
    np.testing.assert_allclose(filtered[0], (1 - np.exp(-0.5)) * wave, atol=1e-5)


def test_the_mutual_face_is_the_sum_of_row_and_column_gmia(face_segments):
    def by_rows(images):
        rows = unit_rows(images.transpose(1, 0, 2)).astype(np.float64)
        return unit_rows(np.linalg.pinv(rows).sum(axis=2))

    images = METHOD.filtered(face_segments[0])
    signature = PaperFaces(lam=0).signatures(face_segments[:1], {}).signature[0]
    expected = by_rows(images) + by_rows(images.mT).T
    picture = METHOD.picture(signature, {})
    np.testing.assert_allclose(picture, expected / np.linalg.norm(expected), atol=1e-4)


def test_the_score_combines_mean_correlations_of_rows_and_columns(face_segments):
    from scipy.signal.windows import tukey

    first, second = METHOD.filtered(face_segments[0, :2])
    window = tukey(2 * GRID + 1, 0.25)[1::2]
    a, b = first * np.outer(window, window), second * np.outer(window, window)
    rows, columns = (np.corrcoef(x, y).diagonal(GRID).mean() for x, y in ((a, b), (a.T, b.T)))
    found = score(first.reshape(1, -1), np.stack([second, first, -first]).reshape(3, -1))
    np.testing.assert_allclose(found[0], [np.sqrt((rows**2 + columns**2) / 2), 1, 0], atol=1e-5)


def test_single_images_and_groups_find_their_person(face_segments):
    signatures = METHOD.signatures(face_segments[:, :4], {}).signature
    probes = METHOD.probes([*face_segments[:, 4:5], *face_segments[:, 4:]], {})
    assert np.mean(score(probes, signatures).argmax(axis=1) == np.arange(20) % 10) >= 0.7
