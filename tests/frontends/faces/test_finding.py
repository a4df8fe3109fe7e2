"""Detection and alignment on real photos, against OpenCV and against known transformations."""

import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from gmia_dist.errors import InputError, UnusableError
from gmia_dist.frontends.extraction import Source
from gmia_dist.frontends.faces.frames import LANDMARKS, Frame, Photo
from gmia_dist.frontends.faces.photos import Photos
from gmia_dist.frontends.faces.rows import BOX, CROP, EMBEDDING, SEEN
from gmia_dist.frontends.faces.yunet import YuNet
from gmia_dist.media.view import View

pytest.importorskip("onnxruntime")


def saved(image, kind="JPEG", **options):
    image.save(file := io.BytesIO(), kind, quality=92, **options)
    return file


@pytest.fixture(scope="module")
def networks(face_networks):
    return {name: face_networks[name].read_bytes() for name in ("detector", "network")}


@pytest.fixture(scope="module")
def read(networks):
    extractor = Photos(pixels="imagenet").extractor(networks)

    def read(image, **source):
        file = saved(image) if isinstance(image, Image.Image) else image
        ((rows,),) = extractor([Source(file, **source)])
        return rows

    return read


@pytest.fixture(scope="module")
def portraits(real_data):
    paths = sorted((real_data / "lfw").glob("*/*_0001.jpg"))[::20]
    return [Image.open(path).convert("RGB") for path in paths]


def cosine(a, b):
    return a[EMBEDDING] @ b[EMBEDDING]


def centre(row):
    return row[BOX].reshape(2, 2).mean(axis=0)


def test_a_frame_undoes_a_known_similarity():
    corner, top = 30 + 40j, 80 + 25j
    for count in 2, 5:
        assert Frame.aligned(corner + top * LANDMARKS[:count] / 112) == pytest.approx((corner, top))


@pytest.mark.parametrize("top", [60, 100 + 50j, 700j, 1500])
def test_a_cut_holds_what_lies_in_its_frame(top):
    x, y = np.meshgrid(*[(np.arange(2550) + 0.5) / 10] * 2, sparse=True)
    ramps = np.stack(np.broadcast_arrays(x, y, 0), axis=-1).round().astype(np.uint8)
    cut = np.asarray(Photo(saved(Image.fromarray(ramps))).cut(Frame(900 + 500j, top), 32), float)
    steps = (np.arange(32) + 0.5) / 32
    wanted = (900 + 500j + top * (steps + 1j * steps[:, None])) / 10
    assert abs(cut[..., 0] + 1j * cut[..., 1] - wanted).mean() < 1.5


def test_the_detector_agrees_with_opencv(face_networks, networks, portraits):
    cv2 = pytest.importorskip("cv2")
    ours = YuNet(networks["detector"], "yunet")
    theirs = cv2.FaceDetectorYN.create(str(face_networks["detector"]), "", (250, 200))
    for image in (each.crop((0, 20, 250, 220)) for each in portraits):
        found = ours.detect(image)
        for face in theirs.detect(np.asarray(image)[..., ::-1].copy())[1]:
            middle = complex(*(face[:2] + face[2:4] / 2))
            same = min(found, key=lambda each: abs(each.centre - middle))
            assert same.confidence == pytest.approx(face[14], abs=1e-3)
            assert abs(same.centre - middle) < 0.06 * face[2]
            assert abs(same.landmarks - face[4:14].copy().view("c8")).mean() < 0.06 * face[2]


@pytest.mark.parametrize("degrees", [25, -50, 90, 180])
def test_a_tilted_face_is_set_upright(read, portraits, degrees):
    turned = [read(each.rotate(degrees, Image.Resampling.BICUBIC))[0] for each in portraits]
    cosines = [cosine(row, read(each)[0]) for row, each in zip(turned, portraits, strict=True)]
    assert np.quantile(cosines, 0.2) > 0.85


