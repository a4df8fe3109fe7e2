import json
import shutil

import numpy as np
import pytest
import soundfile
import soxr
from click.testing import CliRunner
from PIL import Image

import gmia_dist
from gmia_dist.cli import main
from gmia_dist.errors import InputError
from tests.corpora import files_of, rows_of, save, write_folder, write_manifest

ODD = "<b>=1"


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """A scanned store with one fault of each kind."""
    folder = tmp_path_factory.mktemp("faulty")
    listed = [(f"{p}{n}", p, p) for p in "abcdefghijkl" for n in range(6)]
    listed += [("wrong", "a", "b"), ("nobody", "z", "c"), ("lone", "y", "lone")]
    listed += [(f"split{n}", "d", ODD) for n in range(3)]
    listed += [(f"mixed{n}", "x", "e") for n in range(4)]
    for number, (name, person, _) in enumerate(listed):
        save(folder / f"{name}.npy", rows_of(person, number, width=96))
    shutil.copy(folder / "f0.npy", folder / "copy.npy")
    np.save(folder / "half.npy", np.load(folder / "g0.npy").astype("f2"))
    listed += [("copy", "f", "h"), ("half", "g", "g")]
    rows = [
        (f"{name}.npy", label, "probe" if name == "a5" else "enroll", f"at {name}")
        for name, _, label in listed
    ]
    manifest = write_manifest(folder / "list.csv", rows, ("path", "label", "role", "place"))
    gmia_dist.scan(manifest, folder / "s.zarr")
    return folder / "s.zarr"


def test_each_kind_of_fault_is_found_and_nothing_else(faulty):
    found = json.loads(CliRunner().invoke(main, ["audit", str(faulty), "--json"]).stdout)
    wrong = [(each["recording"], each["label"], each["suggested"]) for each in found["mislabelled"]]
    assert set(wrong[:2]) == {("wrong.npy", "b", "a"), ("copy.npy", "h", "f")}
    assert wrong[2:] == [("nobody.npy", "c", None)]
    assert [each["labels"] for each in found["same_person"]] == [["d", ODD]]
    [mixed] = found["mixed"]
    assert (mixed["label"], mixed["people"][1]) == ("e", [f"mixed{n}.npy" for n in range(4)])
    copies = [sorted(each["recordings"]) for each in found["duplicates"]]
    assert copies == [["copy.npy", "f0.npy"], ["g0.npy", "half.npy"]]


def test_the_corrected_manifest_has_no_fault_left(faulty, client, tmp_path):
    root = (faulty / "zarr.json").read_bytes()
    gmia_dist.audit(faulty, corrected=(out := tmp_path / "fixed.csv"), client=client)
    assert (faulty / "zarr.json").read_bytes() == root
    lines = out.read_text().splitlines()
    assert lines[0] == "path,label,role,place"
    assert f"{faulty.parent}/a5.npy,a,probe,at a5" in lines
    assert f"{faulty.parent}/mixed0.npy,e-2,enroll,at mixed0" in lines
    gmia_dist.run(out, tmp_path / "s.zarr")
    again = gmia_dist.audit(tmp_path / "s.zarr")
    assert (again.recordings, again.labels) == (72 + 12 - 3, 14)
    assert not (again.mislabelled or again.same_person or again.mixed or again.duplicates)


def test_a_recording_of_a_split_person_is_not_also_a_wrong_label(tmp_path):
    rng, labels = np.random.default_rng(0), np.repeat(range(13), 6)
    rows = rng.standard_normal((13, 96))[np.minimum(labels, 11)]
    rows[71:] += 1.6 * rng.standard_normal(96)  # a second session, which begins under label 11
    np.save(tmp_path / "x.npy", rows + 0.4 * rng.standard_normal(rows.shape))
    (tmp_path / "labels.txt").write_text("".join(f"p{label}\n" for label in labels))
    gmia_dist.scan(tmp_path / "x.npy", tmp_path / "s.zarr", labels=tmp_path / "labels.txt")
    found = gmia_dist.audit(tmp_path / "s.zarr")
    assert [sorted(each.labels) for each in found.same_person] == [["p11", "p12"]]
    assert not found.mislabelled


