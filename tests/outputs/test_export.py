import csv
import os

import kaldiio
import numpy as np
import pytest
from PIL import Image

import gmia_dist
from gmia_dist.errors import InputError
from gmia_dist.synthetic.faces import write_faces
from gmia_dist.synthetic.voices import write_voices
from tests.corpora import scores_of, write_folder, write_manifest, write_protocol

LABELS = ["007", "-1.5", "=A1", "@x", 'a,"b"', "José", "../up"]
AS_CELLS = ["007", "-1.5", "'=A1", "'@x", 'a,"b"', "José", "../up"]


@pytest.fixture(scope="module")
def store(tmp_path_factory, client):
    folder = tmp_path_factory.mktemp("export")
    gmia_dist.run(write_protocol(folder, LABELS, noise=3), folder / "s.zarr", client=client)
    return folder / "s.zarr"


def test_a_link_a_pipe_and_a_private_file_stay_what_they_are(store, tmp_path):
    private, link, pipe = (tmp_path / name for name in ("private.csv", "link.csv", "pipe.csv"))
    private.touch(0o600)
    link.symlink_to(private)
    gmia_dist.export(store, "scores", link)
    assert link.is_symlink() and private.stat().st_mode & 0o777 == 0o600
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        gmia_dist.export(store, "scores", pipe)  # fewer bytes than a pipe holds
        assert reader.read() == private.read_bytes() != b""


def test_signatures_read_back_in_every_format(store, tmp_path):
    view = gmia_dist.open(store)
    expected = dict(zip(view.label.values, view.signature.values, strict=True))
    for name in ("s.npz", "s.ark", "s.csv"):
        assert gmia_dist.export(store, "signatures", tmp_path / name).count == len(LABELS)
    archive = np.load(tmp_path / "s.npz")
    with (tmp_path / "s.csv").open(newline="", encoding="utf-8") as file:
        cells = {row[0]: np.array(row[1:], "f4") for row in list(csv.reader(file))[1:]}
    for found in (
        dict(zip(archive["label"], archive["signature"], strict=True)),
        dict(kaldiio.load_ark(str(tmp_path / "s.ark"))),
        dict(kaldiio.load_scp(str(tmp_path / "s.scp"))),
        {label: cells[cell] for label, cell in zip(LABELS, AS_CELLS, strict=True)},
    ):
        np.testing.assert_equal(found, expected)


def test_exported_scores_hold_no_formula_and_give_the_stores_error_rates(store, tmp_path):
    scores = scores_of(store)
    assert {label for _, label in scores} == set(AS_CELLS)
    ours, again = gmia_dist.info(store).metrics, gmia_dist.evaluate(f"{store}.csv").metrics
    for name in ("eer", "eer_interval", "min_dcf", "rank_k", "best_rival_eer"):
        assert getattr(again, name) == pytest.approx(getattr(ours, name))
    gmia_dist.export(store, "scores", tmp_path / "s.txt")
    label, probe, score = (tmp_path / "s.txt").read_text().splitlines()[0].split()
    assert float(score) == scores[probe, label][0]


def test_an_export_never_replaces_the_manifest_a_recording_or_part_of_the_store(store):
    for path in (store.parent / "list.csv", store / "scores.csv", store.parent / "0/1.npy"):
        with pytest.raises(InputError, match="Choose another name"):
            gmia_dist.export(store, "scores", path, format="csv")
    with pytest.raises(InputError, match=r"End the name in \.csv or \.txt"):
        gmia_dist.export(store, "scores", store.parent / "s.xlsx")


def test_an_export_spares_a_kaldi_directory_and_a_list_of_probes(tmp_path, client):
    write_voices(tmp_path / "c", 2, 1)
    (tmp_path / "wav.scp").write_text("a c/speaker00/0.wav\nb c/speaker01/0.wav\n")
    (tmp_path / "utt2spk").write_text("a a\nb b\n")
    probes = write_manifest(tmp_path / "p.csv", [("c/speaker00/0.wav", "a", "probe")])
    gmia_dist.scan(tmp_path, store := tmp_path / "s.zarr", preset="speech-paper")
    gmia_dist.score(store, probes=probes, client=client)
    for what, path in ("signatures", tmp_path / "wav.ark"), ("scores", probes):
        with pytest.raises(InputError, match="Choose another name"):
            gmia_dist.export(store, what, path)


def test_kaldis_scores_repeat_the_ids_of_the_trial_list(tmp_path):
    write_folder(tmp_path / "c", "ab", recordings=2)
    pairs = [["a", "b/1"], ["b", "b/1"], ["a", "a/1.wav"]]
    (trials := tmp_path / "trials").write_text("".join(f"{a} {b} target\n" for a, b in pairs))
    gmia_dist.run(tmp_path / "c", tmp_path / "s.zarr", trials=trials)
    gmia_dist.export(tmp_path / "s.zarr", "scores", tmp_path / "s.txt")
    assert [line.split()[:2] for line in (tmp_path / "s.txt").read_text().splitlines()] == pairs


def test_each_mutual_face_gets_a_file_inside_the_folder(tmp_path, client):
    labels = ["../up", "/root", "..", "Ann", "ann", "x" * 300, "two words"]
    write_faces(tmp_path / "c", len(labels), 1)
    rows = zip(sorted(tmp_path.glob("c/*/*")), labels, strict=True)
    manifest = write_manifest(tmp_path / "m.csv", rows, ("path", "label"))
    gmia_dist.run(manifest, tmp_path / "s.zarr", client=client)
    gmia_dist.export(tmp_path / "s.zarr", "signatures", tmp_path / "out/faces")
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert {path.parent for path in files} == {tmp_path / "out/faces"}
    assert len({path.name.lower() for path in files}) == len(labels)
    assert all(np.ptp(np.asarray(Image.open(path))) == 255 for path in files)
    with pytest.raises(InputError, match="Choose another name"):
        gmia_dist.export(tmp_path / "s.zarr", "signatures", tmp_path / "c/person01")
    with pytest.raises(InputError, match="white space"):
        gmia_dist.export(tmp_path / "s.zarr", "signatures", tmp_path / "out/s.ark")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["faces"]
