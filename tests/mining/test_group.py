import csv
import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import adjusted_rand_score

import gmia_dist
from gmia_dist.errors import InputError
from gmia_dist.mining import grouping
from gmia_dist.stages import decoding
from tests.corpora import files_of, rows_of, save, write_folder


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def pile(tmp_path):
    """Files with awkward names that do not tell who is in them, and the truth."""
    people = [*"abcdef" * 4, *"xyz"]
    names = [f'={number}, "é".npy' for number in range(len(people))]
    for number, (name, person) in enumerate(zip(names, people, strict=True)):
        save(tmp_path / "pile" / name, rows_of(person, 100 + number, width=96))
    return tmp_path / "pile", dict(zip(names, people, strict=True))


def test_the_manifest_goes_into_run_with_nothing_extracted_again(pile, tmp_path, monkeypatch):
    folder, truth = pile
    store, out = tmp_path / "s.zarr", tmp_path / "elsewhere" / "out.csv"
    with pytest.raises(InputError, match="gmia-dist group"):
        gmia_dist.run(folder, store)
    found = gmia_dist.group(folder, store, out)
    rows = read(out)
    assert list(rows[0]) == ["path", "label"]
    people = [truth[row["path"].rpartition("/")[2]] for row in rows]
    assert adjusted_rand_score(people, [row["label"] for row in rows]) == 1
    assert (found.recordings, found.people, found.seen_once) == (27, 9, 3)

    monkeypatch.setattr(decoding, "extract", None)
    monkeypatch.setattr(grouping, "sort_people", None)
    assert gmia_dist.group(folder, store, out) == found
    assert gmia_dist.run(out, store).signatures == 9
    assert gmia_dist.check(store).ok


def test_rows_of_one_file_are_grouped_on_a_cluster(crowd, client, tmp_path):
    points, people = crowd([5] * 20)
    source, out = save(tmp_path / "all.npy", points), tmp_path / "out.csv"
    gmia_dist.group(source, tmp_path / "s.zarr", out, client=client)
    rows = read(out)
    assert [int(row["start"]) for row in rows] == list(range(100))
    assert adjusted_rand_score(people, [row["label"] for row in rows]) > 0.97
    assert gmia_dist.scan(out, tmp_path / "s.zarr").recordings == 100


def test_it_writes_over_neither_the_pile_nor_the_store(pile, tmp_path):
    folder, truth = pile
    before, store = files_of(folder), tmp_path / "s.zarr"
    for output in folder / min(truth), store / "out.csv", folder:
        with pytest.raises(InputError, match="part of the store or of its sources"):
            gmia_dist.group(folder, store, output)
    assert files_of(folder) == before


def test_a_stores_gallery_stays_and_remove_leaves_nothing_of_the_pile(pile, tmp_path):
    store = tmp_path / "s.zarr"
    gmia_dist.run(write_folder(tmp_path / "known", width=96), store)
    shutil.copytree(store, twin := tmp_path / "twin.zarr")
    before = files_of(store)
    assert gmia_dist.group(pile[0], store, tmp_path / "out.csv").people == 9
    gmia_dist.audit(store)
    assert before.items() < files_of(store).items()
    for each in store, twin:
        gmia_dist.remove(each, "a")
    assert len(files_of(store)) == len(files_of(twin))


def test_unusable_files_are_counted(pile, tmp_path):
    save(pile[0] / "bad.npy", np.full((2, 96), np.nan))
    found = gmia_dist.group(pile[0], tmp_path / "s.zarr", tmp_path / "out.csv")
    assert ([each.recording for each in found.skipped], found.recordings) == (["bad.npy"], 27)


def test_each_face_of_a_photo_gets_a_row(real_data, face_networks, tmp_path):
    (folder := tmp_path / "pile").mkdir()
    people = sorted(each for each in (real_data / "lfw").iterdir() if len([*each.iterdir()]) > 5)
    photos = [
        [Image.open(p).crop((50, 40, 200, 210)) for p in sorted(each.iterdir())[:3]]
        for each in people[:3]
    ]
    for person, own in enumerate(photos):
        for number, photo in enumerate(own[:2]):
            photo.save(folder / f"{person}{number}.png")
    Image.fromarray(np.hstack([photos[0][2], photos[1][2]])).save(folder / "both.png")
    store, out = tmp_path / "s.zarr", tmp_path / "out.csv"
    gmia_dist.group(folder, store, out, preset="photos", settings=face_networks)
    rows = read(out)
    main, other = (row for row in rows if row["path"].endswith("both.png"))
    assert (main["left"], bool(other["left"])) == ("", True)
    assert {main["label"], other["label"]} == {"person-1", "person-2"}
    summary = gmia_dist.run(out, store)
    assert (summary.preset, summary.recordings, summary.skipped) == ("photos", len(rows), [])


def test_a_store_that_add_alone_made_keeps_its_people(pile, tmp_path):
    store = tmp_path / "s.zarr"
    gmia_dist.add(store, "Ann", save(tmp_path / "ann.npy", rows_of("Ann", 0, width=96)))
    before = files_of(store)
    gmia_dist.group(pile[0], store, tmp_path / "out.csv", settings={"lam": "inf"})
    assert before.items() < files_of(store).items()
    assert gmia_dist.audit(store).labels == 1
