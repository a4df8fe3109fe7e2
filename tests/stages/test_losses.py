"""Nothing leaves a store unasked, and nothing that it knows is decoded again."""

import errno
import shlex
import shutil

import pytest

import gmia_dist
from gmia_dist.errors import GmiaError, InputError
from gmia_dist.frontends.vectors import Vectors
from gmia_dist.stages import decoding
from gmia_dist.synthetic.faces import write_faces
from gmia_dist.synthetic.voices import write_voices
from tests.cluster.harness import command
from tests.corpora import assert_same_results, rows_of, save, write_folder, write_protocol
from tests.store.test_format import unpacked
from tests.watch import unreadable

LABELS = [f"p{number:02d}" for number in range(20)]


@pytest.fixture
def made(tmp_path):
    corpus, store = write_folder(tmp_path / "c", LABELS, recordings=2), tmp_path / "s.zarr"
    gmia_dist.run(corpus, store)
    return corpus, store


@pytest.fixture
def decodes(monkeypatch):
    """The number of recordings in each batch that is decoded from now on."""
    counts, extract = [], decoding.extract

    def counting(reader, key, batch):
        counts.append(len(batch["url"]))
        return extract(reader, key, batch)

    monkeypatch.setattr(decoding, "extract", counting)
    return counts


def test_a_large_loss_waits_for_the_command_that_the_error_gives(made):
    before = gmia_dist.info(made[1])
    with pytest.raises(InputError, match="drop 10 of the store's 20 labels") as refusal:
        gmia_dist.run(*made, exclude=["p0*"])
    assert gmia_dist.info(made[1]) == before
    command(*shlex.split(str(refusal.value).partition("confirm it: gmia-dist")[2]))
    summary = gmia_dist.run(*made)
    assert (summary.signatures, summary.remembered) == (10, ["--exclude", "p0*"])
    assert "--exclude 'p0*'" in str(summary)
    summary = gmia_dist.run(*made, forget=["exclude"])
    assert (summary.signatures, summary.remembered) == (20, [])


def test_a_handful_may_go_but_not_half_the_recordings(made):
    with pytest.raises(InputError, match="drop 20 of the store's 40 recordings"):
        gmia_dist.scan(*made, exclude=["1.npy"])
    assert gmia_dist.run(*made, exclude=["p0[0-4]"]).signatures == 15


def test_files_that_turn_to_junk_are_a_loss_too(made):
    for file in made[0].glob("p0*/*"):
        file.write_bytes(b"junk")
    with pytest.raises(InputError, match="drop 10 of the store's 20 labels"):
        gmia_dist.run(*made)
    assert gmia_dist.run(*made, replace=True).signatures == 10


@pytest.mark.parametrize("code", [errno.EACCES, errno.EIO])
def test_a_file_that_cannot_be_read_is_not_a_file_that_was_removed(made, code):
    (file := made[0] / "p03/0.npy").chmod(0o600)
    before = gmia_dist.info(made[1])
    with unreadable([file], code), pytest.raises(InputError, match=r"p03/0\.npy cannot be read"):
        gmia_dist.run(*made, replace=True)
    assert gmia_dist.info(made[1]) == before


def test_an_unreadable_new_file_is_tried_again_but_a_person_is_never_left_out(made, tmp_path):
    new = save(made[0] / "p03/2.npy", rows_of("p03", 2))
    with unreadable([new], errno.EIO):
        assert [each.recording for each in gmia_dist.run(*made).skipped] == ["p03/2.npy"]
    assert gmia_dist.run(*made).skipped == []
    with unreadable(made[0].glob("p04/*")), pytest.raises(InputError, match="cannot be read"):
        gmia_dist.run(made[0], tmp_path / "new.zarr")


def test_an_unreadable_file_is_not_new_because_it_was_renamed(made):
    before, file = gmia_dist.info(made[1]), (made[0] / "p03/0.npy").rename(made[0] / "p03/7.npy")
    with unreadable([file]), pytest.raises(InputError, match=r"p03/7\.npy cannot be read"):
        gmia_dist.run(*made)
    assert gmia_dist.info(made[1]) == before


@pytest.mark.parametrize("file", ["0/0.npy", "0/1.npy"], ids=["enroll", "probe"])
def test_a_person_is_not_left_out_of_one_role_for_an_unreadable_file(tmp_path, file):
    manifest = write_protocol(tmp_path, recordings=2, enrolled=1)
    with unreadable([tmp_path / file]), pytest.raises(InputError, match="cannot be read"):
        gmia_dist.run(manifest, tmp_path / "s.zarr")


