"""What `add` and `remove` did lasts through moves, repairs, trial lists and other models."""

import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gmia_dist
from gmia_dist.errors import GmiaError, InputError
from gmia_dist.frontends.vectors import Vectors
from gmia_dist.gallery import editing
from gmia_dist.stages import decoding, extract
from gmia_dist.store.index import Index, hashed
from gmia_dist.store.store import Store
from gmia_dist.synthetic.voices import write_voices
from tests.corpora import files_of, rows_of, save, write_folder, write_manifest, write_protocol


@pytest.fixture
def made(tmp_path):
    corpus, store = write_folder(tmp_path / "c"), tmp_path / "s.zarr"
    gmia_dist.run(corpus, store)
    return corpus, store


@pytest.fixture(scope="module")
def voices(tmp_path_factory):
    write_voices(folder := tmp_path_factory.mktemp("voices"), 4, 2, seconds=1.5)
    return folder


def segments(store):
    view = gmia_dist.open(store)
    return dict(zip(view.label.values, view.segments.values.tolist(), strict=True))


def holds(store, rows):
    return rows[0].tobytes() in b"".join(files_of(store).values())


def repair(store, *paths):
    for path in paths:
        (store / Store(store).state().published.get(path, path) / "zarr.json").write_bytes(b"")
    assert gmia_dist.check(store, repair=True).repaired


def cohort(store):
    opened = Store(store)
    model = opened.attributes(opened.state().published["gallery"])["model"]
    return set(opened.get(model, "owners_0")["owners_0"].tolist())


def test_added_files_may_move_into_the_corpus_and_out_again(made, tmp_path):
    corpus, store = made
    gmia_dist.add(store, "new", write_folder(tmp_path / "inbox", ["new"], 2))
    shutil.move(tmp_path / "inbox/new", corpus)
    assert gmia_dist.run(corpus, store).recordings == 26
    save(corpus / "a/9.npy", rows_of("a", 9))
    assert gmia_dist.run(corpus, store).recordings == 27
    gmia_dist.add(store, "new", rows_of("new", 7))
    assert segments(store)["new"] == 9
    shutil.rmtree(corpus / "new")
    assert gmia_dist.run(corpus, store).recordings == 28
    assert segments(store)["new"] == 9


def test_a_corpus_that_was_moved_and_added_can_go_on_changing(made, tmp_path):
    corpus, store = made[0].rename(tmp_path / "moved"), made[1]
    gmia_dist.run(corpus, store, add=True)
    save(corpus / "a/9.npy", rows_of("a", 9))
    assert gmia_dist.run(corpus, store).recordings == 25
    assert gmia_dist.remove(store, "b").recordings == 4


def test_an_added_file_that_is_now_somebody_elses_is_not_enrolled_again(voices, tmp_path):
    store, take = tmp_path / "s.zarr", tmp_path / "take.wav"
    for label in "speaker00", "speaker01":
        gmia_dist.add(store, label, shutil.copy(voices / label / "0.wav", take))
    gmia_dist.add(store, "speaker02", (voices / "speaker02/0.wav").read_bytes())
    with pytest.raises(InputError, match=r"take.wav(.|\n)*remove \S+ speaker00 speaker02"):
        gmia_dist.run(voices, store, preset="speech-paper", exclude=["speaker0[02]"])
    assert gmia_dist.enroll(store).signatures == 3


def test_a_file_of_many_recordings_is_not_hashed_for_each(made, tmp_path, monkeypatch):
    np.savez(tmp_path / "new.npz", *rows_of("new", 0, rows=100))
    hashes, content_of = [], decoding.content_of
    monkeypatch.setattr(decoding, "content_of", lambda file: hashes.append(1) or content_of(file))
    assert gmia_dist.add(made[1], "new", tmp_path / "new.npz").recordings == 100
    assert len(hashes) < 10


def test_a_corpus_of_another_width_does_not_cost_the_added(tmp_path):
    store, rows = tmp_path / "s.zarr", rows_of("new", 0, width=8)
    gmia_dist.add(store, "new", rows, preset="vectors")
    with pytest.raises(InputError, match="8 values"):
        gmia_dist.run(write_folder(tmp_path / "c"), store)
    assert holds(store, rows)


@pytest.mark.parametrize("lost", [["index"], ["index", "gallery"]])
def test_an_edit_after_a_repair_keeps_those_who_were_added(tmp_path, lost):
    store = tmp_path / "s.zarr"
    for label in "abc":
        gmia_dist.add(store, label, rows_of(label, 0), preset="vectors")
    gmia_dist.evaluate(store)
    repair(store, *lost)
    assert gmia_dist.info(store).scores is None
    if "gallery" in lost:
        assert gmia_dist.add(store, "d", rows_of("d", 0)).signatures == 4
    gmia_dist.remove(store, "a")
    assert not holds(store, rows_of("a", 0))
    gmia_dist.enroll(store)
    assert segments(store).keys() - {"d"} == {"b", "c"}


