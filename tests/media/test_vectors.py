import io

import numpy as np
import pytest

from gmia_dist.errors import UnusableError
from gmia_dist.media import vectors
from gmia_dist.media.view import View

MATRIX = np.arange(35).reshape(7, 5)


def saved(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def read(content):
    return list(vectors.read_vectors(io.BytesIO(content), View()))


@pytest.mark.parametrize("limit", [15, 1000])
@pytest.mark.parametrize(
    "array", [MATRIX, MATRIX[1], MATRIX.astype(">f8"), np.asfortranarray(MATRIX, dtype="f2")]
)
def test_blocks_are_bounded_and_add_up_to_the_array(monkeypatch, array, limit):
    monkeypatch.setattr(vectors, "BLOCK_VALUES", limit)
    blocks = read(saved(array))
    assert all(block.dtype == np.float32 and block.size <= limit for block in blocks)
    np.testing.assert_equal(np.concatenate(blocks), np.atleast_2d(array))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "unreadable"),
        (b"1,2,3\n4,5,6\n", "unreadable"),
        (saved(MATRIX)[:-1], "truncated"),
        (saved(MATRIX).replace(b"(7, 5), }" + b" " * 12, b"(7000000000000, 5), }"), "truncated"),
        (saved(MATRIX).replace(b"(7, 5), }" + b" " * 12, b"(7, 5000000000000), }"), "the limit"),
        (saved(np.array([{}, 1])), "object values"),
        (saved(MATRIX * 1j), "complex128 values"),
        (saved(MATRIX[None]), "its shape"),
        (saved(MATRIX[:0]), "empty"),
        (saved(MATRIX * 0), "zero"),
        (saved(MATRIX * np.nan), "non-finite"),
        (saved(MATRIX * 1e300), "non-finite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files(content, cause):
    with pytest.raises(UnusableError, match=cause):
        read(content)
