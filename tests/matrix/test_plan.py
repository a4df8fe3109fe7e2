import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gmia_dist.matrix.plan import Resources, choose_method, lay_out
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
    resources = Resources(room, 2, "")
    assert choose_method(shape, parse_lambda(lam), resources, True, lambda: scale) == expected


@pytest.mark.parametrize(
    ("shape", "lam", "threads", "expected"),
    [
        ((50_000, 16_000), 1, 2, "subset"),
        ((50_000, 16_000), 0.1, 8, "subset"),
        ((50_000, 16_000), 0.001, 2, "cg"),
        ((50_000, 16_000), "positive", 2, "cg"),
        ((50_000, 16_000), 1, 200, "cg"),
        ((5_000_000, 16_000), 1, 2, "cg"),
        ((5_000_000, 851), 1, 2, "direct"),
    ],
)
def test_the_choice_out_of_core(shape, lam, threads, expected):
    resources = Resources(150e6, threads, "")
    assert choose_method(shape, parse_lambda(lam), resources, False, lambda: 1) == expected


@settings(max_examples=50, derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.integers(0, 5000), min_size=1).filter(any), st.floats(1e7, 1e10), st.integers(1, 99)
)
def test_blocks_cover_the_rows_and_fit_in_memory(chunks, room, tasks):
    lengths = lay_out(chunks, 64_000, room, tasks)
    assert sum(lengths) == sum(chunks)
    assert min(lengths) > 0
    assert max(lengths) * 64_000 <= room / 4
