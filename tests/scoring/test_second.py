"""A second opinion, against each back end run alone."""

import numpy as np
import pytest

from gmia_dist.frontends.base import FrontEnd, segments_of
from gmia_dist.scoring.evidence import Evidence
from gmia_dist.scoring.second import Seconded
from tests.arrays import learn, score, signatures


class Head(FrontEnd, frozen=True):
    """Plain z-values of the first eight columns."""

    @property
    def evidence(self):
        return [Evidence(spread=0.1, closest=10)]

    def problems(self, group, model):
        return [segments_of(group)[:, :8]]


class WithTail(Seconded, frozen=True):
    def select(self, group, model):
        tails = (each._replace(segments=each.segments[:, 8:]) for each in group)
        return [each for each in tails if each.segments.any()]


def people(count, with_tails):
    rows = np.random.default_rng(0).standard_normal((count, 4, 1, 16), np.float32)
    rows[with_tails:, ..., 8:] = 0
    return rows


def scores(method, rows):
    return score(method, rows[:, :1], rows[:, 1:], learn(method, rows[:, 1:]))


def test_only_pairs_that_both_have_it_get_the_second_opinion():
    first, rows = Head().backend(), people(12, 7)
    both, expected = WithTail(Head(), first), scores(first, rows)
    expected[:7, :7] = np.logaddexp(expected[:7, :7], scores(first, rows[:7, ..., 8:]))
    assert scores(both, rows) == pytest.approx(expected, abs=1e-4)
    assert np.linalg.norm(signatures(both, rows, learn(both, rows)), axis=1) == pytest.approx(1)


def test_a_few_such_labels_widen_no_signature():
    both, rows = WithTail(Head(), Head().backend()), people(12, 2)
    assert signatures(both, rows, learn(both, rows)).shape == (12, 8)


def test_a_label_is_forgotten_by_both():
    both = WithTail(Head(), Head().backend())
    model = both.forget(learn(both, people(12, 7)), np.array([3], np.uint64))
    owners = [model[name] for name in ("owners_0", "second_owners_0")]
    assert [(len(each), 3 in each) for each in owners] == [(11, False), (6, False)]
