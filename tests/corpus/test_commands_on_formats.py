"""The formats, through the functions that the commands call."""

import numpy as np
import pandas as pd
import pytest

import gmia_dist


@pytest.fixture
def people(tmp_path, monkeypatch):
    """Four vectors of each of six people: in one file, and in a file each."""
    monkeypatch.chdir(tmp_path)
    rng, labels = np.random.default_rng(0), np.arange(24) % 6
    vectors = rng.normal(size=(6, 16))[labels] + rng.normal(size=(24, 16))
    np.save("all.npy", vectors)
    np.savetxt("who", labels, "%d")
    for row, vector in enumerate(vectors):
        np.save(f"{row}.npy", vector)
    return pd.DataFrame({"path": [f"{row}.npy" for row in range(24)], "label": labels})


def test_one_file_of_vectors_scores_as_a_file_for_each(people):
    gmia_dist.run("all.npy", "bulk.zarr", labels="who")
    assert gmia_dist.run("all.npy", "bulk.zarr").labels == 6  # the list is remembered
    gmia_dist.run(people, "apart.zarr")
    bulk = gmia_dist.score("bulk.zarr", probes="all.npy", labels="who")
    apart = gmia_dist.score("apart.zarr", probes=people)
    assert bulk.scores == apart.scores == 24 * 6
    bulk, apart = (gmia_dist.evaluate(store).metrics for store in ("bulk.zarr", "apart.zarr"))
    assert (bulk.targets, bulk.eer) == (24, pytest.approx(apart.eer))


def test_an_added_data_frame_joins_the_first(people):
    gmia_dist.scan(people[people["label"] == 0], "s.zarr")
    assert gmia_dist.scan(people[people["label"] > 0], "s.zarr", add=True).labels == 6


def test_reversed_scores_are_pointed_out(tree, caplog):
    folder = tree(
        s="a x 0.1\na y 0.9\n", right="a x nontarget\na y target\n", wrong="1 a x\n0 a y\n"
    )
    assert gmia_dist.evaluate(folder / "s", trials=folder / "right").metrics.eer == 0
    assert "reversed" not in caplog.text
    assert gmia_dist.evaluate(folder / "s", trials=folder / "wrong").metrics.eer > 0.5
    assert "look reversed" in caplog.text
