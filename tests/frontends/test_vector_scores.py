import numpy as np
import pytest

from gmia_dist.frontends.vectors import EMBEDDINGS, Vectors
from gmia_dist.scoring.evidence import Whiten
from gmia_dist.scoring.whitening import Whitening
from tests import arrays


def errors(front_end, rows):
    method, labels, probes = front_end.backend(), rows[:, :4], rows[:, 4:]
    scores = arrays.score(method, probes, labels, arrays.learn(method, labels))
    return (scores.argmax(axis=1) != np.arange(len(rows))).sum()


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_whitening_makes_fewer_errors_than_the_cosine_at_any_scale(scale):
    rng = np.random.default_rng(0)
    rows = 3 + rng.normal(size=(200, 1, 1, 64)) + rng.normal(size=(200, 5, 1, 64))
    rows[..., :2] += rng.normal(0, 8, (200, 5, 1, 2))  # a channel
    rows = np.float32(scale * rows)
    assert errors(Vectors(), rows) < errors(Vectors(whiten=False), rows) / 2


def test_a_centre_is_believed_as_far_as_the_labels_show_it():
    means = np.random.default_rng(0).standard_normal((10, 500), np.float32)

    def removed(offset):
        centre = Whitening.learn(means + offset, np.arange(10), EMBEDDINGS).centre
        return np.linalg.norm(centre) / np.linalg.norm(means.mean(axis=0) + offset)

    assert removed(0) == pytest.approx(10 / (10 + 50))
    assert removed(10) == pytest.approx(10 / (10 + 50 * 2 / 100), rel=0.01)


def test_the_variance_between_labels_is_damped_by_its_share():
    rows = np.float32([[5, 1], [5, -1], [-5, 1], [-5, -1]])
    whitening = Whitening.learn(rows, np.array([0, 0, 1, 1]), Whiten(shrinkage=1, between=0.5))
    # The scatter is 4 within labels and so 2 between them, and the ridge is their mean, 3.
    expected = np.diag([1 + 2 / 3, 1 + 4 / 3]) ** 0.5
    np.testing.assert_allclose(whitening.apply(np.float32(expected)), np.eye(2), atol=1e-4)
