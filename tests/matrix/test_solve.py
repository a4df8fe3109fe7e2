"""Files in and out, from Python and from the command line."""

import json

import fsspec
import numpy as np
import pytest
import zarr
from click.testing import CliRunner

from gmia_dist import solve
from gmia_dist.cli.solve import solve as command
from gmia_dist.errors import ConvergenceError, InputError
from gmia_dist.matrix import request, sources
from tests.cluster import s3
from tests.solvers.reference import closed_form, distance, spectra_like

X = spectra_like(200, 60, np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sources, "READ_BYTES", 5000)  # so that a read takes several steps
    np.save("X.npy", X)
    return tmp_path


@pytest.mark.parametrize(
    "path", ["X.npy", "F.npy", "v2.zarr", "group.zarr/X", "file://{}/shards.zarr"]
)
def test_formats(client, folder, path):
    np.save("F.npy", np.asfortranarray(X))
    zarr.create_array("v2.zarr", data=X, chunks=(70, 25), zarr_format=2)
    zarr.create_array("group.zarr", name="X", data=X)
    zarr.create_array("shards.zarr", data=X, chunks=(50, 30), shards=(100, 60))
    solve(path.format(folder), "w.npy", 0.5, client=client)
    assert np.linalg.norm(np.load("w.npy")) == pytest.approx(1)
    assert distance(np.load("w.npy"), closed_form(X, 0.5)) < 1e-6


def test_wildcards_in_an_s3_path_are_text():
    names = ["X1", "X[1]", "X*", "X?"]
    with s3.serving(s3.Server()):
        fsspec.filesystem("s3").mkdir("bucket")
        for number, name in enumerate(names):
            zarr.create_array(f"s3://bucket/{name}", data=X[number::4], chunks=(20, 60))
        for number, name in enumerate(names):
            found = solve(f"s3://bucket/{name}", "w.npy", 0.5)
            assert distance(found.vector, closed_form(X[number::4], 0.5)) < 1e-6


@pytest.mark.parametrize("on_workers", [False, True])
@pytest.mark.parametrize("shards", [None, (100, 60), (200, 60)])
def test_a_half_written_array_is_pointed_out(client, caplog, monkeypatch, shards, on_workers):
    monkeypatch.setattr(request, "_current_client", lambda: client if on_workers else None)
    array = zarr.create_array("X.zarr", shape=X.shape, dtype="f4", chunks=(50, 30), shards=shards)
    for columns, warnings in (30, 1), (60, 0):
        array[:, :columns] = X[:, :columns]
        caplog.clear()
        solve("X.zarr", "w.npy", 0.5)
        assert caplog.text.count("lacks some of its chunks") == warnings


@pytest.mark.parametrize("method", ["cg", "subset"])
def test_iterations_refuse_numbers_whose_squares_vanish(method):
    np.save("X.npy", X * 1e-25)
    with pytest.raises(ConvergenceError, match="this small"):
        solve("X.npy", "w.npy", "relative:1", method)


def test_the_command():
    result = CliRunner().invoke(command, "X.npy w.npy --lambda relative:2 --method cg --json")
    report = json.loads(result.stdout)
    assert (report["method"], report["lambda"]) == ("cg", pytest.approx(2))
    assert report["passes"] > len(report["residuals"]) > 1
    assert distance(np.load("w.npy"), closed_form(X, 2)) < 1e-4


def test_the_command_starts_from_its_own_earlier_output():
    np.save("X.npy", rows := spectra_like(600, 500, np.float32))
    line = "X.npy w.npy --lambda 0.1 --method subset --json"
    cold, warm = (CliRunner().invoke(command, line + more) for more in ("", " --start w.npy"))
    assert json.loads(warm.stdout)["passes"] <= 3 < json.loads(cold.stdout)["passes"]
    assert distance(np.load("w.npy"), closed_form(rows, 0.1)) < 1e-4


@pytest.mark.parametrize(
    ("start", "cause"),
    [("absent.npy", "No such file"), ("text.npy", "magic"), ("X.npy", "shape"), ("empty.npy", "")],
)
def test_a_wrong_start_is_named(folder, start, cause):
    (folder / "text.npy").write_text("0.1,0.2,0.3")
    (folder / "empty.npy").touch()
    with pytest.raises(InputError, match=f"^{start}: cannot start from it: .*{cause}"):
        solve("X.npy", "w.npy", 1, start=start)


def test_an_unfinished_solve_leaves_a_checkpoint_and_no_answer(folder):
    with pytest.raises(ConvergenceError):
        solve("X.npy", "w.npy", 0.1, "cg", max_passes=5)
    assert {path.name for path in folder.iterdir()} == {"X.npy", "w.npy.checkpoint"}
    solve("X.npy", "w.npy", 0.1, "cg")
    assert {path.name for path in folder.iterdir()} == {"X.npy", "w.npy"}


@pytest.mark.parametrize(
    ("matrix", "out", "message"),
    [
        ("absent.npy", "w.npy", "absent.npy: no such file"),
        ("text.npy", "w.npy", "text.npy: cannot open"),
        ("short.npy", "w.npy", "short.npy: cannot open"),
        ("pickled.npy", "w.npy", "pickled.npy: cannot open"),
        ("group.zarr", "w.npy", "add its name"),
        ("nan.npy", "w.npy", "nan.npy: the matrix holds NaN"),
        ("X.npy", "./X.npy", "the matrix itself"),
        ("X.npy", "absent/w.npy", "writable local folder"),
        ("X.npy", "w.csv", r"must be a \.npy file"),
    ],
)
def test_wrong_files(folder, matrix, out, message):
    (folder / "text.npy").write_text("1,2\n3,4\n")
    (folder / "short.npy").write_bytes((folder / "X.npy").read_bytes()[:1000])
    np.save("pickled.npy", X.astype(object))
    np.save("nan.npy", X * np.nan)
    zarr.create_array("group.zarr", name="X", data=X)
    with pytest.raises(InputError, match=message):
        solve(matrix, out, 1)
    assert np.array_equal(np.load("X.npy"), X)
    assert not (folder / "w.npy").exists()
