"""The format-1 archives were written by the first release, and their corpora are gone."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import gmia_dist
from gmia_dist.errors import StoreError
from gmia_dist.store.layout import KINDS
from gmia_dist.synthetic.faces import write_faces
from gmia_dist.synthetic.voices import write_voices
from tests.corpora import (
    assert_same_results,
    files_of,
    ridge_signature,
    rows_of,
    save,
    scores_of,
    write_protocol,
)

PAGE = Path(__file__).parents[2] / "docs/store.md"


def unpacked(preset, folder):
    with zipfile.ZipFile(Path(__file__).with_name(f"format-1-{preset}.zip")) as archive:
        archive.extractall(folder / "s.zarr")
    return folder / "s.zarr"


def test_a_store_of_format_1_opens_whole_and_reading_leaves_it_as_it_is(tmp_path):
    """Its corpus was `write_protocol(folder)`, with 0/0.npy left empty."""
    before = files_of(store := unpacked("vectors", tmp_path))
    assert gmia_dist.check(store).ok
    summary, view = gmia_dist.info(store), gmia_dist.open(store)
    assert (summary.recordings, summary.signatures, summary.eer) == (36, 6, 0)
    assert [each.recording for each in summary.skipped] == ["0/0.npy"]
    np.testing.assert_array_equal(view.spectra[view.recording == "1/4.npy"], rows_of("b", 4))
    enrolled = np.concatenate([rows_of("b", number) for number in range(4)])
    plain = xr.open_zarr(store, group="signatures", consolidated=False)
    for signatures in view.signature, plain.signature:
        np.testing.assert_allclose(signatures.sel(label="b"), ridge_signature(enrolled), atol=1e-5)
    assert len(scores_of(store)) == 12 * 6
    assert gmia_dist.export(store, "signatures", tmp_path / "s.npz").count == 6
    assert "signatures" in Path(gmia_dist.report(store, tmp_path / "r.html")).read_text()
    with pytest.raises(StoreError, match="Run `gmia-dist enroll`"):
        gmia_dist.identify(store, save(tmp_path / "p.npy", rows_of("b", 4)))
    assert files_of(store) == before


@pytest.mark.parametrize("preset", ["vectors", "speech", "faces"])
def test_one_enroll_from_its_segments_makes_it_answer_again(tmp_path, preset):
    store = unpacked(preset, tmp_path)
    old = gmia_dist.open(store).compute()
    if preset == "vectors":
        probe, label = save(tmp_path / "p.npy", rows_of("b", 4)), "b"
    elif preset == "speech":  # with the probes of a later `score`
        write_voices(tmp_path, 4, 2, seconds=1.0)
        probe, label = tmp_path / "speaker02/1.wav", "speaker02"
    else:  # under a trial list
        write_faces(tmp_path, 3, 3)
        probe, label = tmp_path / "person01/1.png", "person01/1.png"
    scored = scores_of(store).keys()
    gmia_dist.enroll(store)
    assert gmia_dist.identify(store, probe).results[0].candidates[0].label == label
    assert gmia_dist.evaluate(store).out_of_date == []
    new = gmia_dist.open(store)
    assert new.spectra.equals(old.spectra) and new.skipped.equals(old.skipped)
    assert list(new.label.values) == list(old.label.values)
    if preset == "vectors":
        np.testing.assert_allclose(new.signature, old.signature, atol=1e-5)
    assert scores_of(store).keys() == scored
    assert gmia_dist.check(store).ok


def test_with_its_corpus_a_run_gives_what_a_fresh_one_gives(tmp_path):
    store, manifest = unpacked("vectors", tmp_path), write_protocol(tmp_path / "c")
    for each in store, tmp_path / "fresh.zarr":
        gmia_dist.run(manifest, each, replace=True, forget=["settings"])
    assert_same_results(store, tmp_path / "fresh.zarr")


def test_add_knows_a_recording_of_format_1_in_another_place(tmp_path):
    gmia_dist.enroll(store := unpacked("vectors", tmp_path))
    assert gmia_dist.add(store, "b", save(tmp_path / "b.npy", rows_of("b", 0))).recordings == 0


@pytest.mark.parametrize("kind", ["index", "galleries", "scores", "recordings"])
def test_damage_to_a_store_of_format_1_is_found_and_costs_no_part(tmp_path, kind):
    store = unpacked("vectors", tmp_path)
    parts = files_of(store / "parts")
    for file in store.glob(f"{kind}/*/zarr.json"):
        file.write_bytes(b"")
    with pytest.raises(StoreError, match="check --repair"):
        gmia_dist.evaluate(store)
    assert gmia_dist.check(store, repair=True).repaired
    assert gmia_dist.check(store).damaged.keys() <= {"signatures"}
    assert files_of(store / "parts").keys() >= parts.keys()


def layout_table():
    lines = ["| kind | array | dimensions | type | meaning |", "| --- | --- | --- | --- | --- |"]
    for kind, (meaning, variables, array) in KINDS.items():
        lines.append(f"| `{kind}` | | | | {meaning} |")
        for name, each in ({"itself": array} if array else variables).items():
            default = "" if each.default is None else f" (default `{each.default!r}`)"
            cells = name, ", ".join(each.dims), each.dtype, each.meaning + default
            lines.append(f"| | {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def test_the_format_page_shows_the_declared_layout():
    assert PAGE.read_text().endswith(layout_table())