def test_labels_stay_text_on_the_page(faulty, tmp_path):
    gmia_dist.audit(faulty, report=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "&lt;b&gt;=1" in page
    assert ODD not in page


def test_outputs_never_replace_inputs(faulty):
    before = files_of(faulty.parent)
    for path in faulty.parent / "list.csv", faulty.parent / "a0.npy", faulty / "zarr.json":
        for option in "corrected", "report":
            with pytest.raises(InputError, match="part of the store or of its sources"):
                gmia_dist.audit(faulty, **{option: path})
    with pytest.raises(InputError, match="--report"):
        gmia_dist.audit(faulty, media=True)
    assert files_of(faulty.parent) == before


@pytest.mark.parametrize(("labels", "recordings"), [("a", 1), ("a", 5), ("ab", 1), ("abc", 2)])
def test_tiny_clean_corpora_have_no_findings(tmp_path, labels, recordings):
    folder = write_folder(tmp_path / "in", labels, recordings, width=96)
    rows = [(path, path.parent.name, "enroll") for path in folder.rglob("*.npy")]
    gmia_dist.scan(write_manifest(tmp_path / "list.csv", rows), tmp_path / "s.zarr")
    found = gmia_dist.audit(tmp_path / "s.zarr")
    assert not (found.mislabelled or found.same_person or found.mixed or found.duplicates)


def test_reencoded_and_trimmed_speech_is_a_duplicate(real_data, tmp_path, caplog):
    folder, store = tmp_path / "in", tmp_path / "s.zarr"
    for reader in sorted((real_data / "audiobooks").iterdir())[:6]:
        (folder / reader.name).mkdir(parents=True)
        for number, path in enumerate(sorted(reader.rglob("*.flac"))[:4]):
            shutil.copyfile(path, last := folder / reader.name / f"{number}.flac")
    samples, rate = soundfile.read(last)
    soundfile.write(last.with_name("cut.wav"), samples[12345:-9000], rate)
    soundfile.write(last.with_name("low.mp3"), soxr.resample(samples, rate, 22050), 22050)
    gmia_dist.scan(folder, store)
    [found] = gmia_dist.audit(store, report=tmp_path / "plain.html").duplicates
    assert {name.partition("/")[2] for name in found.recordings} == {"3.flac", "cut.wav", "low.mp3"}
    gmia_dist.audit(store, report=tmp_path / "clips.html", media=True)
    assert ";base64," not in (tmp_path / "plain.html").read_text()
    assert "data:audio/flac" in (tmp_path / "clips.html").read_text()

    gmia_dist.extract(store)
    shutil.rmtree(folder)
    shutil.rmtree(store / "findings")
    gmia_dist.audit(store)
    assert "could not be compared" in caplog.text


def test_a_resized_photo_is_a_duplicate(real_data, face_networks, tmp_path):
    people = sorted(each for each in (real_data / "lfw").iterdir() if len([*each.iterdir()]) > 5)
    first, small, store = min(people[3].iterdir()), tmp_path / "small.jpg", tmp_path / "s.zarr"
    Image.open(first).crop((20, 10, 240, 230)).resize((130, 130)).save(small)
    rows = [(path, each.name, "probe") for each in people[:4] for path in sorted(each.iterdir())]
    manifest = write_manifest(tmp_path / "list.csv", [*rows, (small, people[0].name, "enroll")])
    gmia_dist.scan(manifest, store, preset="photos", settings=face_networks)
    found = gmia_dist.audit(store, report=tmp_path / "page.html", media=True)
    assert [each.recordings for each in found.duplicates] == [[str(first), str(small)]]
    assert [(e.recording, e.suggested) for e in found.mislabelled] == [(str(small), people[3].name)]
    assert (tmp_path / "page.html").read_text().count("data:image/jpeg") == 5
