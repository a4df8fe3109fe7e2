import numpy as np
import pytest
from scipy.stats import norm

from gmia_dist.scoring.calibration import calibrate

RNG = np.random.default_rng(0)
TARGETS, IMPOSTORS = RNG.normal(3, 1, 5000), RNG.normal(0, 1, 200_000)


def test_gaussian_scores_get_their_closed_form_ratio():
    calibration = calibrate(TARGETS, IMPOSTORS, labels=40)  # log ratio: 3 s - 9 / 2
    assert (calibration.slope, calibration.offset) == pytest.approx((3, -4.5), rel=0.05)


@pytest.mark.parametrize(("rate", "labels"), [(0.1, 1), (0.01, 1), (0.01, 40), (0.01, 1000)])
def test_thresholds_give_the_rate_asked_for(rate, labels):
    threshold = calibrate(TARGETS, IMPOSTORS, labels=40).threshold(rate, labels)
    assert rate / 2 < 1 - norm.cdf(threshold) ** labels < rate * 2


def test_scores_that_do_not_overlap_get_a_finite_line():
    calibration = calibrate(TARGETS[:20] + 20, IMPOSTORS[:200], labels=10)
    assert 0 < calibration.llr(np.array(23.0)) < 10
    assert calibration.supports(0.01)
    assert not calibration.supports(0.001)


def test_too_little_or_useless_data_gives_none():
    assert calibrate(TARGETS, IMPOSTORS, labels=2) is None
    assert calibrate(TARGETS[:3], IMPOSTORS, labels=40) is None
    assert calibrate(TARGETS - 5, IMPOSTORS, labels=40) is None