def test_probes_that_are_gone_say_how_to_drop_them(made, tmp_path, monkeypatch):
    gmia_dist.score(made[1], probes=write_folder(tmp_path / "probes", "xy"))
    shutil.rmtree(tmp_path / "probes")
    monkeypatch.setattr(Vectors, "version", Vectors.version + 1)
    with pytest.raises(InputError, match="`run --forget probes` drops them"):
        gmia_dist.run(*made)
    assert gmia_dist.run(*made, forget="probes").protocol == "folds"


@pytest.mark.parametrize("failure", [MemoryError(), RuntimeError("failed to allocate")])
def test_a_failure_of_the_machine_is_not_held_against_a_file(tmp_path, monkeypatch, failure):
    def failing(self, source):
        raise failure

    corpus = write_folder(tmp_path / "c")
    with monkeypatch.context() as patch, pytest.raises(GmiaError, match="If memory ran out"):
        patch.setattr(Vectors, "segments", failing)
        gmia_dist.run(corpus, tmp_path / "s.zarr")
    assert gmia_dist.run(corpus, tmp_path / "s.zarr").skipped == []


def test_known_bytes_keep_their_segments_and_are_never_doubled(made, tmp_path, decodes):
    corpus, store = made
    for file in corpus.glob("*/*"):
        file.chmod(0o664)
    gmia_dist.run(corpus, store)
    gmia_dist.run(copy := shutil.copytree(corpus, tmp_path / "copy"), store, replace=True)
    summary = gmia_dist.run(copy.rename(tmp_path / "moved"), store, add=True)
    assert (summary.recordings, summary.segments, decodes) == (40, 120, [])
    gmia_dist.run(tmp_path / "moved", store, replace=True)
    gmia_dist.run(corpus, tmp_path / "fresh.zarr")
    assert_same_results(store, tmp_path / "fresh.zarr")


def test_files_that_swap_names_swap_segments(made, tmp_path, decodes):
    first, second = made[0] / "p00/0.npy", made[0] / "p01/0.npy"
    first.rename(tmp_path / "held")
    second.rename(first)
    (tmp_path / "held").rename(second)
    gmia_dist.run(*made)
    assert decodes == []
    gmia_dist.run(made[0], tmp_path / "fresh.zarr")
    assert_same_results(made[1], tmp_path / "fresh.zarr")


def test_a_new_version_of_a_front_end_extracts_again(made, monkeypatch, decodes):
    monkeypatch.setattr(Vectors, "version", Vectors.version + 1)
    assert "index" in gmia_dist.info(made[1]).out_of_date
    gmia_dist.evaluate(made[1])
    assert sum(decodes) == 40


def test_a_model_of_no_recordings_follows_the_width_of_the_segments(tmp_path):
    write_voices(tmp_path / "c", 2, 2, seconds=1)
    trials = "1 speaker00/0 speaker00/1\n0 speaker01/0 speaker01/1\n"
    (tmp_path / "t.txt").write_text(trials)
    options = {"preset": "speech-paper", "trials": tmp_path / "t.txt"}
    gmia_dist.run(tmp_path / "c", tmp_path / "s.zarr", **options)
    for name in "s.zarr", "fresh.zarr":
        gmia_dist.run(tmp_path / "c", tmp_path / name, settings={"window": 0.1}, **options)
    assert_same_results(tmp_path / "s.zarr", tmp_path / "fresh.zarr")


def test_a_preset_gets_its_settings_back(tmp_path, caplog):
    write_faces(corpus := tmp_path / "c", 2, 1)
    store, crop = tmp_path / "s.zarr", [4, 4, 60, 60]
    gmia_dist.scan(corpus, store, settings={"crop": crop})
    assert gmia_dist.scan(corpus, store, preset="faces-paper").remembered == []
    assert f"when you go back: crop={crop}" in caplog.text
    assert gmia_dist.scan(corpus, store, preset="faces").settings["extract"]["crop"] == crop
    assert gmia_dist.scan(corpus, store, forget=["settings"]).remembered == []


def test_a_moved_corpus_of_format_1_is_not_doubled(tmp_path):
    store, manifest = unpacked("vectors", tmp_path), write_protocol(tmp_path / "moved")
    summary = gmia_dist.run(manifest, store, add=True)
    assert (summary.segments, summary.scores) == (36 * 3, 12 * 6)
