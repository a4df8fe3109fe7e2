import shutil

import numpy as np
import pytest
from PIL import Image

import gmia_dist
from gmia_dist.errors import InputError
from gmia_dist.media.view import EYES
from gmia_dist.synthetic.faces import write_faces
from tests.corpora import rows_of, save, scores_of, write_folder, write_manifest

LABELS = [f"p{number}" for number in range(40)]
WIDE = {"width": 64, "noise": 0.7}


@pytest.fixture(scope="module")
def store(tmp_path_factory, client):
    folder = tmp_path_factory.mktemp("decisions")
    gmia_dist.run(write_folder(folder / "c", LABELS, 6, **WIDE), folder / "s.zarr", client=client)
    return folder / "s.zarr"


@pytest.fixture(scope="module")
def strangers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("strangers")
    return [save(folder / f"{n}.npy", rows_of(f"stranger{n}", 0, **WIDE)) for n in range(300)]


def share(decisions, verdict):
    return np.mean([result.decision == verdict for result in decisions.results])


def test_verify_accepts_impostors_at_about_the_rate_asked_for(store, strangers):
    tried = [
        gmia_dist.verify(store, label, strangers, false_accept_rate=0.05) for label in LABELS[:4]
    ]
    assert 0.025 < np.mean([share(each, "accept") for each in tried]) < 0.1


def test_identify_knows_the_enrolled_and_calls_strangers_unknown(store, strangers, tmp_path):
    files = [save(tmp_path / f"{label}.npy", rows_of(label, 99, **WIDE)) for label in LABELS]
    assert [result.label for result in gmia_dist.identify(store, files).results] == LABELS
    assert gmia_dist.verify(store, "p3", files[3]).results[0].decision == "accept"
    assert share(gmia_dist.identify(store, strangers), "unknown") > 0.96


def test_a_rate_too_rare_for_the_data_gets_no_decision(store, strangers):
    decisions = gmia_dist.verify(store, "p0", strangers[0], false_accept_rate=1e-6)
    assert (decisions.threshold, decisions.results[0].decision) == (None, "undecided")
    assert "too little data" in decisions.note


def test_bad_input_is_named(store, strangers, tmp_path):
    narrow = save(tmp_path / "narrow.npy", np.ones(3))
    bad, good = gmia_dist.identify(store, [narrow, strangers[0]]).results
    assert (bad.decision, len(good.candidates)) == ("unusable", 5)
    assert "3 values" in bad.cause
    assert "No such file" in gmia_dist.identify(store, tmp_path / "gone.npy").results[0].cause
    with pytest.raises(InputError, match="no label 'P1'"):
        gmia_dist.verify(store, "P1", narrow)


def test_a_gallery_framed_by_eyes_is_asked_with_eyes(tmp_path):
    write_faces(tmp_path / "c", 6, 4)
    rng, rows = np.random.default_rng(0), []
    for file in sorted(tmp_path.glob("c/*/*")):
        face, scene, (x, y) = Image.open(file), Image.new("L", (400, 400)), rng.integers(0, 300, 2)
        scene.paste(face, (x, y))
        scene.save(file)
        eyes = (x + 0.3 * face.width, y + 0.4 * face.height, x + 0.7 * face.width)
        rows.append(
            (file, file.parent.name, "enroll" if file.stem < "3" else "probe", *eyes, eyes[1])
        )
    manifest = write_manifest(tmp_path / "m.csv", rows, ("path", "label", "role", *EYES))
    gmia_dist.run(manifest, store := tmp_path / "s.zarr")
    file, label, _, *eyes = rows[2]
    elsewhere = shutil.copy(file, tmp_path / "new.png")
    for files, options in (manifest, {}), (file, {}), (elsewhere, {"eyes": tuple(eyes)}):
        result = gmia_dist.verify(store, label, files, **options).results[0]
        assert result.score == pytest.approx(scores_of(store)[str(file), label][0], abs=2e-3)
    [result] = gmia_dist.identify(store, elsewhere).results
    assert result.decision == "undecided" and "--eyes" in result.reason
