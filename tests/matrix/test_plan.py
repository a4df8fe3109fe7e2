import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gmia_dist.matrix.plan import choose_method, lay_out
from gmia_dist.solvers import parse_lambda


@pytest.mark.parametrize(
    ("shape", "lam", "room", "scale", "expected"),
    [
        ((5_000_000, 851), 1, 1e9, 1, "direct"),
        ((200, 5_000_000), 1, 1e9, 1, "direct"),
        ((20_000, 16_000), 1, 20e9, 1, "cg"),
        ((20_000, 16_000), 1, 20e9, 1e6, "direct"),
        ((20_000, 16_000), 0, 20e9, 1, "direct"),
        ((20_000, 16_000), 0, 1e9, 1, "cg"),
    ],
)
def test_the_choice_of_method(shape, lam, room, scale, expected):
    assert choose_method(shape, parse_lambda(lam), room, True, lambda: scale) == expected


@settings(max_examples=50, derandomize=True, database=None, deadline=None)
@given(st.lists(st.integers(0, 5000), min_size=1).filter(any), st.floats(1e7, 1e10), st.booleans())
def test_blocks_cover_the_rows_and_fit_in_memory(chunks, room, for_subsets):
    lengths, per_group = lay_out(chunks, 64_000, room, 2, for_subsets)
    assert sum(lengths) == sum(chunks)
    assert min(lengths) > 0
    assert max(lengths) * per_group * 64_000 <= room / 2
