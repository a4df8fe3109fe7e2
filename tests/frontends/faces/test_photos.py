"""The preset `photos` through the product's commands, on real photos."""

import csv
import shutil
from collections import defaultdict

import numpy as np
import pytest
from PIL import Image

import gmia_dist
from tests.corpora import files_of, write_manifest

pytest.importorskip("onnxruntime")

PEOPLE = 12


def protocol(real_data, name):
    """{label: {role: paths}}"""
    people = defaultdict(lambda: defaultdict(list))
    with (real_data / name).open() as file:
        for row in csv.DictReader(file):
            people[row["label"]][row["role"]].append(real_data / row["path"])
    return people


def side_by_side(path, larger, smaller):
    both = Image.new("RGB", (600, 350))
    both.paste(Image.open(larger).resize((350, 350)))
    both.paste(Image.open(smaller), (350, 50))
    both.save(path, quality=92)
    return path


def noise(path, seed=0):
    Image.fromarray(np.random.default_rng(seed).integers(0, 255, (192, 168), np.uint8)).save(path)
    return path


@pytest.fixture(scope="module")
def run(face_networks, tmp_path_factory):
    def run(rows):
        folder = tmp_path_factory.mktemp("photos")
        settings = {name: str(value) for name, value in face_networks.items()}
        manifest = write_manifest(folder / "photos.csv", rows)
        return gmia_dist.run(manifest, folder / "s.zarr", preset="photos", settings=settings)

    return run


@pytest.fixture(scope="module")
def lfw(real_data):
    """Some people who are enrolled, and a photo of each stranger."""
    people = protocol(real_data, "lfw.csv")
    enrolled = {label: own for label, own in people.items() if own["enroll"]}
    strangers = [own["probe"][0] for own in people.values() if not own["enroll"]]
    return dict(list(enrolled.items())[:PEOPLE]), strangers


@pytest.fixture(scope="module")
def crowded(run, lfw, tmp_path_factory):
    """A larger stranger is in every enrolment photo, and the first label has two wrong ones."""
    (people, strangers), folder = lfw, tmp_path_factory.mktemp("crowded")
    first, others = next(iter(people)), iter(strangers)
    rows = [(next(others), first, "enroll"), (noise(folder / "junk.png"), first, "enroll")]
    for label, own in people.items():
        rows += [(path, label, "probe") for path in own["probe"]]
        for path in own["enroll"]:
            rows.append((side_by_side(folder / path.name, next(others), path), label, "enroll"))
    return run([*rows, (noise(folder / "faceless.png", 1), first, "probe")])


def test_the_mutual_face_is_enrolled(crowded):
    assert crowded.identification_rate == 1
    assert crowded.eer < 0.01


def test_photos_without_the_labels_face_are_reported(crowded, lfw):
    people, strangers = lfw
    doubts = {each["recording"]: each for each in crowded.to_dict()["doubts"]}
    (junk,) = set(doubts) - {str(strangers[0])}
    assert junk.endswith("junk.png")
    assert doubts[junk]["reason"].startswith("no face was found")
    assert doubts[str(strangers[0])]["label"] == next(iter(people))
    assert f"{strangers[0]}: no face in it resembles" in repr(gmia_dist.info(crowded.store))


def test_a_faceless_probe_is_skipped(crowded, lfw):
    (skipped,) = crowded.skipped
    assert skipped.recording.endswith("faceless.png")
    assert crowded.metrics.targets == sum(len(own["probe"]) for own in lfw[0].values())


def test_dark_crops_get_the_evidence_of_faces(run, real_data, tmp_path):
    people = dict(list(protocol(real_data, "yale-b-frontal.csv").items())[:6])
    rows = [(noise(tmp_path / "junk.png"), "", "probe")]
    for label, own in people.items():
        rows += [(path, label, "enroll") for path in own["enroll"][:3]]
        # Their names hold the lamp's azimuth. From 95 degrees on it is behind the face.
        rows += [(path, label, "probe") for path in own["probe"] if "A+110" in path.name]
    summary = run(rows)
    assert [each.recording for each in summary.skipped] == [str(tmp_path / "junk.png")]
    assert summary.metrics.targets >= 20
    assert summary.identification_rate == 1


def test_faces_advises_photos_only_on_photographs(lfw, real_data, tmp_path):
    def advice(people, count):
        rows = [
            (path, label, "enroll") for label in people for path in people[label]["enroll"][:count]
        ]
        manifest = write_manifest(tmp_path / "m.csv", rows)
        return gmia_dist.run(manifest, tmp_path / "s.zarr", replace=True).advice

    orl = dict(list(protocol(real_data, "orl.csv").items())[:PEOPLE])
    for count in 1, 3:
        assert "--preset photos" in advice(lfw[0], count)
        assert advice(orl, count) is None


@pytest.fixture
def album(lfw, tmp_path):
    """A folder with a photo of a stranger and an enrolled person, and that person's label."""
    people, strangers = lfw
    label = list(people)[3]
    (tmp_path / "album" / "trip").mkdir(parents=True)
    side_by_side(tmp_path / "album" / "trip" / "a.png", strangers[-1], people[label]["probe"][0])
    Image.open(strangers[-2]).save(tmp_path / "album" / "b.jpg")
    return tmp_path / "album", label


def test_identify_answers_for_each_face_and_verify_for_the_main_one(crowded, album, tmp_path):
    folder, label = album
    photo = folder / "trip" / "a.png"
    main, *others = gmia_dist.identify(crowded.store, photo, top=1).results
    (known,) = [each for each in others if each.box[0] < 475 < each.box[2]]
    assert main.box[0] < 175 < main.box[2]
    assert known.candidates[0].label == label
    assert known.score > main.score
    assert [each.box for each in gmia_dist.verify(crowded.store, label, photo).results] == [
        main.box
    ]
    (junk,) = gmia_dist.identify(crowded.store, noise(tmp_path / "junk.png")).results
    assert junk.decision == "unusable"


def test_names_are_drawn_on_copies_and_never_over_other_files(crowded, album, tmp_path):
    (folder, _), out = album, tmp_path / "named"
    before = files_of(folder)
    for _ in range(2):
        results = gmia_dist.identify(crowded.store, folder, draw=out).results
    assert set(files_of(out)) == {out / "b.jpg", out / "trip" / "a.png.jpg"}
    left, top, _, bottom = map(int, results[0].box)
    change = np.asarray(Image.open(out / "b.jpg"), int) - Image.open(folder / "b.jpg")
    assert abs(change[top:bottom, left]).mean() > 5 * abs(change[:, :10]).mean()

    Image.new("RGB", (9, 9)).save(out / "b.jpg")
    for source, taken in (folder, folder), (folder, out), (out / "trip", out / "trip"):
        with pytest.raises(gmia_dist.GmiaError, match="is in the way"):
            gmia_dist.identify(crowded.store, source, draw=taken)
    assert files_of(folder) == before
    assert Image.open(out / "b.jpg").size == (9, 9)


def test_add_reports_a_doubt_until_another_photo_settles_it(crowded, lfw, real_data, tmp_path):
    store = shutil.copytree(crowded.store, tmp_path / "s.zarr")
    first, second, _ = protocol(real_data, "lfw.csv")["Tiger_Woods"]["enroll"]
    pair = side_by_side(tmp_path / "pair.jpg", lfw[1][-1], first)
    assert "In doubt" in repr(gmia_dist.add(store, "new", pair))
    assert len(gmia_dist.info(store).doubts) == len(crowded.doubts) + 1
    assert "In doubt" not in repr(gmia_dist.add(store, "new", second))
    assert gmia_dist.info(store).doubts == crowded.doubts