def test_one_whose_segments_were_lost_can_be_removed(made):
    corpus, store = made
    parts = set(store.glob("parts/*/"))
    gmia_dist.add(store, "new", rows_of("new", 0))
    repair(store, *(part.relative_to(store) for part in set(store.glob("parts/*/")) - parts))
    with pytest.raises(InputError, match=r"remove \S+ new"):
        gmia_dist.run(corpus, store)
    gmia_dist.remove(store, "new")
    assert gmia_dist.run(corpus, store).signatures == 6


@pytest.mark.parametrize("command", [["enroll"], ["remove", "new"], ["add", "x", rows_of("x", 0)]])
def test_the_added_do_not_stand_for_a_source_whose_list_was_lost(made, command):
    corpus, store = made
    gmia_dist.add(store, "new", rows_of("new", 0))
    repair(store, "recordings")
    with pytest.raises(GmiaError, match=r"gmia-dist (run|enroll)"):
        getattr(gmia_dist, command[0])(store, *command[1:])
    assert holds(store, rows_of("a", 0))
    assert gmia_dist.run(corpus, store).signatures == 7


def test_a_store_that_was_emptied_takes_new_people(made):
    gmia_dist.remove(made[1], list("abcdef"))
    gmia_dist.remove(made[1], "a")
    assert gmia_dist.add(made[1], "new", rows_of("new", 0)).signatures == 1


def test_an_add_of_nothing_new_does_not_hide_a_newer_scan(tmp_path):
    corpus, store = write_folder(tmp_path / "c", "ab"), tmp_path / "s.zarr"
    gmia_dist.scan(corpus, store)
    gmia_dist.extract(store)
    gmia_dist.scan(write_folder(corpus, "c"), store)
    assert gmia_dist.add(store, "a", corpus / "a").signatures == 3


def test_a_probe_can_be_enrolled(tmp_path):
    gmia_dist.run(write_protocol(tmp_path), store := tmp_path / "s.zarr")
    assert gmia_dist.add(store, "a", tmp_path / "0/5.npy").recordings == 1
    assert segments(store)["a"] == 15


def test_an_entry_of_a_trial_list_stays_removed(tmp_path):
    corpus, store = write_folder(tmp_path / "c", "abc", 2), tmp_path / "s.zarr"
    pairs = [f"{int(x == y)} {x}/0.npy {y}/1.npy\n" for x in "abc" for y in "abc"]
    (trials := tmp_path / "trials.txt").write_text("".join(pairs))
    gmia_dist.run(corpus, store, trials=trials)
    assert gmia_dist.remove(store, "a/0.npy").recordings == 1
    assert gmia_dist.run(corpus, store).signatures == 2
    assert not holds(store, rows_of("a", 0))


def test_cohort_rows_stay_erased_under_a_borrowed_or_kept_model(voices, tmp_path):
    lender, store = tmp_path / "lender.zarr", tmp_path / "s.zarr"
    gmia_dist.run(voices, lender, keep_model=True)
    lent = gmia_dist.run(voices, store, background=lender).model_id
    gmia_dist.remove(store, "speaker01")
    assert gmia_dist.run(voices, store).model_id == lent
    assert cohort(lender) - cohort(store) == {hashed("speaker01")}

    gmia_dist.run(voices, lender, exclude=["speaker01"])
    assert "learned in part" in str(gmia_dist.remove(lender, "speaker01"))
    assert cohort(lender) == cohort(store)


def test_remove_owns_up_to_thresholds_that_were_learned_from_the_person(tmp_path):
    labels = [f"p{number:02d}" for number in range(20)]
    write_folder(tmp_path, [*labels, "x"])
    rows = [(f"{label}/{n}.npy", label, "enroll") for label in labels for n in range(4)]
    rows += [(f"x/{n}.npy", "x", "calibration") for n in range(4)]
    gmia_dist.run(write_manifest(tmp_path / "list.csv", rows), store := tmp_path / "s.zarr")
    assert "thresholds" in str(gmia_dist.remove(store, "x"))
    gmia_dist.add(store, "late", rows_of("late", 0))
    assert "thresholds" not in str(gmia_dist.remove(store, "late"))


def test_what_is_owed_to_the_removed_is_said_again(made, caplog):
    corpus, store = made
    gmia_dist.remove(store, "a")
    assert "may have been learned" in str(gmia_dist.remove(store, "a"))
    assert gmia_dist.score(store, probes=corpus).scores == 20 * 5
    assert "removed labels are passed over: a" in caplog.text


