import numpy as np
import pytest
from sklearn.cluster import AgglomerativeClustering
from sklearn.linear_model import Ridge
from sklearn.metrics import adjusted_rand_score

from gmia_dist.mining import neighbours
from gmia_dist.mining.labels import held_out
from gmia_dist.mining.people import sort_people


@pytest.mark.parametrize("count", [2, 7, 40])
def test_held_out_cosines_are_those_of_solving_again(crowd, count):
    rows, _ = crowd([count], width=16)
    signature, cosines = held_out(rows)

    def solved(rows):
        vector = Ridge(alpha=1, fit_intercept=False).fit(rows, np.ones(len(rows))).coef_
        return vector / np.linalg.norm(vector)

    expected = [rows[n] @ solved(np.delete(rows, n, 0)) for n in range(count)]
    np.testing.assert_allclose(cosines, expected, atol=1e-4)
    np.testing.assert_allclose(signature, solved(rows), atol=1e-4)


@pytest.mark.parametrize("cell", [1024, 32])
def test_linking_on_neighbours_agrees_with_exact_average_linkage(crowd, monkeypatch, cell):
    monkeypatch.setattr(neighbours, "CELL", cell)
    points, _ = crowd([60, 30] + [8] * 60 + [1] * 200, same=0.55)
    exact = AgglomerativeClustering(
        None, metric="cosine", linkage="average", distance_threshold=0.6
    )
    found = neighbours.link(points, 0.4, np.arange(len(points)))
    assert adjusted_rand_score(exact.fit_predict(points), found) > 0.98


def test_thousands_of_equal_rows_are_one_group(monkeypatch):
    monkeypatch.setattr(neighbours, "CELL", 32)
    points = np.repeat(np.eye(2, 8, dtype="f4"), 1200, axis=0)
    assert np.bincount(neighbours.link(points, 0.5)).tolist() == [1200, 1200]


@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ([6] * 40 + [1] * 60, {}),
        ([6] * 40, {"same": 0.95, "width": 24}),
        ([6] * 40, {"same": 0.35, "width": 512}),
        ([6] * 40, {"common": 3}),
        ([200, 2, 2, 1, 1], {"common": 0.7}),
        ([20, 20], {"common": 0.7}),
        ([5] * 500 + [1] * 300, {"same": 0.7}),
    ],
)
def test_people_are_sorted_with_no_threshold_given(crowd, sizes, options):
    points, people = crowd(sizes, **options)
    assert adjusted_rand_score(people, sort_people(points)) > 0.96


@pytest.mark.parametrize("count", [1, 2, 3, 300])
def test_strangers_stay_apart(crowd, count):
    points, _ = crowd([1] * count)
    assert sort_people(points).max() + 1 >= 0.97 * count


def test_a_pile_of_one_person_is_one_group_under_a_known_network(crowd):
    points, _ = crowd([50], same=0.55)
    assert not sort_people(points, crowd=0.3).any()
