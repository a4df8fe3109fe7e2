from functools import cache

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from gmia_dist import gmia
from gmia_dist.errors import ConvergenceError
from gmia_dist.solvers import sweeps
from tests.solvers.reference import closed_form, distance, spectra_like

SHAPES = [(1500, 100), (300, 1200), (400, 400)]


@cache
def case(shape, dtype, lam):
    X = spectra_like(*shape, dtype)
    return X, closed_form(X, lam)


@pytest.mark.parametrize("method", ["direct", "cg", "subset"])
@pytest.mark.parametrize("lam", [0.1, 10])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_method_ends_at_the_closed_form(shape, dtype, lam, method):
    X, expected = case(shape, dtype, lam)
    solution = gmia(X, lam, method, subset_size=64)
    assert (solution.method, solution.converged, solution.vector.dtype) == (method, True, dtype)
    assert distance(solution.signature, expected) < 1e-4


@pytest.mark.parametrize("method", ["cg", "subset"])
def test_spectra_of_real_speech(real_data, method):
    files = sorted((real_data / "audiobooks").rglob("*.flac"))[:20]
    sound = np.concatenate([soundfile.read(file, dtype="float32")[0] for file in files])
    frames = sound[: 1200 * 1024].reshape(1200, 1024) * np.hanning(1024)
    X = np.log(abs(np.fft.rfft(frames)) + 1e-3).astype(np.float32)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    assert distance(gmia(X, 0.1, method).signature, closed_form(X, 0.1)) < 1e-4


@pytest.mark.parametrize("method", ["cg", "subset"])
@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-7])
def test_the_last_residual_bounds_the_true_error(method, tol):
    X, expected = case(SHAPES[2], "f4", 0.1)
    solution = gmia(X, 0.1, method, tol=tol, subset_size=64)
    rounding = np.finfo(np.float32).eps / 2  # of the answer itself
    error = np.linalg.norm(solution.vector - expected) / np.linalg.norm(solution.vector)
    assert error - rounding <= solution.residuals[-1] <= tol
    assert solution.passes > len(solution.residuals) > 1


@pytest.mark.parametrize("lam", [0, 1e-7, 1e-3])
@pytest.mark.parametrize(
    ("shape", "method"),
    [
        *((shape, "auto") for shape in SHAPES),
        (SHAPES[0], "cg"),
        (SHAPES[1], "cg"),
        (SHAPES[1], "subset"),
    ],
)
def test_small_lambdas(shape, method, lam):
    X, expected = case(shape, "f4", lam)
    assert distance(gmia(X, lam, method, subset_size=64).signature, expected) < 1e-4


@pytest.mark.parametrize("method", ["cg", "subset"])
@pytest.mark.parametrize("lam", [0, 1])
@pytest.mark.parametrize(
    "X",
    [
        np.ones((1, 1)),
        np.ones((1, 7)),
        np.eye(4, 9),
        np.tile(spectra_like(3, 50), (4, 1)),
        [[1, -1, 2, -2]] * 3,
    ],
)
def test_matrices_of_low_rank(X, lam, method):
    assert distance(gmia(X, lam, method).signature, closed_form(X, lam)) < 1e-4


@pytest.mark.parametrize("method", ["cg", "subset"])
@pytest.mark.parametrize("lam", ["relative:0.5", "positive", "inf"])
def test_lambda_rules_agree_between_methods(method, lam):
    X = 30 * spectra_like(600, 150, np.float32)
    found, expected = gmia(X, lam, method), gmia(X, lam, "direct")
    assert found.lam == pytest.approx(expected.lam, rel=1e-4)
    assert distance(found.signature, expected.signature) < 1e-4


@pytest.mark.parametrize("method", ["direct", "cg", "subset"])
def test_a_prior_mean(method):
    X, mean = spectra_like(300, 500), np.random.default_rng(1).standard_normal(500) / 10
    expected = mean + X.T @ np.linalg.solve(X @ X.T + np.eye(300), 1 - X @ mean)
    assert distance(gmia(X, 1, method, prior_mean=mean).signature, expected) < 1e-4


