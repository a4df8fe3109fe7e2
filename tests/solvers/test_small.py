import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gmia_dist.errors import InputError
from gmia_dist.solvers import parse_lambda, solve_many
from tests.solvers.reference import closed_form, distance, spectra_like, weights

RULES = [0, 1e-4, 0.5, "2", "relative:0.1", "inf", "positive"]
PROBLEMS = [
    spectra_like(n, 120, np.float32, seed) for seed, n in enumerate([1, 5, 40, 40, 100, 400])
]


def one(X, lam):
    return solve_many([X], lam)[0]


@pytest.mark.parametrize("lam", RULES)
def test_float32_agrees_with_the_closed_form(lam):
    for X, solution in zip(PROBLEMS, solve_many(PROBLEMS, lam), strict=True):
        expected = X.mean(axis=0) if lam == "inf" else closed_form(X, solution.lam)
        assert solution.vector.dtype == solution.signature.dtype == np.float32
        assert np.linalg.norm(solution.vector - expected) < 2e-5 * np.linalg.norm(expected)


@pytest.mark.parametrize("lam", RULES)
def test_an_answer_does_not_depend_on_its_neighbours(lam):
    X = PROBLEMS[2]
    stack = np.stack([1000 * PROBLEMS[3], X, 0 * X])
    assert_array_equal(one(stack, lam).vector[1], one(X, lam).vector)
    assert_array_equal(solve_many([*stack, *PROBLEMS], lam)[1].vector, one(X, lam).vector)


@pytest.mark.parametrize("lam", RULES)
def test_a_degenerate_problem_gives_zeros(lam):
    cancelling = [np.concatenate([X, -X]) for X in PROBLEMS]
    for solution in solve_many([np.zeros((4, 9)), np.zeros((0, 9)), *cancelling], lam):
        assert not solution.vector.any()
        assert not solution.signature.any()


def test_values_worked_out_on_paper():
    X = np.array([[1.0, 0.0], [2.0, 1.0]])
    assert_allclose(one(X, 0).vector, [1, -1])
    assert_allclose(one(X, 1).vector, [0.5, 0], atol=1e-12)
    assert one(X, "relative:2").lam == pytest.approx(6)
    # The weights are in proportion to (lambda + 3, lambda - 1).
    assert one(X, "positive").lam == pytest.approx(1, rel=2e-4)


@pytest.mark.parametrize("X", PROBLEMS[2:])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_positive_rule_finds_the_smallest_lambda(X, dtype):
    lam = one(X.astype(dtype), "positive").lam
    assert weights(X, lam).min() > 0
    assert all(weights(X, share * lam).min() < 0 for share in (0.999, 0.5, 0.01))


@pytest.mark.parametrize("rows", [3, 90])
def test_the_positive_rule_gives_mia_where_its_weights_are_positive(rows):
    X = np.random.default_rng(0).standard_normal((rows, 4000))
    assert weights(X, 0).min() > 0
    assert one(X, "positive").lam == 0
    assert distance(one(X, "positive").vector, closed_form(X, 0)) < 1e-9


@pytest.mark.parametrize("copies", [2, 30])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_repeated_rows_leave_mia_as_it_is(copies, dtype):
    X = PROBLEMS[1].astype(dtype)
    assert distance(one(np.tile(X, (copies, 1)), 0).vector, closed_form(X, 0)) < 1e-6


@pytest.mark.parametrize("shape", [(30, 80), (80, 30)])
def test_rounding_to_float32_does_not_add_to_the_rank(shape):
    random = np.random.default_rng(0)
    X = random.random((shape[0], 4)) @ random.random((4, shape[1]))
    assert distance(one(X.astype("f4"), 0).vector, closed_form(X, 0)) < 1e-5


@pytest.mark.parametrize("shape", [(30, 80), (80, 30)])
def test_mia_survives_a_condition_number_that_the_gram_matrix_would_not(shape):
    left, _, right = np.linalg.svd(spectra_like(*shape), full_matrices=False)
    X = left * np.geomspace(1, 1e-9, 30) @ right
    assert distance(one(X, 0).vector, closed_form(X, 0)) < 1e-5


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_float32_whose_squares_are_out_of_range(scale):
    X = PROBLEMS[2]
    assert distance(one(X * np.float32(scale), "relative:1").vector, closed_form(X, 1)) < 1e-5


@pytest.mark.parametrize("lam", [-1, "nan", "", "relative:", "relative:-1", "big", None, True, [1]])
def test_a_wrong_lambda_is_refused(lam):
    with pytest.raises(InputError, match="lambda cannot be"):
        parse_lambda(lam)


def test_small_problems_need_no_heavy_import():
    script = (
        "import sys, numpy, gmia_dist\n"
        "gmia_dist.gmia(numpy.eye(5, 9) + 1, 'positive')\n"
        "assert not {'scipy', 'dask', 'zarr', 'multiprocessing'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
