import math

import numpy as np
import pytest
from scipy.optimize import brentq
from sklearn.metrics import roc_curve, top_k_accuracy_score

from gmia_dist.evaluation.metrics import Costs, Trials, measure, total


def measured(scores, targets, probes=None, labels=None, costs=None, llr=True):
    codes = [None if each is None else np.asarray(each) for each in (probes, labels, labels)]
    trials = Trials.known(np.asarray(scores, float), np.asarray(targets, np.int8), *codes)
    found = measure(lambda function: function(trials), costs or Costs(), llr)
    return found and found[0]


def table(scores, truth):
    probes, labels = np.indices(np.shape(scores)).reshape(2, -1)
    return np.ravel(scores), np.asarray(truth)[probes] == labels, probes, labels


def random_table(seed, decimals=6, probes=90, labels=12):
    rng = np.random.default_rng(seed)
    truth, scores = np.arange(probes) % labels, rng.standard_normal((probes, labels))
    scores[np.arange(probes), truth] += 2
    return scores.round(decimals), truth


@pytest.mark.parametrize(
    ("targets", "impostors", "eer"),
    [
        ([2, 3], [0, 1], 0),
        ([0, 1], [2, 3], 1),
        ([1, 1], [1, 1, 1], 0.5),
        ([1, 3, 4, 5], [-2, -1, 0, 2], 0.25),
        ([1, 2], [0, 1], 0.25),  # the tie runs from (0, 1/2) to (1/2, 0)
    ],
)
def test_eer_on_paper(targets, impostors, eer):
    truth = [1] * len(targets) + [0] * len(impostors)
    assert measured(targets + impostors, truth).eer == pytest.approx(eer)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("decimals", [0, 1, 6])
def test_eer_and_cost_agree_with_scikit_learn(seed, decimals):
    scores, targets, *_ = table(*random_table(seed, decimals))
    false_accept, hit, _ = roc_curve(targets, scores, drop_intermediate=False)
    steps = np.arange(len(hit))
    at = brentq(lambda step: np.interp(step, steps, 1 - hit - false_accept), 0, steps[-1])
    metrics = measured(scores, targets, costs=Costs(0.05, 10, 1))
    assert metrics.eer == pytest.approx(np.interp(at, steps, false_accept))
    assert metrics.min_dcf == pytest.approx((0.5 * (1 - hit) + 0.95 * false_accept).min() / 0.5)


def test_cllr_on_paper():
    assert measured([0, 0, 0], [1, 0, 0]).cllr == pytest.approx(1)
    assert measured([math.log(3), -math.log(3)], [1, 0]).cllr == pytest.approx(math.log2(4 / 3))
    assert measured([-1000, 1000], [1, 0]).cllr == pytest.approx(1000 / math.log(2))
    assert measured([1, 0], [1, 0], llr=False).cllr is None


def test_ranks_agree_with_scikit_learn():
    scores, truth = random_table(0)
    metrics = measured(*table(scores, truth))
    for k in (1, 2, 5):
        assert metrics.rank_k[k] == pytest.approx(top_k_accuracy_score(truth, scores, k=k))
    assert metrics.identification_rate == metrics.rank_k[1]


def test_a_tie_shares_its_rank_and_a_stranger_has_none():
    metrics = measured(*table([[1, 1, 0], [5, 1, 1], [9, 0, 0]], [0, 1, -1]))
    assert metrics.rank_k[1] == pytest.approx((1 / 2 + 0) / 2)
    assert metrics.rank_k[2] == pytest.approx((1 + 1 / 2) / 2)


def test_a_list_that_is_not_every_pair_has_no_ranks():
    columns = [column[:-1] for column in table(*random_table(0))]
    assert measured(*columns).identification_rate is None


@pytest.mark.parametrize("decimals", [0, 6])
def test_the_papers_rule_takes_off_the_best_other_label(decimals):
    scores, truth = random_table(1, decimals)
    margins = [[s - np.delete(row, n).max() for n, s in enumerate(row)] for row in scores]
    expected = measured(*table(margins, truth)).eer
    assert measured(*table(scores, truth)).best_rival_eer == pytest.approx(expected)


def test_order_and_scale_change_no_rank_based_metric():
    columns = table(*random_table(2, decimals=1))
    order = np.random.default_rng(0).permutation(len(columns[0]))
    scores, targets, probes, labels = (column[order] for column in columns)
    plain, moved = measured(*columns), measured(np.exp(scores) - 7, targets, probes, 11 - labels)
    for name in ("eer", "eer_interval", "min_dcf", "rank_k"):
        assert getattr(moved, name) == pytest.approx(getattr(plain, name))


def test_blocks_add_up_to_the_whole():
    scores, truth = random_table(3, decimals=1)
    parts = (table(scores[rows], truth[rows]) for rows in np.split(np.arange(90), [1, 40]))
    blocks = [Trials(s, t, labels, probes) for s, t, probes, labels in parts]
    split, _ = measure(lambda function: total(map(function, blocks)), Costs(), True)
    whole = measured(*table(scores, truth))
    for name in ("eer", "eer_interval", "min_dcf", "rank_k", "cllr", "best_rival_eer"):
        assert getattr(split, name) == pytest.approx(getattr(whole, name))


def test_the_interval_covers_the_true_eer_when_speakers_differ():
    true_eer = 0.5 * math.erfc(2 / (1 + 2**0.5) / 2**0.5)  # N(2, 2) against N(0, 1)
    covered = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        truth, scores = np.arange(400) % 40, rng.standard_normal((400, 40))
        scores[np.arange(400), truth] += rng.normal(2, 1, 40)[truth]
        low, high = measured(*table(scores, truth)).eer_interval
        covered += low <= true_eer <= high
        assert high - low < 0.2
    assert covered >= 34


def test_unknown_targets_are_left_out_and_one_kind_alone_measures_nothing():
    assert measured([1, 0, 5], [1, 0, -1]).eer == 0
    assert measured([1, 2], [1, 1]) is None
    assert measured([1, 2], [-1, -1], [0, 0], [0, 1]) is None


def test_the_miss_rate_and_the_open_set_rates_on_paper():
    scores = np.array([[9, 1], [2, 6], [3, 4], [0, 2], [5, 0], [7, 0]], "f4")
    truth = np.array([0, 1, 0, 1, -1, -1])  # the last two probes are strangers
    probes, labels = np.indices(scores.shape).reshape(2, -1)
    trials = Trials(scores.ravel(), truth[probes] == labels, labels, probes)
    metrics, _ = measure(lambda function: function(trials), Costs(false_accept_rate=0.25), False)
    # Two of the eight impostors may pass, 7 and 5 or 7 alone, so the targets 3 and 2 are missed.
    assert (metrics.miss_rate, metrics.threshold) == (0.5, pytest.approx(6))
    open_set = metrics.open_set
    assert (open_set.strangers, open_set.threshold, open_set.identification_rate) == (2, 7, 0.25)
