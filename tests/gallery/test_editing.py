import json
import random
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import pytest
import soundfile
import xarray as xr
from PIL import Image

import gmia_dist
from gmia_dist.errors import InputError, StoreError
from gmia_dist.gallery import search
from gmia_dist.store import arrays, copy
from gmia_dist.store.files import Files
from gmia_dist.synthetic.faces import write_faces
from gmia_dist.synthetic.voices import write_voices
from tests.cluster.harness import command
from tests.corpora import (
    COMMAND,
    assert_same_results,
    files_of,
    rows_of,
    save,
    write_folder,
    write_protocol,
)
from tests.watch import full_disk

LABELS = [f"p{number:02d}" for number in range(20)]
WIDE = {"width": 64, "noise": 0.5}


def recordings(label, numbers=range(3)):
    return [rows_of(label, number, **WIDE) for number in numbers]


def signatures(store):
    """From the gallery, which the plain group must equal."""
    view, plain = gmia_dist.open(store), xr.open_zarr(store, group="signatures", consolidated=False)
    found, copied = (
        dict(zip(v.label.values, v.signature.values, strict=True)) for v in (view, plain)
    )
    np.testing.assert_equal(copied, found)
    assert plain.segments.sel(label=view.label).equals(view.segments)
    return found


@pytest.fixture
def made(tmp_path):
    corpus, store = write_folder(tmp_path / "c", LABELS, **WIDE), tmp_path / "s.zarr"
    gmia_dist.run(corpus, store)
    return corpus, store


@pytest.fixture(scope="module")
def voices(tmp_path_factory):
    write_voices((folder := tmp_path_factory.mktemp("voices")) / "all", 10, 4, seconds=2)
    shutil.copytree(folder / "all", folder / "c", ignore=shutil.ignore_patterns("speaker09"))
    gmia_dist.run(folder / "c", folder / "s.zarr")
    return folder


def test_an_added_person_is_enrolled_as_a_run_under_the_same_model_would(voices, tmp_path):
    store, other = (shutil.copytree(voices / "s.zarr", tmp_path / name) for name in "ab")
    before, new = signatures(store), voices / "all/speaker09"
    added = json.loads(command("add", store, "speaker09", new, "--json").stdout)
    assert (added["recordings"], added["signatures"], added["outgrown"]) == (4, 10, False)
    assert added["model_id"] == gmia_dist.info(other).model_id
    after = signatures(store)
    np.testing.assert_equal({label: after[label] for label in before}, before)
    gmia_dist.run(voices / "all", other, replace=True, keep_model=True)
    np.testing.assert_allclose(after["speaker09"], signatures(other)["speaker09"], atol=1e-5)
    assert gmia_dist.identify(store, new / "0.wav").results[0].candidates[0].label == "speaker09"


def test_a_removed_person_is_erased_and_told_of_truthfully(voices, tmp_path, caplog):
    store = shutil.copytree(voices / "s.zarr", tmp_path / "s.zarr")
    before, view = signatures(store), gmia_dist.open(store)
    own = view.spectra[view.owner == "speaker03"].values
    traces = [own[0].tobytes(), own[-1].tobytes(), before.pop("speaker03").tobytes()]
    [model] = store.glob("models/*/")
    removed = gmia_dist.remove(store, "speaker03")
    assert (removed.recordings, removed.model_id) == (4, view.attrs["model_id"])
    assert "learned in part from these recordings" in str(removed)
    np.testing.assert_equal(signatures(store), before)
    assert not any(trace in b"".join(files_of(store).values()) for trace in traces)
    assert not model.exists() and not list(store.glob("blocks/*/c.*"))
    assert gmia_dist.check(store).ok

    summary = gmia_dist.run(voices / "c", store)  # whose folder is still there
    assert (summary.signatures, summary.removed) == (8, ["speaker03"])
    assert summary.model_id != removed.model_id and "exported earlier do not compare" in caplog.text
    gmia_dist.run(voices / "c", tmp_path / "fresh.zarr", exclude=["speaker03"])
    assert_same_results(store, tmp_path / "fresh.zarr")
    assert gmia_dist.run(voices / "c", store, forget=["removed"]).signatures == 9


