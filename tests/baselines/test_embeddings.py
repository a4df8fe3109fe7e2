import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize

from gmia_dist.baselines.embeddings import AsNorm, Cosine, Plda
from gmia_dist.baselines.samples import Embeddings
from gmia_dist.errors import InputError
from gmia_dist.scoring.method import Recording
from tests import arrays

WIDTH = 6  # of the 9 values in a segment
SAMPLES = Embeddings(WIDTH)
RNG = np.random.default_rng(0)
ROWS = (RNG.normal(size=(40, 1, 1, 9)) + RNG.normal(0, 0.5, (40, 4, 1, 9))).astype(np.float32)
LABELS, PROBES = ROWS[:, :3], ROWS[:5, 3:]


def units(recordings):
    return normalize(recordings[:, 0, :WIDTH])


def scores(method):
    return arrays.score(method, PROBES, LABELS, arrays.learn(method, LABELS))


def test_cosine_is_that_of_mean_unit_embeddings_without_copies():
    means = [units(label).mean(axis=0) for label in LABELS]
    expected = cosine_similarity(units(PROBES[:, 0]), means)
    np.testing.assert_allclose(scores(Cosine(samples=SAMPLES)), expected, atol=1e-5)
    group = [Recording(ROWS[0, 0]), Recording(ROWS[1, 0], copy="line")]
    np.testing.assert_allclose(
        Cosine(samples=SAMPLES).references([group], {}), units(ROWS[0, :1]), 1e-5
    )


def test_as_norm_uses_the_closer_half_of_the_cohort_on_both_sides():
    means, probe = [units(label).mean(axis=0) for label in LABELS], units(PROBES[2])
    cosine = cosine_similarity(probe, means)[0, 7]
    sides = np.sort(cosine_similarity([probe[0], means[7]], means))[:, -21:-1]
    expected = ((cosine - sides.mean(axis=1)) / sides.std(axis=1)).mean()
    assert scores(AsNorm(samples=SAMPLES))[2, 7] == pytest.approx(expected, abs=1e-4)


def test_plda_is_the_ratio_of_joint_gaussian_likelihoods():
    model = arrays.learn(Plda(samples=SAMPLES), LABELS)
    back = np.linalg.inv(model["axes"])
    within, between = back.T @ back, back.T * model["between"] @ back
    residuals = np.concatenate([units(label) - units(label).mean(axis=0) for label in LABELS])
    np.testing.assert_allclose(within, residuals.T @ residuals / 80, atol=2e-3)

    def likelihood(rows):
        count = len(rows)
        covariance = np.kron(np.eye(count), within) + np.kron(np.ones((count, count)), between)
        return multivariate_normal(np.tile(model["centre"], count), covariance).logpdf(rows.ravel())

    probe, found = units(PROBES[1]), scores(Plda(samples=SAMPLES))[1]
    for number in 1, 2:
        label = units(LABELS[number])
        expected = likelihood(np.vstack([probe, label])) - likelihood(probe) - likelihood(label)
        assert found[number] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("method", [AsNorm, Plda])
def test_too_little_to_learn_from_is_said(method):
    with pytest.raises(InputError, match="to learn from"):
        arrays.learn(method(samples=SAMPLES), LABELS[:3, :1])
