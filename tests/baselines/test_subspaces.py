import numpy as np
import pytest
from sklearn.feature_selection import f_classif

from gmia_dist.baselines import discriminability, ica, lda, pca
from gmia_dist.errors import InputError


def test_discriminability_of_columns_worked_out_on_paper():
    columns = np.array([[0, 2, 4, 6], [1, 1, 1, 1], [0, 0, 1, 1], [0, 1, 0, 1]]).T
    assert discriminability(columns, list("aabb")).tolist() == [16 / 4, 0, np.inf, 0]


def test_discriminability_is_the_f_statistic_without_its_degrees_of_freedom():
    rng = np.random.default_rng(0)
    labels = rng.integers(5, size=60)
    columns = rng.normal(size=(60, 7)) + rng.normal(size=(5, 7))[labels]
    assert np.allclose(discriminability(columns, labels) * 55 / 4, f_classif(columns, labels)[0])


@pytest.mark.parametrize("contrast", ["negentropy", "kurtosis"])
def test_ica_unmixes_two_sources(contrast):
    rng = np.random.default_rng(0)
    sources = np.stack([rng.uniform(-1, 1, 5000), rng.laplace(size=5000)], axis=1)
    mixing = np.array([[1, 0.6], [0.5, 1]])
    mixtures = sources @ mixing.T + 3
    found = ica(mixtures, 2, contrast=contrast)
    unmixed = found.project(mixtures)
    assert np.abs(np.corrcoef(sources.T, unmixed.T)[:2, 2:]).max(axis=1).min() > 0.998
    assert np.allclose(np.cov(unmixed.T, bias=True), np.eye(2))
    assert np.allclose(unmixed @ np.linalg.pinv(found.axes).T + found.mean, mixtures)


def test_pca_stops_at_the_rank_and_agrees_with_the_covariance():
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(40, 3)) @ rng.normal(size=(3, 9)) + 5
    variances = pca(samples, 8).project(samples).var(axis=0)
    assert np.allclose(variances, np.linalg.eigvalsh(np.cov(samples.T, bias=True))[:-4:-1])


def test_ranking_puts_a_faint_but_telling_component_first():
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 2
    samples = rng.normal(size=(400, 3)) * [9, 5, 0.1] + np.outer(labels, [0, 0, 1])
    principal = pca(samples, 3)
    assert abs(principal.axes[0, 0]) > 0.99
    assert abs(principal.ranked(samples, labels).axes[0, 2]) > 0.99


def test_lda_of_two_labels_is_fishers_closed_form():
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 2
    samples = rng.normal(size=(200, 4)) @ rng.normal(size=(4, 4)) + np.outer(labels, [1, 2, 0, 0])
    first, second = samples[labels == 0], samples[labels == 1]
    expected = np.linalg.solve(np.cov(first.T) + np.cov(second.T), first.mean(0) - second.mean(0))
    (axis,) = lda(samples, labels, 4).axes
    assert abs(axis @ expected) == pytest.approx(np.linalg.norm(axis) * np.linalg.norm(expected))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pca(np.ones((4, 3)), 2), "two samples that differ"),
        (lambda: pca([1, 2, 3], 2), "one sample a row"),
        (lambda: pca([[1, np.nan], [0, 1]], 2), "finite"),
        (lambda: pca(np.eye(3), 0), "at least one component"),
        (lambda: ica(np.eye(3), 2, contrast="entropy"), "negentropy or kurtosis"),
        (lambda: lda(np.eye(3), [0, 1, 2], 2), "two samples of one"),
        (lambda: lda(np.eye(2)[[0, 0, 1, 1]], [0, 0, 1, 1], 2), "vary within"),
        (lambda: discriminability(np.eye(3), [0, 1]), "a label for each of 3"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
