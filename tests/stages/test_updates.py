import random
import shutil
from contextlib import suppress

import pytest

import gmia_dist
from gmia_dist.errors import ClusterError, InputError, StoreError
from gmia_dist.synthetic.faces import write_faces
from tests.corpora import (
    assert_same_results,
    files_of,
    rows_of,
    save,
    scores_of,
    write_folder,
    write_manifest,
    write_protocol,
)
from tests.watch import decoded, full_disk


@pytest.fixture
def made(tmp_path, client):
    corpus, store = write_folder(tmp_path / "corpus"), tmp_path / "s.zarr"
    gmia_dist.run(corpus, store, client=client)
    decoded(client)
    return corpus, store


def test_a_rerun_with_nothing_changed_writes_nothing(made, client):
    before = files_of(made[1])
    gmia_dist.run(*made, client=client)
    assert files_of(made[1]) == before
    assert decoded(client) == []


def test_only_new_and_replaced_recordings_are_decoded(made, client):
    changed = [save(made[0] / name, rows_of("x", 0)) for name in ("a/0.npy", "g/0.npy")]
    assert gmia_dist.run(*made, client=client).signatures == 7
    assert decoded(client) == list(map(str, changed))


def test_relabelling_or_a_new_lambda_decodes_nothing_and_is_remembered(tmp_path, client):
    manifest, store = write_protocol(tmp_path), tmp_path / "s.zarr"
    gmia_dist.run(manifest, store, client=client)
    decoded(client)
    manifest.write_text(manifest.read_text().replace(",a,", ",z,"))
    gmia_dist.run(manifest, store, client=client, settings={"lam": 5})
    gmia_dist.run(manifest, store, client=client)
    assert decoded(client) == []
    assert gmia_dist.open(store).lam.sel(label="z") == 5


def test_new_probes_or_costs_leave_the_gallery_alone(tmp_path, client):
    manifest, store = write_protocol(tmp_path), tmp_path / "s.zarr"
    gmia_dist.run(manifest, store, client=client)
    written = {path: path.stat().st_mtime_ns for path in store.glob("galleries/*/*/*")}
    save(tmp_path / "0/5.npy", rows_of("a", 99))
    summary = gmia_dist.run(manifest, store, client=client, settings={"target_prior": 0.5})
    assert summary.metrics.costs.target_prior == 0.5
    assert {path: path.stat().st_mtime_ns for path in store.glob("galleries/*/*/*")} == written


def test_a_removed_person_leaves_no_trace(tmp_path, client):
    corpus, store = write_folder(tmp_path / "c", [*"abcde", "forgotten"]), tmp_path / "s.zarr"
    gmia_dist.run(corpus, store, client=client)
    signature = gmia_dist.open(store).signature.sel(label="forgotten").values
    traces = [b"forgotten", rows_of("forgotten", 0).tobytes(), signature.tobytes()]
    assert all(trace in b"".join(files_of(store).values()) for trace in traces)
    shutil.rmtree(corpus / "forgotten")
    decoded(client)
    gmia_dist.run(corpus, store, client=client)
    assert decoded(client) == []
    assert not any(trace in b"".join(files_of(store).values()) for trace in traces)


def test_an_absent_or_other_corpus_never_empties_the_store(made, tmp_path, client):
    corpus, store = made
    before = files_of(store)
    moved = corpus.rename(tmp_path / "moved")
    with pytest.raises(InputError, match="corpus"):
        gmia_dist.run(corpus, store, client=client)
    corpus.mkdir()  # a bare mount point
    with pytest.raises(InputError, match="corpus"):
        gmia_dist.run(corpus, store, client=client)
    with pytest.raises(InputError, match=r"--add .* --replace"):
        gmia_dist.run(moved, store, client=client)
    assert files_of(store) == before


def test_a_linked_folder_that_is_unmounted_keeps_its_people(made, tmp_path, client):
    corpus, store = made
    (corpus / "g").symlink_to(write_folder(tmp_path / "disk", "g") / "g")
    gmia_dist.run(corpus, store, client=client)
    (tmp_path / "disk").rename(tmp_path / "away")
    with pytest.raises(InputError, match="leads nowhere"):
        gmia_dist.run(corpus, store, client=client)
    assert gmia_dist.info(store).signatures == 7


def test_empty_folders_are_mount_points_unless_a_few_were_just_emptied(tmp_path, client, caplog):
    corpus = write_folder(tmp_path / "c", "abcdefxy")
    store, bare = tmp_path / "s.zarr", tmp_path / "bare"
    bare.mkdir()
    (corpus / "g").symlink_to(write_folder(tmp_path / "disk", "g") / "g")
    gmia_dist.run(corpus, store, client=client)
    (corpus / "g").unlink()
    (corpus / "g").symlink_to(bare)  # a folder that has been empty since before the scan
    with pytest.raises(InputError, match="g is empty"):
        gmia_dist.run(corpus, store, client=client)
    (corpus / "g").unlink()
    for file in corpus.glob("a/*"):
        file.unlink()
    assert gmia_dist.run(corpus, store, client=client).signatures == 7
    assert "no longer has these labels: a, g" in caplog.text
    for file in corpus.glob("[b-e]/*"):
        file.unlink()
    with pytest.raises(InputError, match="drop 16 of the store's 28 recordings"):
        gmia_dist.run(corpus, store, client=client)


def test_a_corpus_that_vanishes_after_the_scan_changes_nothing(made, tmp_path, client):
    corpus, store = made
    save(corpus / "a/0.npy", rows_of("a", 50))
    assert gmia_dist.scan(corpus, store).out_of_date == ["index", "gallery", "scores", "metrics"]
    corpus.rename(tmp_path / "moved")
    with pytest.raises(InputError, match="is gone"):
        gmia_dist.extract(store, workers=1)
    assert gmia_dist.open(store).spectra.values.shape[0] == 72


