import pytest

from gmia_dist.text import clean_label


@pytest.mark.parametrize(
    "text",
    ["Zo\xeb K", "Zoe\u0308\xa0K", "\ufeff\u3000Zo\xeb\u202fK\u200b\t", "\u202aZo\xad\xeb K\u202c"],
)
def test_labels_that_look_alike_are_one(text):
    assert clean_label(text) == "Zo\xeb K"


@pytest.mark.parametrize("text", ["007", "zoe  k", "x\xb2", "\u0645\u06cc\u200c\u0631"])
def test_other_differences_stay(text):
    assert clean_label(text) == text
