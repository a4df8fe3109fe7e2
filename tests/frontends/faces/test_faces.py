import msgspec
import numpy as np
import pytest

from gmia_dist.frontends.faces.descriptors import detail, smooth
from gmia_dist.frontends.faces.grid import GRID
from gmia_dist.frontends.faces.preset import Faces
from gmia_dist.frontends.faces.registration import undo
from gmia_dist.scoring.backend import Backend
from gmia_dist.scoring.method import unit_rows
from tests import arrays

METHOD = Backend(Faces())


def learn(people):
    return arrays.learn(METHOD, people)


def scores(enrolled, images, model):
    return arrays.score(METHOD, [[image] for image in images], enrolled, model)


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
    problems = [
        rows for stack in METHOD.problems(*arrays.as_groups([group]), model) for rows in stack
    ]
    solvers = {
        0: lambda rows: np.linalg.pinv(rows.astype(np.float64)).sum(axis=1),
        "inf": lambda rows: rows.mean(axis=0),
    }
    for lam, solve in solvers.items():
        expected = unit_rows(np.concatenate([unit_rows(solve(rows)) for rows in problems]))
        signature = arrays.signatures(Backend(Faces(lam=lam)), [group], model)[0]
        np.testing.assert_allclose(signature, expected, atol=1e-4)


@pytest.mark.parametrize(("people", "images"), [(0, 0), (1, 1), (1, 3), (2, 1), (2, 3), (6, 1)])
def test_a_small_background_is_enough(face_segments, people, images):
    model = learn(face_segments[:people, :images])
    found = scores(face_segments[:2, :3], face_segments[:2, 5], model)
    assert found.diagonal().min() > np.fliplr(found).diagonal().max()


def test_many_people_give_a_bounded_model(face_segments):
    people = np.concatenate([face_segments[:, :2]] * 200)
    assert sum(array.nbytes for array in learn(people).values()) < 20e6


def test_a_probe_of_two_images_lies_between_them(face_segments, model):
    first, second = face_segments[0, :2]
    rows = METHOD.solutions(arrays.as_groups([[first], [first, second], [second]]), model)
    ends, middle = np.split(unit_rows(rows[[0, 2, 1], :6144].reshape(3, 64, -1)), [2])
    np.testing.assert_allclose(middle[0], unit_rows(ends.sum(axis=0)), atol=1e-3)


def test_the_picture_is_most_like_its_own_person(face_segments, model):
    signatures = arrays.signatures(METHOD, face_segments[:, :4], model)
    pictures = np.stack([Faces().picture(signature, model) for signature in signatures])
    enrolled = smooth(detail(face_segments[:, :4].reshape(40, GRID, GRID)), 1.0)
    enrolled = enrolled.reshape(10, 4, -1).mean(axis=1)
    likeness = unit_rows(pictures.reshape(10, -1)) @ unit_rows(enrolled).T
    assert pictures.shape == (10, GRID, GRID)
    assert likeness.argmax(axis=0).tolist() == list(range(10))


@pytest.mark.parametrize("crop", [[5, 0, 5, 9], [-1, 0, 5, 9], [0, 9, 5, 2], [0, 0, 5]])
def test_an_impossible_crop_is_refused(crop):
    with pytest.raises(msgspec.ValidationError, match="crop"):
        msgspec.convert({"crop": crop}, Faces)