def test_add_keeps_other_sources_even_unmounted_and_replace_forgets_them(made, tmp_path, client):
    corpus, store = made
    shutil.rmtree(corpus)
    others = write_folder(tmp_path / "others", "fgh", recordings=2, noise=2)
    assert gmia_dist.run(others, store, add=True, client=client).signatures == 8
    assert gmia_dist.run(others, store, client=client).signatures == 8
    assert gmia_dist.open(store).segments.sel(label="f") == 18
    assert gmia_dist.run(others, store, replace=True, client=client).signatures == 3


def test_probes_of_one_name_in_two_sources_stay_two(tmp_path, client):
    store = tmp_path / "s.zarr"
    gmia_dist.run(write_protocol(tmp_path / "one", "ab"), store, client=client)
    gmia_dist.run(write_protocol(tmp_path / "two", "cd"), store, add=True, client=client)
    scores = scores_of(store)
    assert len(scores) == 8 * 4
    gmia_dist.run(tmp_path / "two/list.csv", store, client=client)
    assert scores_of(store) == scores


def test_a_recording_stays_while_any_source_lists_it(tmp_path, client):
    write_folder(tmp_path, "abc", recordings=1)
    store, rows = tmp_path / "s.zarr", [(f"{x}/0.npy", x, "enroll") for x in "abc"]
    gmia_dist.run(write_manifest(tmp_path / "1.csv", rows[:2]), store, client=client)
    gmia_dist.run(write_manifest(tmp_path / "2.csv", rows[1:]), store, add=True, client=client)
    assert gmia_dist.info(store).recordings == 3
    assert (
        gmia_dist.run(write_manifest(tmp_path / "1.csv", rows[:1]), store, client=client).labels
        == 3
    )


def test_new_sessions_renew_a_sampled_model(tmp_path):
    write_faces(tmp_path, 2, 4)
    models = []
    for sessions in "xxxx", "xxyy":
        rows = [(f"person0{x}/{n}.png", x, s) for x in "12" for n, s in enumerate(sessions, 1)]
        manifest = write_manifest(tmp_path / "m.csv", rows, ("path", "label", "session"))
        gmia_dist.run(manifest, tmp_path / "s.zarr", protocol="none")
        models.append(list(tmp_path.glob("s.zarr/models/*/")))
    assert models[0] != models[1]


def test_probes_given_to_score_are_checked_against_the_gallery(made, client):
    corpus, store = made
    save(corpus.parent / "new/1.npy", rows_of("a", 0))
    for number in 2, 3:
        save(corpus.parent / f"new/{number}.npy", rows_of("a", number, width=5))
    summary = gmia_dist.score(store, probes=corpus.parent / "new", client=client)
    assert summary.duplicates == [("1.npy", "a/0.npy")]
    assert [each.recording for each in summary.skipped] == ["2.npy", "3.npy"]
    assert summary.probes == str(corpus.parent / "new")
    with pytest.raises(InputError, match="apply to --probes"):
        gmia_dist.score(store, exclude=["1.npy"], client=client)
    assert gmia_dist.score(store, client=client).protocol == "folds"


def test_a_decision_by_an_outdated_gallery_says_so(made, caplog):
    shutil.rmtree(made[0] / "a")
    gmia_dist.scan(*made)
    gmia_dist.verify(made[1], "a", made[0] / "b/0.npy")
    assert "have changed since the gallery" in caplog.text


@pytest.mark.parametrize("seed", range(4))
def test_any_edits_and_interruptions_end_as_a_fresh_run_does(tmp_path, client, seed):
    rng, store, manifest = random.Random(seed), tmp_path / "s.zarr", tmp_path / "list.csv"
    rows, settings = {}, {"lam": 1}

    def write(name):
        label, role = rng.choice("abcdef"), rng.choice(["enroll"] * 3 + ["probe", "background"])
        save(tmp_path / name, rows_of(label, rng.randrange(999), rng.randint(1, 4)))
        rows[name] = (name, label, role)

    def edit():
        name, kind = rng.choice(sorted(rows)), rng.randrange(6)
        if kind == 0:
            write(f"new{rng.random()}.npy")
        elif kind == 1:
            write(name)
        elif kind == 2:
            del rows[name]
        elif kind == 3:
            rows[name] = (name, rng.choice("abcdefg"), rng.choice(["enroll", "probe"]))
        elif kind == 4:
            (tmp_path / name).write_bytes(b"broken")
        else:
            settings["lam"] = rng.choice([1, "inf", "positive"])

    for number in range(40):
        write(f"{number}.npy")
    for _ in range(7):
        for _ in range(rng.randint(1, 3)):
            edit()
        write_manifest(manifest, rows.values())
        limits = rng.choice([(rng.randrange(120), None), (None, rng.randrange(30)), (None, None)])
        with full_disk(client, *limits), suppress(StoreError, ClusterError):
            if rng.random() < 0.7:
                gmia_dist.run(manifest, store, settings=settings, client=client)
            else:
                gmia_dist.scan(manifest, store, settings=settings)
                rng.choice([gmia_dist.extract, gmia_dist.enroll])(store, client=client)
        if (store / "zarr.json").exists():  # whatever is published is whole
            assert set(gmia_dist.check(store).damaged) <= {"signatures"}
    for each in (store, tmp_path / "fresh.zarr"):
        gmia_dist.run(manifest, each, settings=settings, client=client)
    assert_same_results(store, tmp_path / "fresh.zarr")
