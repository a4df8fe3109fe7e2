import os
from dataclasses import replace

import dask.array as da
import numpy as np
import psutil
import pytest
import zarr
from numpy.testing import assert_array_equal

from gmia_dist import gmia
from gmia_dist.cluster import connect
from gmia_dist.errors import ClusterError, InputError
from gmia_dist.matrix import on_workers, sources, tracking
from gmia_dist.matrix.in_process import InProcess
from gmia_dist.solvers import parse_lambda, solve_many
from tests.solvers.reference import closed_form, distance, spectra_like


@pytest.fixture
def room(monkeypatch):
    """Makes the plan count on so many bytes a task, so that small matrices act as large ones."""
    start = on_workers.Cluster.__init__

    def limit(nbytes):
        def start_limited(self, client):
            start(self, client)
            self.resources = replace(self.resources, room=nbytes)

        monkeypatch.setattr(on_workers.Cluster, "__init__", start_limited)
        monkeypatch.setattr(sources, "READ_BYTES", nbytes // 16)

    return limit


def stored(path, X, chunks):
    return zarr.create_array(str(path), data=X, chunks=chunks)


def from_futures(client, X, cuts):
    parts = np.split(X, cuts, axis=-2)
    futures = client.scatter(parts, hash=False)
    arrays = [da.from_delayed(f, p.shape, p.dtype) for f, p in zip(futures, parts, strict=True)]
    return da.concatenate(arrays, axis=-2)


@pytest.mark.parametrize("method", ["direct", "cg", "subset"])
@pytest.mark.parametrize(
    ("kind", "nbytes", "shape"),
    [
        ("zarr", 10**6, (3400, 80)),
        ("zarr", 10**6, (80, 3400)),
        ("zarr", 10**9, (80, 3400)),
        ("dask", 10**6, (3400, 80)),
    ],
)
def test_every_method_in_and_out_of_memory(client, tmp_path, room, kind, nbytes, shape, method):
    room(nbytes)
    X = spectra_like(*shape, np.float32)
    matrix = stored(tmp_path / "X", X, (shape[0] // 10, shape[1] // 2))
    solution = gmia(matrix if kind == "zarr" else da.from_zarr(matrix), 50, method, client=client)
    assert distance(solution.signature, closed_form(X, 50)) < 1e-4
    if method == "direct":
        assert solution.passes == (1 if shape[0] > shape[1] else 2)


@pytest.mark.parametrize("lam", [0, 2, "relative:1", "inf", "positive"])
@pytest.mark.parametrize("shape", [(2400, 40), (2, 2400, 40), (3, 30, 40)])
def test_a_label_spread_over_workers_agrees_with_one_solved_whole(client, room, shape, lam):
    room(10**6)
    X = 3 * spectra_like(np.prod(shape[:-1]), 40, np.float32).reshape(shape)
    X[..., -1] = X[..., 0]  # short of full rank, so that lambda = 0 takes the QR factors
    found = gmia(from_futures(client, X, [1, 20, shape[-2] * 3 // 4]), lam, client=client)
    (expected,) = solve_many([X], lam)
    assert found.lam == pytest.approx(expected.lam, rel=1e-4)
    assert np.linalg.norm(found.signature - expected.signature) < 1e-4


@pytest.mark.parametrize(("scale", "method"), [(1, "cg"), (1000, "direct")])
def test_auto_weighs_lambda_against_the_scale_of_the_data(client, tmp_path, scale, method):
    X = np.full((4000, 3000), scale / 3000**0.5, np.float32)
    matrix = sources.as_matrix(stored(tmp_path / "X", X, (500, 3000)))
    for place, data in (on_workers.Cluster(client), matrix), (InProcess(), X):
        assert place.choose_method(data, parse_lambda(1)) == method


def test_priors_on_a_stored_matrix(client, tmp_path):
    X = spectra_like(90, 30)
    priors = {
        "prior_mean": X[0],
        "prior_cov": np.cov(X.T),
        "noise_cov": 1 + X[:, 0],
        "targets": X[:, 1],
    }
    found = gmia(stored(tmp_path / "X", X, (20, 30)), client=client, **priors)
    assert distance(found.vector, gmia(X, **priors).vector) < 1e-9


def test_a_relative_path_means_the_clients_folder(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = spectra_like(90, 30)
    assert (
        distance(gmia(stored("X", X, (20, 30)), 1, client=client).vector, closed_form(X, 1)) < 1e-9
    )


def test_a_worker_that_cannot_see_the_matrix_does_not_read_zeros(client, tmp_path):
    matrix = sources.as_matrix(stored(tmp_path / "X", spectra_like(90, 30), (20, 30)))
    (tmp_path / "X").rename(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="every worker"):
        gmia(matrix, 1, client=client)


def test_what_cannot_fit_is_refused_before_it_starts(client, tmp_path, room):
    room(10**8)
    unwritten = zarr.create_array(
        tmp_path / "X", shape=(10**5, 10**5), chunks=(10**4, 10**4), dtype="f4"
    )
    with pytest.raises(ClusterError, match=r"Gram matrix.*480,000 MB.*100 MB.*'cg'"):
        gmia(unwritten, 1, "direct", client=client)
    with pytest.raises(ClusterError, match=r"one chunk needs 800 MB.*smaller chunks"):
        gmia(unwritten, 1, client=client)


@pytest.mark.parametrize("kind", ["dask", "resident", "zarr"])
def test_subsets_of_blocks_that_run_side_by_side(client, tmp_path, room, kind):
    room(10**8 if kind == "resident" else 250_000)
    X = spectra_like(1400, 100, np.float32)
    matrix = stored(tmp_path / "X", X, (20, 100))
    earlier = closed_form(X[:1330], 50)
    matrix = matrix if kind == "zarr" else da.from_zarr(matrix)
    solution = gmia(matrix, 50, "subset", client=client, start=earlier, subset_size=16)
    assert distance(solution.vector, closed_form(X, 50)) < 1e-4


def test_auto_turns_to_cg_if_subsets_cannot_converge(client, tmp_path, room, monkeypatch):
    room(10**6)
    monkeypatch.setattr(on_workers.Cluster, "choose_method", lambda *_: "subset")
    X = spectra_like(600, 150, np.float32)
    solution = gmia(stored(tmp_path / "X", X, (300, 150)), 1e-9, client=client)
    assert solution.method == "cg"
    assert distance(solution.vector, closed_form(X, 1e-9)) < 1e-4


@pytest.mark.parametrize(
    ("method", "nbytes", "workers"),
    [("cg", 4 * 10**6, 2), ("subset", 10**6, 2), ("subset", 10**6, 1)],
)
def test_a_killed_worker_does_not_change_the_answer(
    tmp_path, room, monkeypatch, method, nbytes, workers
):
    """With no other worker there, Dask leaves a task that prefers the dead one waiting for ever."""
    room(nbytes)
    matrix = stored(tmp_path / "X", spectra_like(600, 300, np.float32), (50, 300))
    with connect(workers=workers) as client:
        undisturbed = gmia(matrix, 10, method, client=client)
        victim = min(client.run(os.getpid).values())

        def kill_after_the_second_step(self, state):
            if len(self.errors) == 2:
                psutil.Process(victim).kill()

        monkeypatch.setattr(tracking.Tracker, "reached", kill_after_the_second_step)
        assert_array_equal(gmia(matrix, 10, method, client=client).vector, undisturbed.vector)
        assert victim not in client.run(os.getpid).values()
