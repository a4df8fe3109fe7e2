import shutil

import numpy as np
import pytest
import xarray as xr

import gmia_dist
from gmia_dist.errors import InputError, StoreError
from gmia_dist.stages import groups, passes, signatures
from gmia_dist.synthetic.faces import write_faces
from gmia_dist.synthetic.voices import write_voices
from tests.corpora import (
    COSINE,
    assert_same_results,
    ridge_signature,
    rows_of,
    save,
    scores_of,
    write_folder,
    write_manifest,
    write_protocol,
)

ODD_LABELS = ["007", "NA", "1e3", "José", "a/b", "=A1", "7"]


def enrolled_rows(label, recordings=4):
    return np.concatenate([rows_of(label, number) for number in range(recordings)])


def test_signatures_are_ridge_solutions_and_plain_xarray_reads_them(tmp_path, client):
    store = tmp_path / "s.zarr"
    manifest = write_protocol(tmp_path, ODD_LABELS)
    gmia_dist.run(manifest, store, client=client, settings=COSINE | {"lambda": 2})
    group = xr.open_zarr(store, group="signatures", consolidated=False)
    assert group.signature.dims[0] == "label"
    assert sorted(group.label.values) == sorted(ODD_LABELS)
    for label in ODD_LABELS:
        expected = ridge_signature(enrolled_rows(label), 2)
        np.testing.assert_allclose(group.signature.sel(label=label), expected, atol=1e-5)
    assert set(group.lam.values) == {2}
    assert set(group.segments.values) == {12}
    view = gmia_dist.open(store)
    assert view.spectra.dims[0] == "segment"
    np.testing.assert_array_equal(view.spectra[view.recording == "3/5.npy"], rows_of("José", 5))


def test_scores_are_one_rising_line_of_the_cosines(tmp_path, client):
    summary = gmia_dist.run(
        write_protocol(tmp_path), tmp_path / "s.zarr", settings=COSINE, client=client
    )
    scores = scores_of(tmp_path / "s.zarr")
    cosines = [
        ridge_signature(np.load(tmp_path / probe)) @ ridge_signature(enrolled_rows(label))
        for probe, label in scores
    ]
    assert summary.calibrated
    assert len(scores) == 12 * 6
    assert np.corrcoef(cosines, [score for score, _ in scores.values()])[0, 1] > 1 - 1e-8
    for (probe, label), (_, target) in scores.items():
        assert target == str(int("abcdef"[int(probe[0])] == label))


def test_stages_one_by_one_and_small_tasks_equal_one_run(tmp_path, client, monkeypatch):
    manifest, store = write_protocol(tmp_path, noise=3), tmp_path / "s.zarr"
    whole = gmia_dist.run(manifest, tmp_path / "whole.zarr", client=client)
    monkeypatch.setattr(groups, "TASK_BYTES", (1000, 2000))
    monkeypatch.setattr(passes, "LOCAL_PAIRS", 0)
    assert gmia_dist.scan(manifest, store).segments is None
    assert gmia_dist.extract(store, client=client).signatures is None
    assert gmia_dist.enroll(store, client=client).scores is None
    assert gmia_dist.score(store, client=client).eer is None
    assert gmia_dist.evaluate(store, client=client).eer == whole.eer > 0
    assert_same_results(store, tmp_path / "whole.zarr")


@pytest.mark.parametrize("preset", ["speech", "speech-paper", "faces", "faces-paper"])
def test_probes_inform_nothing_and_score_alike_under_any_name(tmp_path, client, preset):
    (write_voices if "speech" in preset else write_faces)(tmp_path / "c", 6, 6)
    files = sorted((tmp_path / "c").glob("*/*"))
    rows = [(f, f.parent.name, "probe" if n % 6 > 3 else "enroll") for n, f in enumerate(files)]
    renamed = tmp_path / f"renamed{files[5].suffix}"
    renamed.write_bytes(files[5].read_bytes())
    few = [row for row in rows if row[2] == "enroll"] + [(renamed, "", "probe")]
    for name, listed in (("all", rows), ("few", few)):
        manifest = write_manifest(tmp_path / f"{name}.csv", listed)
        summary = gmia_dist.run(manifest, tmp_path / f"{name}.zarr", preset=preset, client=client)
    assert summary.eer is None  # its one probe has no label
    expected = scores_of(tmp_path / "all.zarr")
    asked = gmia_dist.identify(tmp_path / "all.zarr", renamed, top=6).results[0].candidates
    for (_, label), (score, target) in scores_of(tmp_path / "few.zarr").items():
        assert target == ""
        assert score == pytest.approx(expected[str(files[5]), label][0], abs=2e-3)
        assert {c.label: c.score for c in asked}[label] == pytest.approx(score, abs=2e-3)


