import numpy as np
import pytest
from sklearn.decomposition import KernelPCA

from gmia_dist.baselines.gmm import RELEVANCE, GmmUbm, _frames
from gmia_dist.baselines.projections import Ica, KernelPca, Lda, Pca, RankedPca
from gmia_dist.baselines.samples import Pixels, Segments, TanTriggs
from gmia_dist.frontends.speech.features import WIDTH
from gmia_dist.scoring.method import unit_rows
from tests import arrays
from tests.corpora import rows_of

GROUPS = [[rows_of(label, number) for number in range(4)] for label in "abcdefgh"]


def learned(method, groups=GROUPS):
    return arrays.learn(method, groups)


def scores(method, model, probes, groups=GROUPS):
    return arrays.score(method, probes, groups, model)


def test_full_rank_pca_scores_are_t_normalised_cosines_of_centred_means():
    method, probe = Pca(samples=Segments()), rows_of("c", 9)
    means = np.array([np.concatenate(group).mean(axis=0) for group in GROUPS])
    cosines = unit_rows(means - means.mean(0)) @ unit_rows(probe.mean(0) - means.mean(0))
    (found,) = scores(method, learned(method), [[probe]])
    np.testing.assert_allclose(found, (cosines - cosines.mean()) / cosines.std(), atol=1e-4)


def test_kernel_pca_of_few_samples_is_scikit_learns_exact_one():
    method, rows = KernelPca(samples=Segments()), np.concatenate([r for g in GROUPS for r in g])
    gamma = 0.5 / np.square(rows[:, None] - rows).sum(axis=2).mean()
    new = rows_of("z", 0, rows=5)
    expected = KernelPCA(5, kernel="rbf", gamma=gamma).fit(rows).transform(new)
    found = method.project(new, learned(method))[:, :5]
    np.testing.assert_allclose(np.abs(found), np.abs(expected), atol=1e-3)


@pytest.mark.parametrize("kind", [Pca, RankedPca, KernelPca, Lda, Ica])
def test_each_finds_the_label_whatever_else_is_scored(kind):
    method = kind(samples=Segments())
    model, probes = learned(method), [[rows_of(label, 9, rows=30)] for label in "abcdefgh"]
    together = scores(method, model, probes)
    assert together.argmax(axis=1).tolist() == list(range(8))
    np.testing.assert_allclose(scores(method, model, probes[3:4]), together[3:4], atol=1e-3)


def test_lda_sees_through_a_loud_nuisance_that_blinds_pca():
    def loud(label, number):
        offset = 40 * np.random.default_rng([ord(label), number]).standard_normal(3)
        return rows_of(label, number, noise=0.3) + np.pad(offset, (0, 21)).astype("f4")

    groups = [[loud(label, number) for number in range(6)] for label in "abcdefgh"]
    probes = [[loud(label, 9)] for label in "abcdefgh"]

    def right(method):
        found = scores(method, learned(method, groups), probes, groups)
        return (found.argmax(axis=1) == np.arange(8)).sum()

    assert right(Pca(samples=Segments())) <= 4
    assert right(Pca(samples=Segments(), dropped=3)) == 8
    assert right(Lda(samples=Segments())) >= 6


def test_exemplars_give_the_nearest_sample_of_a_label():
    method = Pca(samples=Segments(), exemplars=12)
    model, groups = learned(method), [GROUPS[0], GROUPS[1][:1]]
    queries = method.queries(arrays.as_groups([[GROUPS[0][3][2:]], [GROUPS[1][0][1:2]]]), model)
    found = method.similarity(queries, method.references(arrays.as_groups(groups), model))
    np.testing.assert_allclose(np.diag(found), 1, atol=1e-5)
    assert max(found[0, 1], found[1, 0]) < 0.9


def test_tan_triggs_ignores_a_slope_of_light_and_survives_a_black_image():
    face = np.random.default_rng(0).uniform(0.5, 1, (64, 64))
    images = np.array([face, face * np.linspace(0.05, 1, 64), 0 * face], "f4").reshape(3, -1)
    (plain,), (filtered,) = (
        k.of(arrays.as_groups([[images]]), {}) for k in (Pixels(), TanTriggs())
    )
    assert plain[0] @ plain[1] < 0.5
    assert filtered[0] @ filtered[1] > 0.95
    assert not filtered[2].any()


def test_gmm_adaptation_is_the_map_estimate_under_scikit_learns_posteriors():
    from sklearn.mixture import GaussianMixture

    method, labels = GmmUbm(), np.random.default_rng(0).random((3, 1, 8, WIDTH), "f4") ** 0.5
    groups = arrays.as_groups(labels)
    model, frames = learned(method, labels), _frames(groups[0][0])
    mixture = GaussianMixture(len(model["means"]), covariance_type="diag")
    mixture.weights_, mixture.means_ = model["weights"], model["means"]
    mixture.precisions_cholesky_ = model["variances"] ** -0.5
    shares = mixture.predict_proba(frames)
    counts = shares.sum(axis=0)[:, None]
    adapted = (shares.T @ frames + RELEVANCE * model["means"]) / (counts + RELEVANCE)
    expected = unit_rows(((adapted - model["means"]) * mixture.precisions_cholesky_).ravel())
    np.testing.assert_allclose(method.references(groups[:1], model)[0], expected, atol=1e-3)
