"""What `gmia` accepts and refuses, with no cluster."""

import logging

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import xarray as xr
import zarr
from numpy.testing import assert_allclose

from gmia_dist import gmia
from gmia_dist.errors import ConvergenceError, InputError
from tests.solvers.reference import closed_form, distance, spectra_like

X = spectra_like(60, 40)


@pytest.mark.parametrize(
    "kind",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        xr.DataArray,
        da.from_array,
        zarr.array,
        lambda X: X.astype(">f8"),
    ],
)
@pytest.mark.parametrize("method", ["auto", "cg"])
def test_kinds_of_array(kind, method):
    assert distance(gmia(kind(X), 1, method).signature, closed_form(X, 1)) < 1e-4


@pytest.mark.parametrize("dtype", ["u1", "f2", "?"])
@pytest.mark.parametrize("method", ["auto", "cg", "subset"])
def test_narrow_types_do_not_overflow(dtype, method):
    pixels = np.random.default_rng(0).integers(0, 256, (30, 50)).astype(dtype)
    solution = gmia(pixels, "relative:1", method)
    assert (
        distance(solution.signature, closed_form(pixels, np.square(pixels, dtype=float).sum() / 30))
        < 1e-4
    )


@pytest.mark.parametrize("method", ["auto", "cg"])
def test_a_stack_is_independent_problems(method):
    stack = X.reshape(2, 3, 10, 40) * np.arange(1, 4)[:, None, None]
    solution = gmia(stack, method=method)
    assert_allclose(solution.lam, [[1, 4, 9]] * 2)
    for at in np.ndindex(2, 3):
        assert distance(solution.signature[at], closed_form(stack[at], solution.lam[at])) < 1e-4


def test_a_stack_of_many_batches():
    stack = spectra_like(300 * 10, 851, np.float32).reshape(300, 10, 851)
    signatures = gmia(stack, 1).signature
    assert (
        max(distance(signatures[at], closed_form(stack[at], 1)) for at in range(0, 300, 23)) < 1e-5
    )


def test_covariances_as_numbers_diagonals_and_singular_matrices():
    assert_allclose(gmia(X, noise_cov=6, prior_cov=2).vector, closed_form(X, 3))
    scale = np.linspace(0, 2, 40)
    expected = scale * closed_form(X * scale, 1)
    for prior in scale**2, np.diag(scale**2):
        assert_allclose(gmia(X, 1, prior_cov=prior).vector, expected, atol=1e-12)


@pytest.mark.parametrize("method", ["cg", "subset"])
@pytest.mark.parametrize(
    "prior_cov", [None, np.linspace(0, 2, 600), np.diag(np.linspace(1, 2, 600))]
)
def test_a_start_under_priors(method, prior_cov):
    rows = spectra_like(700, 600)
    priors = {"prior_mean": 9 * rows[0], "prior_cov": prior_cov, "noise_cov": 1 + rows[:, 0]}
    exact = gmia(rows, 1, "direct", **priors)
    warm = gmia(rows, 1, method, start=exact.signature, **priors)
    assert warm.residuals[0] < 1e-3
    assert distance(warm.vector, exact.vector) < 2e-4  # the tolerance is of the transformed problem


def test_each_problem_of_a_stack_has_its_own_start():
    stack = spectra_like(600, 400).reshape(2, 300, 400)
    assert len(gmia(stack, 1, "subset", start=gmia(stack, 1)).residuals) == 1


@pytest.mark.parametrize("prior_cov", [None, 2])
def test_infinite_noise_leaves_the_prior_mean(prior_cov):
    assert_allclose(gmia(X, "inf", prior_mean=X[0], prior_cov=prior_cov).vector, X[0])


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (X[0], {}, r"shape is \(40,\)"),
        (X[:0], {}, "not be empty"),
        (X + 1j, {}, "real numbers"),
        (scipy.sparse.csr_array(X), {}, "dense"),
        ([[1, 2], [3]], {}, "rectangular"),
        (np.ma.masked_less(X, 0), {}, "masked"),
        (da.from_array(X)[da.ones(60) > 0], {}, "compute_chunk_sizes"),
        (np.stack([X, 0 * X]), {}, r"problem \[1\] have zero mean"),
        (X - X.mean(axis=0), {"method": "cg"}, "zero mean"),
        (X, {"method": "lsqr"}, "no method 'lsqr'"),
        (X, {"tol": 0}, "tolerance"),
        (X, {"subset_size": 0}, "subset_size"),
        (X, {"prior_mean": np.ones(60)}, r"prior_mean must be numbers of shape \(40,\)"),
        (X, {"start": np.ones(60)}, r"start has shape \(60,\), and the matrix has 40 columns"),
        (X, {"start": X[0] * np.nan}, "start holds NaN"),
        (X, {"targets": np.nan}, "targets holds NaN"),
        (X, {"noise_cov": np.ones((60, 60))}, "positive definite"),
        (X, {"prior_cov": -1}, "semi-definite"),
        (X, {"prior_cov": np.tri(40)}, "symmetric"),
        (X, {"lam": "positive", "targets": 2}, "plain GMIA"),
    ],
)
def test_wrong_input(matrix, options, message):
    with pytest.raises(InputError, match=message):
        gmia(matrix, **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["auto", "cg", "subset"])
@pytest.mark.parametrize("lam", [0, 1, "relative:0", "inf", "positive"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_that_are_not_finite(value, lam, method):
    for matrix in X.copy(), X.T.copy():
        matrix[7, 3] = value
        with pytest.raises(InputError, match="NaN, infinity"):
            gmia(matrix, lam, method)


@pytest.mark.parametrize("method", ["cg", "subset"])
def test_an_interrupted_solve_resumes(tmp_path, method):
    matrix, checkpoint = spectra_like(600, 500, np.float32), tmp_path / "state"
    whole = gmia(matrix, 0.1, method)
    with pytest.raises(ConvergenceError):
        gmia(matrix, 0.1, method, checkpoint=checkpoint, max_passes=whole.passes - 4)
    resumed = gmia(matrix, 0.1, method, checkpoint=checkpoint)
    assert resumed.residuals[0] < whole.residuals[0] / 50
    assert len(resumed.residuals) < len(whole.residuals) - 2
    assert distance(resumed.signature, closed_form(matrix, 0.1)) < 1e-4
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_of_other_data_is_passed_over(tmp_path, caplog):
    with pytest.raises(ConvergenceError):
        gmia(2 * X, 1, "cg", checkpoint=tmp_path / "state", max_passes=1)
    with caplog.at_level(logging.INFO, "gmia_dist"):
        assert (
            gmia(X, 1, "cg", checkpoint=tmp_path / "state").residuals == gmia(X, 1, "cg").residuals
        )
    assert "another problem" in caplog.text


def test_a_foreign_file_is_not_taken_for_a_checkpoint(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="not a checkpoint"):
        gmia(X, 1, checkpoint=tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"