def test_an_underexposed_photo_gives_the_same_face(read, portraits):
    dark = [read(each.point(lambda level: level // 8))[0] for each in portraits]
    cosines = [cosine(row, read(each)[0]) for row, each in zip(dark, portraits, strict=True)]
    assert np.quantile(cosines, 0.2) > 0.85


def test_every_face_of_a_large_photo_is_found_and_the_main_one_comes_first(read, portraits):
    scene = Image.new("RGB", (4000, 3000), "grey")
    places = [(1700, 1200, 700), (20, 20, 1100), (3500, 300, 260), (3000, 2500, 200)]
    for (x, y, side), portrait in zip(places, portraits, strict=False):
        scene.paste(portrait.resize((side, side)), (x, y))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    file = saved(scene.transpose(Image.Transpose.ROTATE_90), exif=exif)
    rows = read(file)
    assert centre(rows[0]) == pytest.approx([2050, 1550], abs=70)
    assert np.array_equal(read(file, main_only=True), rows[:1])
    for (x, y, side), portrait in zip(places, portraits, strict=False):
        row = max(rows, key=lambda row: cosine(row, read(portrait)[0]))
        assert cosine(row, read(portrait)[0]) > 0.9
        assert centre(row) == pytest.approx([x + side / 2, y + side / 2], abs=side / 10)
        (named,) = read(file, view=View(box=tuple(row[BOX])))
        assert cosine(named, row) > 0.9


def test_a_face_that_lies_beside_an_upright_one_is_found(read, portraits):
    pair = Image.new("RGB", (800, 600))
    pair.paste(portraits[0], (100, 200))
    pair.paste(portraits[1].rotate(90), (450, 200))
    assert max(cosine(row, read(portraits[1])[0]) for row in read(pair)) > 0.85


def test_eyes_name_a_face(read, portraits):
    pair = Image.new("RGB", (600, 350))
    pair.paste(portraits[0].resize((350, 350)))
    pair.paste(portraits[1], (350, 50))
    (row,) = read(pair, view=View(eyes=(453, 162, 497, 162)))
    assert cosine(row, read(portraits[1])[0]) > 0.9


def test_only_a_crop_is_kept_for_the_faces_preset(read, portraits, real_data):
    assert not read(portraits[0])[:, CROP].any()
    (lit,) = read(Image.open(next((real_data / "orl").glob("*/*"))))
    assert lit[SEEN] and lit[CROP].max() == 1


def test_a_faceless_picture_is_taken_whole_only_if_shaped_like_a_crop(read):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (192, 300), np.uint8))
    with pytest.raises(UnusableError, match="no face was found"):
        read(noise)
    (row,) = read(noise.crop((0, 0, 168, 192)))
    assert (row[SEEN], *row[BOX]) == (0, 0, 0, 168, 192)


@pytest.mark.parametrize(
    ("size", "view"),
    [
        ((20_000, 8), View()),
        ((300, 200), View(box=(-1e9, 0, 1e12, 1e12))),
        ((300, 200), View(box=(900, 900, 1200, 1200))),
        ((300, 200), View(box=(5, 5, 5, 5))),
        ((300, 200), View(eyes=(5, 5, 5, 5))),
    ],
)
def test_absurd_shapes_are_unusable(read, size, view):
    with pytest.raises(UnusableError):
        read(Image.linear_gradient("L").resize(size), view=view)


def test_integers_give_the_embeddings_of_floats(read, networks, portraits):
    exact = Photos(pixels="imagenet", precision="float32").extractor(networks)
    found = exact([Source(saved(each)) for each in portraits])
    cosines = [
        cosine(rows[0], read(each)[0]) for (rows,), each in zip(found, portraits, strict=True)
    ]
    assert 0.98 < min(cosines) < 0.9999


@pytest.mark.parametrize(
    ("swapped", "pixels", "message"),
    [
        ({"detector": "network"}, "raw", "not a YuNet face detector"),
        ({"network": "detector"}, "raw", "not a face recognition network"),
        ({}, None, "say which pixel values"),
    ],
)
def test_wrong_networks_are_refused(networks, swapped, pixels, message):
    with pytest.raises(InputError, match=message):
        Photos(pixels=pixels).extractor({n: networks[swapped.get(n, n)] for n in networks})