@pytest.mark.parametrize("preset", ["speech", "speech-paper", "faces", "faces-paper"])
def test_two_labels_with_one_recording_each_are_enough(tmp_path, client, preset):
    (write_voices if "speech" in preset else write_faces)(tmp_path / "c", 2, 1)
    summary = gmia_dist.run(tmp_path / "c", tmp_path / "s.zarr", preset=preset, client=client)
    assert (summary.signatures, summary.eer, summary.calibrated) == (2, None, False)
    for file in (tmp_path / "c").glob("*/*"):
        [result] = gmia_dist.identify(tmp_path / "s.zarr", file).results
        assert (result.decision, result.candidates[0].label) == ("undecided", file.parent.name)


@pytest.mark.parametrize(
    ("preset", "lam"),
    [
        *(("vectors", lam) for lam in (0, 3, "relative:0.1", "positive", "inf")),
        *((preset, None) for preset in ("speech", "speech-paper", "faces", "faces-paper")),
    ],
)
def test_a_label_spread_over_tasks_gets_the_same_signature(
    tmp_path, client, monkeypatch, preset, lam
):
    if preset == "vectors":
        write_folder(tmp_path / "c", "ab", rows=40)
    else:
        (write_voices if "speech" in preset else write_faces)(tmp_path / "c", 2, 4)
    settings = {} if lam is None else {"lam": lam}
    options = {"preset": preset, "settings": settings, "client": client}
    gmia_dist.run(tmp_path / "c", tmp_path / "whole.zarr", **options)
    whole = gmia_dist.open(tmp_path / "whole.zarr")
    size = int(whole.segments.min()) * whole.spectra.shape[1] * 4
    monkeypatch.setattr(groups, "TASK_BYTES", (size - 1, size - 1))
    monkeypatch.setattr(signatures, "LARGE_BYTES", size - 1)
    monkeypatch.setattr(signatures, "PIECE_BYTES", int(size * 0.6))
    gmia_dist.run(tmp_path / "c", tmp_path / "spread.zarr", **options)
    spread = gmia_dist.open(tmp_path / "spread.zarr")
    np.testing.assert_allclose(spread.signature, whole.signature, atol=2e-4)
    np.testing.assert_allclose(spread.lam, whole.lam, rtol=1e-2)


def test_a_borrowed_model_is_never_tested_on_its_own_recordings(tmp_path, client):
    manifest, lender = write_protocol(tmp_path / "c"), tmp_path / "all.zarr"
    gmia_dist.run(tmp_path / "c", lender, client=client)
    with pytest.raises(InputError, match="learned from 12 of the probes"):
        gmia_dist.run(manifest, tmp_path / "s.zarr", background=lender, client=client)
    again = gmia_dist.run(tmp_path / "c", tmp_path / "t.zarr", background=lender, client=client)
    assert (again.eer, again.calibrated) == (None, True)
    with pytest.raises(InputError, match="from itself"):
        gmia_dist.enroll(lender, background=lender, client=client)


def test_a_borrowed_model_is_judged_by_our_copy_whatever_became_of_the_lender(tmp_path, client):
    lender, store = tmp_path / "l.zarr", tmp_path / "s.zarr"
    gmia_dist.run(write_folder(tmp_path / "l", "uvw"), lender, client=client)
    gmia_dist.run(write_folder(tmp_path / "c", "ab"), store, background=lender, client=client)
    shutil.rmtree(lender)
    with pytest.raises(InputError, match="learned from 12 of the probes"):
        gmia_dist.score(store, probes=tmp_path / "l", client=client)
    summary = gmia_dist.score(store, probes=write_folder(tmp_path / "new", "xy"), client=client)
    assert summary.scores == 8 * 2
    assert "no probe's label, such as 'x', is enrolled" in summary.protocol_description
    with pytest.raises(StoreError, match="--background"):
        gmia_dist.enroll(store, client=client)
    assert gmia_dist.enroll(store, settings={"background.store": ""}, client=client).signatures == 2


def test_a_borrowed_model_serves_each_lambda_with_its_own_signatures(tmp_path, client):
    gmia_dist.run(
        write_folder(tmp_path / "l", "uvwxyz"), tmp_path / "l.zarr", settings=COSINE, client=client
    )
    corpus, found = write_folder(tmp_path / "c", noise=3, rows=6), []
    for name, lender in ("own", None), ("lent", tmp_path / "l.zarr"):
        gmia_dist.run(
            corpus,
            store := tmp_path / f"{name}.zarr",
            background=lender,
            settings=COSINE,
            client=client,
        )
        swept = gmia_dist.compare(store, sweep={"lam": [0, "inf"]}, client=client)
        found.append([outcome.metrics.eer for outcome in swept.methods.values()])
    assert found[0] == found[1]  # without whitening, the model is empty
    assert found[1][0] != found[1][1]


