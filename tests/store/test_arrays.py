import errno
import itertools

import numpy as np
import pytest
import zarr

from gmia_dist.errors import StoreError
from gmia_dist.store import arrays
from gmia_dist.store.files import DamagedError
from gmia_dist.store.segments import Selection, batches
from gmia_dist.store.store import Store

ROWS = np.arange(4000, dtype="f4").reshape(500, 8)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "CHUNK_BYTES", 320)  # 10 rows a chunk, 160 a file
    return Store(tmp_path / "s.zarr")


@pytest.mark.parametrize("rows", [0, 1, 10, 11, 160, 161, 320, 500])
@pytest.mark.parametrize("pieces", [1, 7])
def test_plain_zarr_reads_what_was_streamed(store, rows, pieces):
    writer = store.writer("parts/p")
    for block in np.array_split(ROWS[:rows], pieces):
        writer.append(block)
    assert not store.has("parts/p")
    writer.close()
    np.testing.assert_array_equal(zarr.open_array(f"{store.url}/parts/p", mode="r")[:], ROWS[:rows])
    np.testing.assert_array_equal(
        np.concatenate(list(store.array("parts/p").blocks())), ROWS[:rows]
    )


def test_a_model_keeps_its_shapes_and_types(store):
    model = {
        "scalar": np.array(2.5),
        "none": np.zeros((0, 3), "f4"),
        "flat": np.zeros((3, 0), "f4"),
        "zeros": np.zeros((2, 3, 4), "i8"),
        "waves": np.array([1 + 2j], "c8"),
    }
    store.put("models/m", model)
    for name, values in store.get("models/m").items():
        np.testing.assert_array_equal(values, model[name], strict=True)


@pytest.mark.parametrize("rows", [5, 500])
@pytest.mark.parametrize(
    "harm",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-9]),
        lambda path: path.write_bytes(b"\1" + path.read_bytes()[1:]),
    ],
    ids=["missing", "empty", "truncated", "flipped"],
)
def test_a_harmed_chunk_is_an_error_and_never_zeros(store, tmp_path, rows, harm):
    store.put_array("parts/p", ROWS[:rows])
    harm(tmp_path / "s.zarr/parts/p/c.0.0")
    for wanted in (slice(None), slice(1, 3)):
        with pytest.raises(StoreError, match=r"(?s)parts/p.*check --repair"):
            store.array("parts/p")[wanted]


def test_a_file_that_goes_in_the_middle_of_a_read_is_an_error(store, tmp_path, monkeypatch):
    """A read of part of a shard asks twice: for the shard's index, and then for a chunk."""
    store.put_array("parts/p", ROWS)
    array, read = store.array("parts/p"), store.read

    def read_once(*arguments):
        content = read(*arguments)
        (tmp_path / "s.zarr/parts/p/c.0.0").unlink(missing_ok=True)
        return content

    monkeypatch.setattr(store, "read", read_once)
    with pytest.raises(DamagedError):
        array[1:3]


@pytest.mark.parametrize("failing", [0, 1])
def test_an_outage_is_not_damage(store, monkeypatch, failing):
    store.put_array("parts/p", ROWS)
    array, cat_file, calls = store.array("parts/p"), store.fs.cat_file, itertools.count()

    def flaky(*arguments):
        if next(calls) == failing:
            raise OSError(errno.EIO, "Input/output error")
        return cat_file(*arguments)

    monkeypatch.setattr(store.fs, "cat_file", flaky)
    with pytest.raises(StoreError, match="Input/output error") as raised:
        array[1:3]
    assert not isinstance(raised.value, DamagedError)


def test_a_file_that_nfs_remembers_as_absent_is_found(store, monkeypatch):
    store.put_array("parts/p", ROWS)
    read, listed = store.read, []
    monkeypatch.setattr(store, "list", listed.append)
    monkeypatch.setattr(store, "read", lambda *a: read(*a) if "parts" in listed else None)
    np.testing.assert_array_equal(store.array("parts/p")[:], ROWS)


def test_selections_read_the_rows_that_they_name(store):
    store.put_array("parts/p", ROWS)
    store.put_array("parts/q", -ROWS)
    part, start, count = np.array([(1, 400, 9), (0, 3, 100), (0, 50, 2), (0, 490, 10)]).T
    entries = {"part": part, "row": start, "count": count}
    entries |= dict.fromkeys(["id", "copy", "session"], np.arange(4))
    selection = Selection(store, ["parts/p", "parts/q"], 8, entries, np.array([0, 1, 4]))
    expected = [-ROWS[400:409], ROWS[3:103], ROWS[50:52], ROWS[490:]]
    assert [len(group) for group in selection.groups()] == [1, 3]
    for found, wanted in zip(selection.read(), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)
    pieces = selection[1:].pieces(30 * 32)
    assert pieces.count.tolist() == [25, 25, 25, 25, 2, 10]
    np.testing.assert_array_equal(np.concatenate(pieces.read()), np.concatenate(expected[1:]))
    assert selection.capped(56 * 32).count.tolist() == [9, 50, 1, 5]


def test_batches_on_paper():
    runs = batches([1, 1, 9, 1, 1, 1, 1, 3], limit=4, most=3)
    assert [(run.start, run.stop) for run in runs] == [(0, 2), (2, 3), (3, 6), (6, 8)]