def test_the_literal_sweep_is_equation_16_subset_by_subset():
    X = spectra_like(2, 6)

    def sweep(rows):
        mean = np.zeros(6)
        for row in rows:
            mean += row * (1 - row @ mean) / (row @ row + 0.5)
        return mean

    solution = gmia(X, 0.5, "literal", subset_size=1)
    assert min(np.linalg.norm(solution.vector - sweep(rows)) for rows in (X, X[::-1])) < 1e-12
    assert not solution.converged
    assert distance(solution.vector, closed_form(X, 0.5)) > 1e-2
    assert_allclose(gmia(X, 0.5, "literal").vector, closed_form(X, 0.5))


@pytest.mark.parametrize("lam", [0.1, 1])
@pytest.mark.parametrize("shape", [(2000, 800), (800, 2000)])
def test_subsets_take_fewer_passes_than_cg(shape, lam):
    X = spectra_like(*shape, np.float32)
    assert gmia(X, lam, "subset").passes < gmia(X, lam, "cg").passes


@pytest.mark.parametrize("method", ["cg", "subset"])
def test_the_answer_for_most_rows_is_a_head_start(method):
    X = spectra_like(1260, 800, np.float32)
    cold, warm = (gmia(X, 0.1, method, start=s) for s in (None, gmia(X[:1200], 0.1).signature))
    assert warm.residuals[0] < cold.residuals[0]
    assert warm.passes < cold.passes
    assert distance(warm.vector, closed_form(X, 0.1)) < 1e-4


@pytest.mark.parametrize("method", ["cg", "subset"])
@pytest.mark.parametrize("lam", [0, 1])
@pytest.mark.parametrize("scale", [0, 1e-200, -1e200])
def test_a_start_that_is_no_answer_does_no_harm(scale, lam, method):
    """Most of it is outside the span of the rows, where at lambda = 0 no misfit would show it."""
    X, expected = case(SHAPES[1], "f4", lam)
    start = scale * np.random.default_rng(0).standard_normal(X.shape[1])
    assert distance(gmia(X, lam, method, start=start).vector, expected) < 1e-4


@pytest.mark.parametrize("lam", [1e-3, 1e-2, 1])
@pytest.mark.parametrize("shape", [(1200, 300), (300, 1200), (3000, 40)])
def test_the_bound_of_subset_holds_where_the_sketch_ends_in_rounding(shape, lam):
    random = np.random.default_rng(0)
    X = random.random((shape[0], 5)) @ random.random((5, shape[1]))
    X = (X + 1e-4 * random.standard_normal(shape)).astype(np.float32)
    solution = gmia(X, f"relative:{lam}", "subset")
    expected = closed_form(X, solution.lam)
    error = np.linalg.norm(solution.vector - expected) / np.linalg.norm(expected)
    assert error - np.finfo(np.float32).eps <= solution.residuals[-1] <= 1e-4


def test_factors_that_are_made_anew_give_the_same_bits(monkeypatch):
    X, _ = case(SHAPES[2], "f4", 0.1)
    kept = gmia(X, 0.1, "subset", subset_size=64)
    monkeypatch.setattr(sweeps, "KEPT_BYTES", 1)
    assert_array_equal(gmia(X, 0.1, "subset", subset_size=64).vector, kept.vector)


def test_a_seed_repeats_a_solve():
    X, _ = case(SHAPES[2], "f4", 10)
    first, again, other = (
        gmia(X, 10, "subset", subset_size=64, seed=seed).vector for seed in (3, 3, 4)
    )
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_subset_refuses_what_it_cannot_solve():
    with pytest.raises(ConvergenceError, match="more rows than columns"):
        gmia(spectra_like(50, 10), 0, "subset")


def test_a_hopeless_solve_ends_long_before_its_limit():
    X = np.random.default_rng(0).random((900, 400))
    with pytest.raises(ConvergenceError, match=r"after \d\d passes.*larger lambda"):
        gmia(X, 1e-3, "subset", subset_size=128)


@pytest.mark.parametrize("method", ["cg", "subset"])
def test_running_out_of_passes_is_an_error(method):
    with pytest.raises(ConvergenceError, match="within 4"):
        gmia(case(SHAPES[2], "f4", 0.1)[0], 0.1, method, max_passes=4)
