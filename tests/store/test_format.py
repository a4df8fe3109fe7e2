"""format-1.zip was written by the first release. Every later one must open it, unchanged."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import gmia_dist
from gmia_dist.store.layout import KINDS
from tests.corpora import ridge_signature, rows_of, save, scores_of

PAGE = Path(__file__).parents[2] / "docs/store.md"


def test_a_store_of_format_1_opens_whole(tmp_path, client):
    """Its corpus was `write_protocol(folder)`, with 0/0.npy left empty."""
    store = tmp_path / "s.zarr"
    with zipfile.ZipFile(Path(__file__).with_name("format-1.zip")) as archive:
        archive.extractall(store)
    assert gmia_dist.check(store).ok
    summary, view = gmia_dist.info(store), gmia_dist.open(store)
    assert (summary.recordings, summary.signatures, summary.out_of_date) == (36, 6, [])
    assert [each.recording for each in summary.skipped] == ["0/0.npy"]
    np.testing.assert_array_equal(view.spectra[view.recording == "1/4.npy"], rows_of("b", 4))
    enrolled = np.concatenate([rows_of("b", number) for number in range(4)])
    plain = xr.open_zarr(store, group="signatures", consolidated=False)
    for signatures in view.signature, plain.signature:
        np.testing.assert_allclose(signatures.sel(label="b"), ridge_signature(enrolled), atol=1e-5)
    [result] = gmia_dist.verify(store, "b", save(tmp_path / "p.npy", rows_of("b", 4))).results
    assert result.score == pytest.approx(scores_of(store)["1/4.npy", "b"][0], abs=1e-4)

    gmia_dist.evaluate(store, settings={"lam": 2}, client=client)  # without its corpus
    signature = gmia_dist.open(store).signature.sel(label="b")
    np.testing.assert_allclose(signature, ridge_signature(enrolled, 2), atol=1e-5)


def layout_table():
    lines = ["| kind | array | dimensions | type | meaning |", "| --- | --- | --- | --- | --- |"]
    for kind, (meaning, variables, array) in KINDS.items():
        lines.append(f"| `{kind}` | | | | {meaning} |")
        for name, each in ({"itself": array} if array else variables).items():
            lines.append(f"| | {name} | {', '.join(each.dims)} | {each.dtype} | {each.meaning} |")
    return "\n".join(lines) + "\n"


def test_the_format_page_shows_the_declared_layout():
    assert PAGE.read_text().endswith(layout_table())
