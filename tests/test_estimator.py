import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import parametrize_with_checks

from gmia_dist import GMIA
from tests.solvers.reference import closed_form, distance, spectra_like

y = np.random.default_rng(0).choice(["007", "ada", "bo"], 150, p=[0.1, 0.3, 0.6])
X = spectra_like(150, 20) + np.eye(3, 20)[np.unique(y, return_inverse=True)[1]]


@parametrize_with_checks([GMIA()])
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


def test_signatures_and_scores():
    model = GMIA("relative:0.5").fit(X, y)
    for label, signature in zip(model.classes_, model.signatures_, strict=True):
        rows = X[y == label]
        assert distance(signature, closed_form(rows, 0.5 * (rows**2).sum() / len(rows))) < 1e-9
    cosines = X @ model.signatures_.T / np.linalg.norm(X, axis=1)[:, None]
    assert_allclose(model.decision_function(X), cosines)
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("lam", [0, 1, "relative:1", "inf", "positive"])
def test_partial_fit_ends_where_fit_does(lam):
    model, whole = GMIA(lam), GMIA(lam).fit(X, y)
    for part in np.array_split(np.arange(150), 7):
        model.partial_fit(X[part], y[part], classes=np.unique(y))
    assert_allclose(model.signatures_, whole.signatures_, atol=1e-9)
    assert_allclose(model.lambdas_, whole.lambdas_)


def test_a_class_with_no_samples_yet_is_never_predicted():
    model = GMIA().partial_fit(X[y == "bo"], y[y == "bo"], classes=np.unique(y))
    assert set(model.predict(-X)) == {"bo"}


def test_an_unknown_class_is_refused():
    with pytest.raises(ValueError, match=r"cy.*not among"):
        GMIA().fit(X, y).partial_fit(X[:1], ["cy"])
