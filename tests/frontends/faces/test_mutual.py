"""The mutual face, on embeddings whose cosines are known."""

import numpy as np
import pytest

from gmia_dist.frontends.faces.mutual import ABSENT, TIED, TWINS, merge_bursts, mutual_face

AXES = np.eye(200, dtype=np.float32)


@pytest.fixture
def shot():
    """Makes faces. Two of one person have a cosine of 0.7, and two of different people 0."""
    unused = iter(AXES[20:])
    return lambda person: np.sqrt(0.7) * AXES[person] + np.sqrt(0.3) * next(unused)


def choose(*photos):
    return [tuple(each) for each in mutual_face([np.array(photo, "f4") for photo in photos])]


def test_the_common_face_wins_over_more_prominent_strangers(shot):
    photos = [shot(1), shot(0)], [shot(2), shot(3), shot(0)], [shot(4), shot(0), shot(5)]
    assert choose(*photos) == [(1, ""), (2, ""), (1, "")]
    assert choose(*photos[:2]) == [(1, ""), (2, "")]


def test_a_companion_in_all_but_one_photo_loses(shot):
    photos = [[shot(1), shot(0)] for _ in range(3)]
    assert choose(*photos, [shot(0)]) == [(1, "")] * 3 + [(0, "")]


def test_a_couple_is_in_doubt_and_only_one_of_them_is_enrolled(shot):
    photos = [shot(0), shot(1)], [shot(0), shot(1)], [shot(1), shot(0)]
    assert choose(*photos) == [(0, TIED), (0, TIED), (1, TIED)]


def test_a_lone_photo_gives_its_main_face(shot):
    assert choose([shot(0)]) == [(0, "")]
    assert choose([shot(0), shot(1)]) == [(0, TIED)]


def test_a_photo_without_the_person_is_left_out_only_if_others_agree(shot):
    assert choose([shot(0)], [shot(1), shot(2)], [shot(0)]) == [(0, ""), (None, ABSENT), (0, "")]
    assert choose([shot(0)], [shot(1)]) == [(0, TIED), (0, TIED)]


def test_a_look_alike_in_the_same_photo_is_reported(shot):
    assert [doubt for _, doubt in choose([shot(0)], [shot(0)], [shot(0), shot(0)])] == [
        "",
        "",
        TWINS,
    ]


def test_a_burst_of_the_wrong_person_does_not_overrule_two_photos(shot):
    assert choose(*[[shot(1)]] * 20, [shot(0)], [shot(0)]) == [(None, ABSENT)] * 20 + [(0, "")] * 2


def test_a_blurred_bystander_of_a_burst_counts_once(shot):
    still = shot(0)
    burst = [[still, shot(1)] for _ in range(20)]
    assert choose(*burst, [shot(0)], [shot(0)]) == [(0, "")] * 22


def test_a_burst_becomes_one_row(shot):
    first, second = shot(0), shot(0)
    assert merge_bursts(np.array([second, *[first] * 30], "f4")) == pytest.approx(
        np.array([first, second]), abs=1e-6
    )
