import numpy as np
import pytest
from scipy.stats import norm

from gmia_dist.scoring import calibration as fitting
from gmia_dist.scoring import conditions
from gmia_dist.scoring.evidence import Expected
from gmia_dist.scoring.heldout import JOINED, SINGLE, Trials

KNOWN, UNKNOWN = np.array([[0, 1]], "f4"), np.array([[0, 0]], "f4")


def calibrate(rounds, earlier=None, **expected):
    return fitting.calibrate(rounds, Expected(**expected), earlier)


def probe(channel=0, length=10):
    row = np.zeros((1, conditions.OF_PROBES), "f4")
    row[0, conditions.LENGTH], row[0, conditions.CHANNELS.start + channel] = length, 1
    return row


def gaussian(people=150, gap=3, centre=0, spread=1, known=True, kind=SINGLE, seed=0, **made):
    """Ten probes of each person, whose targets score `gap` spreads above impostors."""
    labels = np.arange(people, dtype="u8")
    owners, count = labels.repeat(10), 10 * people
    scores = np.random.default_rng(seed).normal(gap * (owners[:, None] == labels))
    norms, probes = (KNOWN if known else UNKNOWN).repeat(people, 0), probe(**made).repeat(count, 0)
    flags = np.full(count, kind), *np.zeros((2, count), bool), np.ones(count, bool)
    return Trials((centre + spread * scores).astype("f4"), labels, norms, owners, probes, *flags)


def threshold(calibration, rate=0.01, labels=1, norms=KNOWN, **made):
    return calibration.thresholds(rate, labels, probe(**made), norms).item()


def line(calibration, **made):
    offset, one = calibration.llr(np.array([[0, 1]], "f4"), probe(**made))[0]
    return one - offset, offset


def test_gaussian_scores_get_their_closed_form_ratio():
    assert line(calibrate([gaussian()])) == pytest.approx((3, -4.5), rel=0.07)  # 3 s - 9 / 2


def test_targets_of_one_session_are_discounted_and_those_of_two_are_not():
    trials = gaussian(gap=8)
    apart = trials._replace(apart=~trials.apart)
    assert line(calibrate([apart], drift=0.75)) == pytest.approx(line(calibrate([trials])))
    slope, offset = line(calibrate([trials], drift=0.75))
    assert 1 < -offset / slope < 2.5  # where the odds are even; 4 without the discount


@pytest.mark.parametrize(("rate", "labels"), [(0.5, 1), (0.01, 1), (0.01, 40), (0.01, 1000)])
def test_thresholds_give_the_rate_asked_for(rate, labels):
    found = 1 - norm.cdf(threshold(calibrate([gaussian()]), rate, labels)) ** labels
    assert rate / 3 < found < rate * 1.3


def test_small_galleries_err_on_the_safe_side():
    found = [threshold(calibrate([gaussian(6, seed=seed)]), labels=6) for seed in range(50)]
    assert 0.0005 < np.mean(1 - norm.cdf(found) ** 6) < 0.01


def test_each_channel_length_and_kind_of_label_has_its_own_threshold():
    rounds = [
        gaussian(),
        gaussian(known=False, spread=1.5, kind=SINGLE, seed=1),
        gaussian(centre=5, spread=2, channel=1),
        gaussian(spread=2, kind=JOINED, length=50),
    ]
    calibration, z = calibrate(rounds), norm.isf(0.01)
    assert threshold(calibration) == pytest.approx(z, rel=0.05)
    assert threshold(calibration, norms=UNKNOWN) == pytest.approx(1.1 * 1.5 * z, rel=0.05)
    assert threshold(calibration, channel=1) == pytest.approx(5 + 2 * z, rel=0.05)
    assert threshold(calibration, length=50) == pytest.approx(2 * z, rel=0.05)
    assert threshold(calibration, length=500) > 2.2 * z
    assert line(calibration, channel=1) == pytest.approx((1.5, -12), rel=0.07)


@pytest.mark.parametrize("people", [8, 40])
def test_one_person_under_two_labels_leaves_the_threshold(people):
    plain, twinned = gaussian(people, gap=8), gaussian(people, gap=8)
    twinned.scores[:10, 1] += 6
    twinned.scores[10:20, 0] += 6
    first, second = (threshold(calibrate([each]), labels=people) for each in (plain, twinned))
    assert second == pytest.approx(first, abs=0.2)


def test_few_strangers_can_raise_an_earlier_threshold_and_many_can_lower_it():
    earlier = calibrate([gaussian()])

    def after(people, centre):
        return threshold(calibrate([gaussian(people, centre=centre)], earlier=earlier))

    assert after(8, -3) == threshold(earlier)
    assert after(8, 3) > threshold(earlier) + 2.5
    assert after(40, -3) < threshold(earlier) - 2.5


def test_three_people_can_refute_an_earlier_calibration():
    earlier = calibrate([gaussian()])
    assert calibrate([gaussian(3)], earlier=earlier) == earlier
    assert calibrate([gaussian(3, centre=2)], earlier=earlier) is None


def test_scores_that_do_not_overlap_get_a_finite_line():
    calibration = calibrate([gaussian(6, gap=20)])
    assert 0 < calibration.llr(np.array([[20]], "f4"), probe()).item() < 10
    assert calibration.supports(0.01)
    assert not calibration.supports(0.001)


def test_few_people_scattered_among_channels_are_pooled():
    trials = gaussian(6)
    trials.probes[30:] = probe(channel=1)
    calibration = calibrate([trials])
    assert threshold(calibration) == threshold(calibration, channel=1) > norm.isf(0.02)


def test_too_little_or_useless_data_gives_none():
    assert calibrate([gaussian(4)]) is None
    assert calibrate([gaussian(40, gap=-2)]) is None
    assert calibrate([gaussian(40, spread=0)]) is None
