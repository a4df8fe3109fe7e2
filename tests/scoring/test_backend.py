import numpy as np
import pytest

from gmia_dist.frontends.vectors import Vectors
from gmia_dist.scoring.backend import Backend
from gmia_dist.scoring.cohort import cohort_statistics, normalise
from gmia_dist.scoring.conditions import OF_LABELS
from gmia_dist.scoring.evidence import Evidence, Whiten, fuse
from gmia_dist.scoring.method import unit_rows
from gmia_dist.scoring.whitening import Whitening
from gmia_dist.solvers import solve_many
from tests import arrays


class Normalised(Vectors, frozen=True):
    @property
    def evidence(self):
        return [Evidence(whiten=Whiten(shrinkage=0.1), spread=0.1, closest=20)]


def people(count, recordings, seed=0):
    """Recordings of three rows, in which four loud dimensions hide who it is."""
    centres = np.random.default_rng(0).normal(size=(count, 1, 1, 40))
    noise = np.random.default_rng(seed + 1).normal(size=(count, recordings, 3, 40))
    noise[..., :4] = 12 * noise[..., :1, :4]
    return (centres + 0.5 * noise).astype(np.float32)


def test_vectors_get_the_cosine_of_their_gmia_vectors():
    method = Backend(Vectors(lam=0, whiten=False))
    labels, probes = people(4, 2), people(4, 1, seed=1)
    assert (method.sample_bytes, arrays.learn(method, [])) == (0, {})
    ours, theirs = (np.linalg.pinv(x.reshape(4, -1, 40)).sum(axis=2) for x in (probes, labels))
    expected = unit_rows(ours) @ unit_rows(theirs).T
    np.testing.assert_allclose(arrays.score(method, probes, labels, {}), expected, atol=1e-4)


def test_a_declaration_switches_the_back_end_on():
    labels, probes = people(30, 5), people(30, 1, seed=1)

    def right(method):
        scores = arrays.score(method, probes, labels, arrays.learn(method, labels))
        return (scores.argmax(axis=1) == np.arange(30)).sum()

    assert Backend(Normalised()).sample_bytes > 0
    assert right(Backend(Vectors(lam="inf", whiten=False))) < 20
    assert right(Backend(Normalised(lam="inf"))) == 30


def test_a_label_in_pieces_gets_the_same_template():
    method, labels = Backend(Normalised()), people(10, 5)
    model, (group,) = arrays.learn(method, labels), arrays.as_groups(labels[:1])
    rows = np.vstack([method.problems(piece, model)[0] for piece in (group[:2], group[2:])])
    pieced = method.assemble([solve_many([rows], method.front_end.lam)], model)
    whole = method.enroll([group], model)
    whole.norms[:, :OF_LABELS] = 0  # a label in pieces is taken for one that the model has not met
    for found, expected in zip(pieced, whole, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_forgetting_erases_just_those_rows_of_the_cohort():
    method = Backend(Normalised())
    model = arrays.learn(method, people(10, 5))
    rest = method.forget(model, np.array([3, 77], "u8"))
    np.testing.assert_equal(rest["cohort_0"], np.delete(model["cohort_0"], 3, axis=0))
    for owners in ("owners_0", "trait_owners", "seen_owners"):
        assert set(rest[owners].tolist()) == set(range(10)) - {3}
    assert len(rest["trait_rows"]) == len(rest["trait_owners"]) == 27


@pytest.mark.parametrize("shape", [(5,), (40,), (3, 40)])
def test_whitening_is_the_inverse_root_of_the_shrunk_scatter(shape):
    *stack, width = shape
    rows = np.random.default_rng(0).standard_normal((*stack, 4, 3, width)).astype(np.float32)
    flat, labels = rows.reshape(*stack, 12, width), np.repeat(np.arange(4), 3)
    whitening = Whitening.learn(flat, labels, Whiten(shrinkage=0.5, prior=4))
    deviations = (rows - rows.mean(axis=-2, keepdims=True)).reshape(flat.shape)
    scatter = deviations.mT @ deviations
    ridge = 0.5 * np.linalg.trace(scatter)[..., None, None] / min(8, width)
    root = whitening.apply(np.eye(width, dtype="f4") + flat.mean(axis=-2, keepdims=True) / 2)
    expected = np.linalg.inv(np.eye(width) + scatter / ridge)
    np.testing.assert_allclose(root @ root, expected, atol=1e-4)


def test_cohort_normalisation_on_paper():
    scores = np.array([[-9, 1, 3, 1, 3, 1, 3, 50]], "f4")
    probe = cohort_statistics(scores, closest=6, skipped=1)  # mean 2, spread 1
    label = np.array([[0, 2]], "f4")
    assert normalise(np.array([[6]], "f4"), probe, label, 1) == pytest.approx((4 + 6 / 2) / 2 - 1)


@pytest.mark.parametrize(
    ("fusion", "expected"),
    [("sum", 1 + 2 * 3), ("bonus", 1 + 2 * np.log1p(np.e**3)), ("either", np.logaddexp(1, 6))],
)
def test_fusion_on_paper(fusion, expected):
    kinds = [Evidence(), Evidence(fusion=fusion, weight=2)]
    assert fuse(kinds, [np.array([1.0]), np.array([3.0])], None) == pytest.approx(expected)
