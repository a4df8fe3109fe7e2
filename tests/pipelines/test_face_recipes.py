import numpy as np
import pytest
from PIL import Image

import gmia_dist
from gmia_dist.synthetic.faces import write_faces
from pipelines.expressions.run import EXPRESSIONS, hits
from pipelines.lighting.run import find_images
from pipelines.yale.run import LAMPS, METHODS


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    """Seven images of each of three people."""
    folder = tmp_path_factory.mktemp("faces")
    write_faces(folder, people=3, images=7)
    return [
        [Image.open(path).copy() for path in sorted(home.iterdir())]
        for home in sorted(folder.iterdir())
    ]


def save_centred(face, path):
    """As the centred Yale faces are: 195 x 231 pixels, with the face in the recipe's crop box."""
    image = Image.new("L", (195, 231), 255)
    image.paste(face.resize((105, 120)), (45, 80))
    image.save(path)


def test_figure_5_mutual_faces_match_their_own_person(faces, tmp_path, table, out):
    for person, images in enumerate(faces, 1):
        for n, image in enumerate(images):
            image.save(tmp_path / f"yaleB{person:02}_P00A+{10 * n:03}E+00.pgm")
        images[0].resize((64, 48)).save(tmp_path / f"yaleB{person:02}_P00_Ambient.pgm")
    rows = table("lighting", tmp_path, "--sets", 2)
    assert [rows[0][0], rows[-1][0]] == ["0", "inf"]
    assert float(rows[-1][3]) > 0
    assert len(list((out / "mixtures").iterdir())) == 2 * 20


def test_faces_and_opencv_meet_the_same_probes(faces, tmp_path, table, out):
    pytest.importorskip("cv2")
    for person, images in enumerate(faces, 1):
        (home := tmp_path / "orl" / f"s{person}").mkdir(parents=True)
        for number, image in enumerate([*images[:5], *images[:2]], 1):
            # Probes are enrolled images but for one pixel, so that every method must name them.
            image = image.copy()
            image.putpixel((0, 0), number)
            image.save(home / f"{number}.pgm")
    *rows, count = table("faces", "--orl", tmp_path / "orl")
    assert [row[1].split(" / ")[1] for row in rows] == ["0.00"] * 7
    assert gmia_dist.evaluate(out / "opencv.csv").metrics.targets == int(count[1]) == 6


def test_a_lamps_angle_joins_azimuth_and_elevation(tmp_path):
    for lamp in ("A+000E-35", "A+045E+45", "A-110E+00"):
        (tmp_path / f"yaleB01_P00{lamp}.pgm").touch()
    np.testing.assert_allclose(find_images(tmp_path)["angle"], [35, 60, 110])


def test_table_1_fills_every_column(faces, tmp_path, table, monkeypatch, client, out):
    for person, images in enumerate(faces):
        for condition, image in zip([*LAMPS, "happy"], images, strict=False):
            save_centred(image, tmp_path / f"subject{person:02}.{condition}.pgm")
    monkeypatch.setattr("pipelines.yale.run.METHODS", {"gmia": "GMIA"})
    ((_, cropped, _, illumination, _),) = table("yale", tmp_path)
    assert float(cropped) < 40 and float(illumination) < 40  # guessing errs on two thirds
    assert gmia_dist.info(out / "full.zarr").settings["extract"]["crop"] is None
    assert gmia_dist.info(out / "illumination.zarr").recordings == 9
    assert gmia_dist.info(out / "unseen.zarr").roles["probe"] == 9

    found = gmia_dist.compare(out / "unseen.zarr", methods=list(METHODS), client=client)
    assert {*found.methods, *found.not_applicable} == set(METHODS)


def test_expressions_that_are_plain_to_see_are_recognised(faces, tmp_path, table):
    for person, images in enumerate(faces):
        for n, expression in enumerate(EXPRESSIONS):
            marked = images[0].copy()
            marked.paste(255, (16 * n, 20, 16 * n + 16, 90))
            save_centred(marked, tmp_path / f"subject{person:02}.{expression}.pgm")
    assert [row[-1] for row in table("expressions", tmp_path)] == ["100.0"] * 4


def test_discriminability_puts_a_faint_but_telling_component_first():
    rng = np.random.default_rng(0)
    labels = np.arange(120) % 2
    weights = np.column_stack([rng.normal(0, 10, (120, 3)), labels + rng.normal(0, 0.05, 120)])
    found = hits(weights @ rng.laplace(size=(4, 300)), labels, np.arange(120) >= 80)
    assert found["PCA, natural order"][0] < 30 < found["PCA, discriminability order"][0]
    assert found["ICA, discriminability order"][0] > 30


@pytest.mark.parametrize("name", ["lighting", "yale", "expressions", "photos"])
def test_a_folder_without_faces_is_refused_by_name(name, tmp_path, cook):
    assert str(tmp_path) in cook(name, tmp_path, status=1)