def test_what_was_added_stays_when_its_file_is_gone(made, tmp_path):
    corpus, store = made
    files = [save(tmp_path / f"{n}.npy", rows) for n, rows in enumerate(recordings("new"))]
    gmia_dist.add(store, "new", files[:2])
    again = gmia_dist.add(store, "new", [files[1], files[2], b"junk"])
    assert (again.recordings, len(again.skipped)) == (1, 2)
    assert gmia_dist.add(store, "p00", corpus / "p00").recordings == 0
    for number, file in enumerate(files):
        save(tmp_path / f"all/new/{number}.npy", np.load(file))
        file.unlink()
    assert gmia_dist.run(corpus, store).added == 3
    gmia_dist.run(
        shutil.copytree(corpus, tmp_path / "all", dirs_exist_ok=True), tmp_path / "f.zarr"
    )
    np.testing.assert_equal(signatures(store), signatures(tmp_path / "f.zarr"))


def test_a_gallery_grows_from_nothing_and_says_when_to_learn_again(tmp_path):
    gallery = gmia_dist.Gallery(store := tmp_path / "s.zarr", preset="vectors")
    added = [gallery.add(label, recordings(label)) for label in LABELS]
    assert not added[0].outgrown and f"gmia-dist enroll {store}" in str(added[-1])
    assert len(list(store.glob("parts/*/"))) <= 8 and len(list(store.glob("templates/*/"))) == 1
    gmia_dist.enroll(store)
    assert gallery.refresh() and not gallery.refresh()
    assert gallery.identify(rows_of("p07", 9, **WIDE)).results[0].label == "p07"
    twice = gallery.add("alias", recordings("p07", [5, 6]))
    assert (twice.matches, twice.outgrown) == (["p07"], False)
    assert gallery.add("stranger", recordings("stranger")).matches == []
    gallery.remove([*LABELS, "alias", "stranger"])
    assert gallery.labels == [] and not list(store.glob("*/*/c.*"))
    assert gallery.add("p00", recordings("p00")).signatures == 1


def test_mistakes_change_nothing(made):
    before = files_of(made[1])
    with pytest.raises(InputError, match="no label 'P01', so nobody was removed"):
        gmia_dist.remove(made[1], ["p00", "P01"])
    with pytest.raises(InputError, match="no such file"):
        gmia_dist.add(made[1], "new", "absent.npy")
    with pytest.raises(StoreError, match="enroll"):
        gmia_dist.add(made[1], "new", recordings("new"), settings={"lam": 5})
    assert files_of(made[1]) == before
    with pytest.raises(InputError, match="3 values"):
        gmia_dist.add(made[1], "new", np.ones(3))
    assert gmia_dist.info(made[1]).signatures == 20


@pytest.mark.parametrize("label", [None, " ", "p00\0", "p\udcff"])
def test_what_is_no_label_is_refused_and_never_turns_verify_into_identify(made, label):
    gallery, probe = gmia_dist.Gallery(made[1]), recordings("p00")
    for call in gallery.add, gallery.verify, partial(gmia_dist.verify, made[1]):
        with pytest.raises(InputError, match=r"empty|not UTF-8"):
            call(label, probe)
    with pytest.raises(InputError, match=r"empty|not UTF-8"):
        gallery.remove([label])


def test_several_people_are_not_added_as_one(made, tmp_path):
    manifest = write_protocol(tmp_path / "new", ["x", "y"], **WIDE)
    for label, source in ("x", manifest), ("z", manifest), ("p00", made[0]):
        with pytest.raises(InputError, match="several labels"):
            gmia_dist.add(made[1], label, source)
    sessions = write_folder(tmp_path / "z", ["monday", "friday"], 2, **WIDE)
    assert gmia_dist.add(made[1], "z", sessions).recordings == 4
    manifest = write_protocol(tmp_path / "new", ["x"], **WIDE)  # whose roles are not ours
    assert gmia_dist.add(made[1], "x", manifest).recordings == 6


