import msgspec
import numpy as np
import pytest

from gmia_dist.frontends.base import Background, unit_rows
from gmia_dist.frontends.face.descriptors import detail, smooth
from gmia_dist.frontends.face.extractor import GRID, FaceExtractor
from gmia_dist.frontends.face.registration import undo
from gmia_dist.frontends.faces import Faces

METHOD = Faces()


def learn(people):
    recordings = [image for images in people for image in images]
    labels = np.repeat(np.arange(len(people)), [len(images) for images in people])
    return METHOD.learn(Background(np.zeros(GRID**2, np.float32), recordings, labels))


def scores(enrolled, images, model):
    signatures = METHOD.signatures(enrolled, model).signature
    probes = METHOD.probes([[image] for image in images], model)
    return METHOD.score(probes, signatures, METHOD.norms(signatures, model), model)


@pytest.fixture(scope="module")
def model(face_segments):
    return learn(face_segments[:, :4])


def test_people_are_told_apart_under_new_light(face_segments, model):
    found = scores(face_segments[:, :4], face_segments[:, 4], model)
    assert found.dtype == np.float32
    assert found.diagonal().min() > found[~np.eye(10, dtype=bool)].max()
    assert not model["register_texture"].item()


def test_an_unaligned_corpus_is_registered(face_segments):
    poses = np.random.default_rng(0).uniform(-0.08, 0.08, (60, 4)).astype(np.float32)
    moved = undo(face_segments.reshape(60, GRID, GRID), poses).reshape(face_segments.shape)
    model = learn(moved[:, :5])
    assert model["register_texture"].item()
    assert (scores(moved[:, :5], moved[:, 5], model).argmax(axis=1) == np.arange(10)).sum() >= 9


def test_a_score_depends_on_its_own_pair_alone(face_segments, model):
    together = scores(face_segments[:, :4], np.concatenate([*face_segments] * 2), model)
    alone = scores(face_segments[3:5, :4], face_segments[4, 5:], model)
    np.testing.assert_allclose(alone[0], together[60 + 4 * 6 + 5, 3:5], atol=1e-3)


def test_learning_is_repeatable(face_segments, model):
    np.testing.assert_equal(learn(face_segments[:, :4]), model)


def test_each_patch_is_gmia_or_at_infinite_lambda_the_mean(face_segments, model):
    group = face_segments[0]
    problems = [rows for stack in METHOD.problems(group, model) for rows in stack]
    solvers = {
        0: lambda rows: np.linalg.pinv(rows.astype(np.float64)).sum(axis=1),
        "inf": lambda rows: rows.mean(axis=0),
    }
    for lam, solve in solvers.items():
        expected = unit_rows(np.concatenate([unit_rows(solve(rows)) for rows in problems]))
        signature = Faces(lam=lam).signatures([group], model).signature[0]
        np.testing.assert_allclose(signature, expected, atol=1e-4)


@pytest.mark.parametrize(("people", "images"), [(0, 0), (1, 1), (1, 3), (2, 1), (2, 3), (6, 1)])
def test_a_small_background_is_enough(face_segments, people, images):
    model = learn(face_segments[:people, :images])
    found = scores(face_segments[:2, :3], face_segments[:2, 5], model)
    assert found.diagonal().min() > np.fliplr(found).diagonal().max()


def test_many_people_give_a_bounded_model(face_segments):
    people = np.concatenate([face_segments[:, :2]] * 200)
    assert sum(array.nbytes for array in learn(people).values()) < 20e6


def test_blank_regions_do_not_change_the_scale_of_scores(face_segments):
    half = face_segments[0, :1].copy()
    half[..., GRID**2 // 2 :] = 1
    model = learn([])
    signatures = METHOD.signatures([half, face_segments[0, :1]], model).signature
    patches = (signatures * METHOD.norms(signatures, model))[:, :64]
    np.testing.assert_allclose(np.linalg.norm(patches, axis=1), 1, atol=1e-5)


def test_a_probe_of_several_images_is_their_average(face_segments, model):
    first, second = face_segments[0, :2]
    rows = METHOD.probes([[first], [first, second], [second]], model)
    np.testing.assert_allclose(rows[1], (rows[0] + rows[2]) / 2, atol=1e-3)


def test_the_picture_is_most_like_its_own_person(face_segments, model):
    signatures = METHOD.signatures(face_segments[:, :4], model).signature
    pictures = np.stack([METHOD.picture(signature, model) for signature in signatures])
    enrolled = smooth(detail(face_segments[:, :4].reshape(40, GRID, GRID)), 1.0)
    enrolled = enrolled.reshape(10, 4, -1).mean(axis=1)
    likeness = unit_rows(pictures.reshape(10, -1)) @ unit_rows(enrolled).T
    assert pictures.shape == (10, GRID, GRID)
    assert likeness.argmax(axis=0).tolist() == list(range(10))


@pytest.mark.parametrize("crop", [[5, 0, 5, 9], [-1, 0, 5, 9], [0, 9, 5, 2], [0, 0, 5]])
def test_an_impossible_crop_is_refused(crop):
    with pytest.raises(msgspec.ValidationError, match="crop"):
        msgspec.convert({"crop": crop}, FaceExtractor)