@pytest.mark.parametrize("speakers", [1, 3])
def test_the_papers_signatures_are_decorrelated_from_the_mean_of_several(
    tmp_path, client, speakers
):
    write_voices(tmp_path / "c", speakers, 2)
    gmia_dist.run(tmp_path / "c", tmp_path / "s.zarr", preset="speech-paper", client=client)
    view = gmia_dist.open(tmp_path / "s.zarr")
    mean = view.spectra.values.mean(axis=0)
    cosines = view.signature.values @ mean / np.linalg.norm(mean)
    assert abs(cosines).max() < 1e-4 if speakers > 1 else cosines[0] > 0.5


def test_rows_of_one_probe_id_form_one_probe(tmp_path, client):
    write_folder(tmp_path, "ab")
    rows = [(f"{label}/0.npy", label, "enroll", "") for label in "ab"]
    rows += [(f"a/{number}.npy", "a", "probe", "call") for number in (1, 2)]
    manifest = write_manifest(tmp_path / "m.csv", rows, ("path", "label", "role", "probe"))
    gmia_dist.run(manifest, tmp_path / "s.zarr", settings=COSINE, client=client)
    probe = ridge_signature(np.concatenate([rows_of("a", 1), rows_of("a", 2)]))
    assert scores_of(tmp_path / "s.zarr") == {
        ("call", label): (pytest.approx(probe @ ridge_signature(rows_of(label, 0)), abs=1e-5), t)
        for label, t in ("a1", "b0")
    }


def test_more_probes_are_scored_in_bulk_and_stay_until_forgotten(tmp_path, client):
    manifest, store = write_protocol(tmp_path / "c"), tmp_path / "s.zarr"
    gmia_dist.run(manifest, store, client=client)
    own = scores_of(store)
    save(tmp_path / "new/x.npy", rows_of("a", 5))
    (tmp_path / "c").rename(tmp_path / "unmounted")
    gmia_dist.score(store, probes=tmp_path / "new", client=client)
    assert gmia_dist.evaluate(store, client=client).scores == 6
    assert scores_of(store) == {
        ("x.npy", label): (pytest.approx(own["0/5.npy", label][0], abs=1e-4), "")
        for label in "abcdef"
    }
    (tmp_path / "unmounted").rename(tmp_path / "c")
    searched = scores_of(store)
    assert "new, from `score --probes`" in str(gmia_dist.run(manifest, store, client=client))
    assert scores_of(store) == searched
    gmia_dist.run(manifest, store, forget=["probes"], client=client)
    assert scores_of(store) == own


def test_a_small_gallery_borrows_a_larger_stores_model_and_calibration(tmp_path, client):
    write_voices(tmp_path / "large", 8, 5)
    write_voices(tmp_path / "small", 2, 1, seed=1)
    large, small = tmp_path / "large.zarr", tmp_path / "small.zarr"
    gmia_dist.run(tmp_path / "large", large, client=client)
    assert gmia_dist.run(tmp_path / "small", small, background=large, client=client).calibrated
    [model] = (small / "models").glob("*/")
    assert (large / "models" / model.name).is_dir()
    file = min((tmp_path / "small").glob("*/*"))
    assert gmia_dist.verify(small, file.parent.name, file).results[0].decision == "accept"
    with pytest.raises(InputError, match="Use the same in both"):
        gmia_dist.enroll(small, settings={"lam": "inf"}, client=client)


@pytest.mark.parametrize(("channel", "decision"), [(0, "reject"), (10, "undecided")])
def test_a_borrowed_calibration_must_keep_our_own_labels_apart(tmp_path, client, channel, decision):
    """A strong channel, which the lender never met, makes all of our recordings alike."""
    lender, store = tmp_path / "l.zarr", tmp_path / "s.zarr"
    gmia_dist.run(write_folder(tmp_path / "l", "stuvwxyz", width=200), lender, client=client)
    for label in "ab":
        save(tmp_path / "c" / label / "0.npy", rows_of(label, 0, width=200) + channel)
    gmia_dist.run(tmp_path / "c", store, background=lender, client=client)
    impostor = save(tmp_path / "b.npy", rows_of("b", 1, width=200) + channel)
    assert gmia_dist.verify(store, "a", impostor).results[0].decision == decision


def test_a_label_whose_rows_cancel_is_named(tmp_path, client):
    write_folder(tmp_path / "c", "ab", recordings=1)
    save(tmp_path / "c/b/1.npy", -rows_of("b", 0))
    with pytest.raises(InputError, match="label 'b' has no signature"):
        gmia_dist.run(tmp_path / "c", tmp_path / "s.zarr", settings=COSINE, client=client)