def test_a_table_is_a_manifest_and_a_wrong_address_is_unusable(made):
    table = pd.DataFrame({"path": [str(made[0] / "p03/0.npy")]})
    first, second = gmia_dist.identify(made[1], [table, "nothing://a/0.npy"]).results
    assert first.label == "p03"
    assert second.decision == "unusable" and "Protocol not known" in second.cause


def test_the_plain_group_is_changed_in_place(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "CHUNK_BYTES", 64 * 4)  # a row a chunk, eight a file
    corpus, store = write_folder(tmp_path / "c", [*LABELS, *"wxyz"], 2, **WIDE), tmp_path / "s.zarr"
    gmia_dist.run(corpus, store)

    def written(edit):
        before = {path: path.stat().st_ino for path in store.glob("signatures/signature/c.*")}
        edit()
        signatures(store)
        files = store.glob("signatures/signature/c.*")
        return sorted(path.name for path in files if path.stat().st_ino != before.get(path))

    assert written(lambda: gmia_dist.add(store, "new", recordings("new"))) == ["c.3.0"]
    assert written(lambda: gmia_dist.add(store, "p09", recordings("p09", [7]))) == ["c.1.0"]
    gone = signatures(store)["p01"].tobytes()
    assert written(lambda: gmia_dist.remove(store, "p01")) == ["c.0.0", "c.3.0"]
    assert written(lambda: gmia_dist.remove(store, "z")) == ["c.2.0"]
    assert gone not in b"".join(files_of(store).values())


@pytest.mark.parametrize("how", ["run", "add", "remove"])
def test_the_plain_group_stays_readable_while_it_is_replaced(tmp_path, monkeypatch, how):
    """What is on the disk after any write is what a kill would leave."""
    monkeypatch.setattr(arrays, "CHUNK_BYTES", 64 * 4)
    corpus, store = write_folder(tmp_path / "c", LABELS[:10], 1, **WIDE), tmp_path / "s.zarr"
    gmia_dist.run(corpus, store)
    write, seen = Files.write, []

    def plain():
        return files_of(store / "signatures")

    def watched(*arguments):
        write(*arguments)
        seen.append(plain())

    before = plain()
    monkeypatch.setattr(Files, "write", watched)
    if how == "run":
        gmia_dist.run(write_folder(corpus, ["new"], 1, **WIDE), store)
    else:
        getattr(gmia_dist, how)(store, "p01", *[recordings("p01", [5])] * (how == "add"))
    assert before != plain() and all(each in (before, plain()) for each in seen)
    assert signatures(store) and not (store / "signatures.drafts").exists()


