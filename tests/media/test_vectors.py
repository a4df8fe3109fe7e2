import io

import numpy as np
import pytest

from gmia_dist.errors import UnusableError
from gmia_dist.media import npy, vectors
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
    monkeypatch.setattr(npy, "BLOCK_VALUES", limit)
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
        (saved(np.stack([MATRIX] * 2)), "its shape"),
        (b"a \0BFV \4\xff\xff\xff\x7f", "truncated"),
        (b"a \0BCM " + bytes(8) + b"\7\0\0\0" * 2 + bytes(60), "truncated"),
        (b"a \0B\4\2\0\0\0", "integers"),
        (b"a  [ 1 x ]\n", "not rows of numbers"),
        (b"a  [ 1 2 ]\nb  [ 3 4 ]\n", "several recordings"),
        (b"PK\3\4" + bytes(30), "damaged as a .npz"),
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


@pytest.mark.parametrize("shape", [(1, 1, 5), (5, 1), (1, 5)])
def test_axes_of_length_one_mean_nothing(shape):
    assert read(saved(MATRIX[1].reshape(shape)))[0].tolist() == [[5, 6, 7, 8, 9]]


def test_rows_past_the_end_are_refused():
    with pytest.raises(UnusableError, match="it has 7 rows, and so none numbered 7"):
        list(vectors.read_vectors(io.BytesIO(saved(MATRIX)), View(6, 8)))


def test_a_packed_file_is_unpacked_once_until_it_changes(tmp_path, monkeypatch):
    calls, real = [], npy.archived
    monkeypatch.setitem(vectors.UNPACKERS, "npz", lambda file: calls.append(1) or real(file))
    for matrix in MATRIX, MATRIX[::-1, :4]:
        np.savez_compressed(tmp_path / "e.npz", matrix)
        for row in 5, 2:
            with (tmp_path / "e.npz").open("rb") as file:
                (block,) = vectors.read_vectors(file, View(row, row + 1))
            assert block.tolist() == [matrix[row].tolist()]
    assert len(calls) == 2