def test_a_kept_model_is_not_scored_on_what_it_learned_from(tmp_path):
    gmia_dist.run(write_protocol(tmp_path), store := tmp_path / "s.zarr", keep_model=True)
    with pytest.raises(InputError, match="learned from 6 of the probes"):
        gmia_dist.run(write_protocol(tmp_path, enrolled=3), store)
    assert gmia_dist.run(tmp_path / "list.csv", store, keep_model=False).scores == 18 * 6


def test_a_kept_model_does_not_silently_overrule_a_lender(made, tmp_path):
    lent = gmia_dist.run(write_folder(tmp_path / "o", "uvwxyz"), lender := tmp_path / "o.zarr")
    gmia_dist.enroll(made[1], keep_model=True)
    with pytest.raises(InputError, match="--new-model"):
        gmia_dist.enroll(made[1], background=lender)
    assert gmia_dist.enroll(made[1], background=lender, keep_model=False).model_id == lent.model_id


def test_a_model_of_another_width_is_neither_kept_nor_borrowed(made, tmp_path):
    wide = write_folder(tmp_path / "wide", width=40)
    with pytest.raises(InputError, match="rows of 24 values, and this store's have 40"):
        gmia_dist.run(wide, made[1], replace=True, keep_model=True)
    with pytest.raises(InputError, match="rows of 24 values, and this store's have 40"):
        gmia_dist.run(wide, tmp_path / "wide.zarr", background=made[1])


@pytest.mark.parametrize("cause", ["a new version", "damage"])
def test_the_command_that_frees_a_store_of_lost_additions_works(made, monkeypatch, cause):
    store, parts = made[1], set(made[1].glob("parts/*/"))
    for number in range(12):
        gmia_dist.add(store, f"new{number}", rows_of(f"new{number}", 0))
    if cause == "damage":
        repair(store, *(part.relative_to(store) for part in set(store.glob("parts/*/")) - parts))
    else:
        monkeypatch.setattr(Vectors, "version", Vectors.version + 1)
    with pytest.raises(InputError, match="12 of the recordings that `add` enrolled") as refusal:
        gmia_dist.enroll(store)
    gmia_dist.remove(store, shlex.split(str(refusal.value).partition("gmia-dist remove")[2])[1:])
    assert gmia_dist.enroll(store).signatures == 6
    assert not holds(store, rows_of("new3", 0))


def test_a_label_in_the_spelling_of_format_1_is_not_added_twice(made, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(editing, "as_label", str)
        gmia_dist.add(made[1], "Jose\u0301", rows_of("j", 0))
    with pytest.raises(GmiaError, match="would enrol them twice"):
        gmia_dist.add(made[1], "Jos\xe9", rows_of("j", 1))
    assert gmia_dist.remove(made[1], "Jos\xe9").signatures == 6


def test_a_new_gallery_outlives_a_first_add_that_failed(tmp_path):
    with pytest.raises(InputError):
        gmia_dist.Gallery(store := tmp_path / "s.zarr", preset="vectors").add("a", b"junk")
    gallery = gmia_dist.Gallery(store, preset="vectors")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda label: gallery.add(label, rows_of(label, 0)), "abc"))
    assert gallery.labels == ["a", "b", "c"]
    np.testing.assert_equal(segments(store), dict.fromkeys("abc", 3))


@pytest.mark.parametrize("labels", [[], " ", ["a", ""]])
def test_no_label_is_not_everybody_without_one(made, labels):
    with pytest.raises(InputError, match="cannot be empty"):
        gmia_dist.remove(made[1], labels)


def test_a_kept_model_that_a_repair_costs_is_not_replaced_in_silence(made, caplog):
    corpus, store = made
    kept = gmia_dist.run(write_folder(corpus, "g"), store, keep_model=True).model_id
    repair(store, "gallery")
    assert gmia_dist.run(corpus, store).model_id != kept
    assert "exported earlier do not compare" in caplog.text


def test_channel_copies_that_could_not_be_made_are_made_by_the_next_run(voices, tmp_path):
    store, write = tmp_path / "s.zarr", decoding.close_part
    gmia_dist.scan(corpus := shutil.copytree(voices, tmp_path / "c"), store)

    def copies():
        return np.count_nonzero(
            Index(Store(store), Store(store).state().published["index"])["copy"]
        )

    def unmounting(*arguments):  # once the recordings themselves are extracted
        write(*arguments)
        corpus.rename(tmp_path / "away")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(extract, "BATCH_BYTES", (1 << 30, 1 << 30))
        patch.setattr(decoding, "close_part", unmounting)
        gmia_dist.extract(store)
    (tmp_path / "away").rename(corpus)
    assert copies() == 0
    gmia_dist.extract(store)
    assert copies() == 8 * 2  # a line and a room of each