@pytest.mark.parametrize("how", ["add", "repair"])
def test_the_plain_group_catches_up_after_an_add_that_was_stopped(made, monkeypatch, how):
    def stopped(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(copy, "_complete", stopped)
        gmia_dist.add(made[1], "new", recordings("new"))
    assert len(xr.open_zarr(made[1], group="signatures", consolidated=False).label) == 20
    if how == "add":
        assert gmia_dist.add(made[1], "new", recordings("new")).recordings == 0
    else:
        gmia_dist.check(made[1], repair=True)
    assert len(signatures(made[1])) == 21 and not (made[1] / "signatures.drafts").exists()


def test_two_at_once_lose_neither(made, tmp_path):
    lines = [["add", made[1], x, save(tmp_path / f"{x}.npy", *recordings(x, [0]))] for x in "ab"]
    running = [subprocess.Popen([*COMMAND, *line]) for line in [*lines, ["remove", made[1], "p00"]]]
    assert [process.wait() for process in running] == [0, 0, 0]
    assert set(signatures(made[1])) == {"a", "b", *LABELS[1:]}


def test_an_edit_that_stops_at_any_write_leaves_the_old_gallery_or_the_new(made, tmp_path):
    rng, expected, gallery = random.Random(0), set(LABELS), gmia_dist.Gallery(made[1])
    for step in range(24):
        label = rng.choice([f"new{step}", rng.choice(sorted(expected))])
        removing = label in expected and rng.random() < 0.6
        after = expected - {label} if removing else expected | {label}
        with full_disk(None, rng.randrange(75)), suppress(StoreError):
            gallery.remove(label) if removing else gallery.add(label, recordings(label, [step + 9]))
        gallery.refresh()
        assert set(gallery.labels) in (expected, after)
        assert set(gmia_dist.check(made[1]).damaged) <= {"signatures"}
        expected = set(gallery.labels)
    assert expected != set(LABELS)
    assert gmia_dist.run(*made).signatures == len(expected) == len(signatures(made[1]))


def test_a_kept_model_keeps_exports_comparable(voices, tmp_path):
    store = shutil.copytree(voices / "s.zarr", tmp_path / "s.zarr")
    exported = gmia_dist.export(store, "signatures", tmp_path / "s.npz")
    earlier = np.load(tmp_path / "s.npz")
    gmia_dist.run(voices / "all", store, replace=True, keep_model=True)
    summary = gmia_dist.run(voices / "all", store)
    assert summary.model_id == exported.model_id == earlier["model_id"].item()
    now = signatures(store)
    np.testing.assert_allclose([now[x] for x in earlier["label"]], earlier["signature"], atol=1e-5)
    with pytest.raises(InputError, match="cannot be kept"):
        gmia_dist.enroll(store, settings={"lam": 3})
    assert gmia_dist.enroll(store, keep_model=False).model_id != exported.model_id


def test_a_loaded_gallery_takes_any_form_from_any_thread_and_outlives_its_store(voices, tmp_path):
    store, file = shutil.copytree(voices / "s.zarr", tmp_path / "s"), voices / "all/speaker02/1.wav"
    [expected], gallery = gmia_dist.identify(store, file).results, gmia_dist.Gallery(store)
    shutil.rmtree(store)
    whole, rate = soundfile.read(file, dtype="int16")
    soundfile.write(tmp_path / "long.wav", np.concatenate([whole[::-1], whole, whole[::-1]]), rate)
    forms = [file, file.read_bytes(), (whole, rate), soundfile.read(file), (whole[None], rate)]
    forms.append((whole.tolist(), rate))
    with ThreadPoolExecutor(4) as pool:
        for answer in pool.map(gallery.identify, [*forms, f"{tmp_path}/long.wav#t=2,4"] * 3):
            assert answer.results[0].candidates[0].label == "speaker02"
            assert answer.results[0].score == pytest.approx(expected.score, abs=1e-3)
    assert len(gallery.verify("speaker02", file.parent).results) == 4
    for wrong, message in (whole, "need their rate"), (f"{file}#t=4,2", "no such part"), (3, "int"):
        with pytest.raises(InputError, match=message):
            gallery.identify(wrong)


def test_a_picture_is_the_same_as_a_file_an_image_or_an_array(tmp_path):
    write_faces(tmp_path / "c", 3, 2)
    gmia_dist.run(tmp_path / "c", tmp_path / "s.zarr")
    image = Image.open(file := tmp_path / "c/person02/1.png")
    forms = [file, image, np.asarray(image), np.asarray(image.convert("RGB")) / 255]
    scores = [each.score for each in gmia_dist.Gallery(tmp_path / "s.zarr").identify(forms).results]
    assert scores == pytest.approx([scores[0]] * 4, abs=1e-3)


def test_the_search_finds_what_sorting_all_scores_finds(made, monkeypatch):
    probes = [rows_of(f"x{number}", 0, **WIDE) for number in range(30)]
    everything = gmia_dist.identify(made[1], probes, top=20).results
    monkeypatch.setattr(search, "BLOCK_PROBES", 7)
    monkeypatch.setattr(search, "BLOCK_SCORES", 21)
    for found, whole in zip(
        gmia_dist.identify(made[1], probes, top=4).results, everything, strict=True
    ):
        best = sorted(whole.candidates, key=lambda each: -each.score)[:4]
        assert [each.label for each in found.candidates] == [each.label for each in best]


def test_a_message_that_many_files_share_is_given_once(made, tmp_path):
    for number in range(30):
        save(tmp_path / f"bad/{number}.npy", np.ones(3))
    done = command("identify", made[1], tmp_path / "bad", status=1)
    assert done.stderr.count("3 values") == 1 and "30 files" in done.stderr
