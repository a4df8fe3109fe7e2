"""The theorems and corollaries of sections 2 and 3 of the paper."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from sklearn.linear_model import Ridge

from gmia_dist import gmia
from gmia_dist.errors import InputError
from tests.solvers.reference import distance

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**32)
lambdas = st.floats(1e-3, 1e3)


@st.composite
def matrices(draw, independent=False):
    rows = draw(st.integers(2, 20))
    columns = draw(st.integers(rows + 2 if independent else 2, 30))
    random = np.random.default_rng(draw(seeds))
    return random.standard_normal((rows, columns)) + random.standard_normal(columns)


def correlation(X, a):
    """The criterion of equation 6."""
    return (X @ a).sum() / np.linalg.norm(X @ a)


@quick
@given(matrices(independent=True))
def test_2_1_independent_rows_project_without_scatter(X):
    assert_allclose(X @ gmia(X, 0).vector, 1, atol=1e-9)


@quick
@given(matrices(independent=True))
def test_2_2_mia_is_the_only_such_direction_in_the_span(X):
    (coefficients,) = null_space((X - X.mean(axis=0)) @ X.T, rcond=1e-10).T
    other = coefficients @ X
    assert distance(gmia(X, 0).signature, other * np.sign(X[0] @ other)) < 1e-8


@quick
@given(matrices(), seeds)
def test_2_3_mia_maximises_the_correlation(X, seed):
    mia = gmia(X, 0).signature
    for step in np.random.default_rng(seed).standard_normal((10, X.shape[1])):
        assert correlation(X, mia + 0.01 * step) < correlation(X, mia)


@quick
@given(matrices(), st.sampled_from([0, 1, "inf", "positive"]), st.sampled_from(["f4", "f8"]))
def test_2_4_zero_mean_has_no_solution(X, lam, dtype):
    X = X.astype(dtype)
    with pytest.raises(InputError, match="zero mean"):
        gmia(X - X.mean(axis=0), lam)


@quick
@given(matrices(independent=True))
def test_2_5_and_2_6_of_the_many_solutions_mia_is_the_one_in_the_span(X):
    mia, unseen = gmia(X, 0).signature, null_space(X)
    assert correlation(X, mia + unseen[:, 0]) == pytest.approx(len(X) ** 0.5)
    assert_allclose(mia @ unseen, 0, atol=1e-10)


@quick
@given(seeds, st.integers(2, 8))
def test_2_7_white_rows_give_the_mean(seed, columns):
    random = np.random.default_rng(seed)
    noise = random.standard_normal((30, columns))
    mean = random.standard_normal(columns)
    X = 3 * np.linalg.qr(noise - noise.mean(axis=0))[0] + mean
    assert distance(gmia(X, 0).signature, mean) < 1e-9


@quick
@given(matrices())
def test_the_limits_of_lambda_are_mia_and_the_mean(X):
    assert_allclose(gmia(X, "inf").vector, X.mean(axis=0))
    assert distance(gmia(X, 1e12).signature, X.mean(axis=0)) < 1e-8
    for lam in 0, 1e-14:
        assert distance(gmia(X, lam).signature, np.linalg.pinv(X).sum(axis=1)) < 1e-7


@quick
@given(matrices(), lambdas)
def test_gmia_is_ridge_regression_on_ones(X, lam):
    ridge = Ridge(alpha=lam, fit_intercept=False).fit(X, np.ones(len(X)))
    assert_allclose(gmia(X, lam).vector, ridge.coef_, rtol=1e-6, atol=1e-10)


@quick
@given(matrices(), lambdas, seeds, st.sampled_from(["auto", "cg", "subset"]))
def test_the_general_form_is_equations_16_and_17(X, lam, seed, method):
    random, (rows, columns), inv = np.random.default_rng(seed), X.shape, np.linalg.inv
    mean, r = random.standard_normal(columns), random.standard_normal(rows)
    prior = np.cov(random.standard_normal((columns, 3 * columns)))
    noise = np.cov(random.standard_normal((rows, 3 * rows)))
    found = gmia(
        X, lam, method, prior_mean=mean, prior_cov=prior, noise_cov=noise, targets=r, tol=1e-7
    )
    noise *= lam
    by_16 = mean + prior @ X.T @ inv(X @ prior @ X.T + noise) @ (r - X @ mean)
    by_17 = mean + inv(X.T @ inv(noise) @ X + inv(prior)) @ X.T @ inv(noise) @ (r - X @ mean)
    assert_allclose(found.vector, by_16, atol=1e-5)
    assert_allclose(found.vector, by_17, atol=1e-5)
