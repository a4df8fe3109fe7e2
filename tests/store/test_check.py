import shutil
from contextlib import suppress

import pytest

import gmia_dist
from gmia_dist.errors import StoreError
from gmia_dist.store.layout import KINDS
from tests.corpora import assert_same_results, files_of, write_protocol
from tests.watch import decoded

PRESENT = [kind for kind in KINDS if kind not in ("trials", "networks", "points", "findings")]
HARMS = {
    "emptied": lambda content: b"",
    "blank": lambda content: b"{}",
    "misspelled": lambda content: content.replace(b"needs", b"nEeds").replace(b"shape", b"sHape"),
    "deleted": None,
}


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    folder = tmp_path_factory.mktemp("intact")
    gmia_dist.run(write_protocol(folder), folder / "s.zarr")
    return folder


@pytest.mark.parametrize("kind", PRESENT)
@pytest.mark.parametrize("harm", HARMS)
def test_no_command_deletes_anything_from_a_damaged_store(intact, tmp_path, kind, harm):
    store = shutil.copytree(intact / "s.zarr", tmp_path / "s.zarr")
    for victim in store.glob(f"{kind}/*/zarr.json"):
        victim.write_bytes(HARMS[harm](victim.read_bytes())) if HARMS[harm] else victim.unlink()
    before = {path for path in files_of(store) if "signatures" not in path.parts}
    staged = [gmia_dist.extract, gmia_dist.enroll, gmia_dist.score, gmia_dist.evaluate]
    for command in [
        lambda store: gmia_dist.scan(intact / "list.csv", store),
        *staged,
        lambda store: gmia_dist.run(intact / "list.csv", store),
        lambda store: gmia_dist.compare(store, methods=["mean"]),
        lambda store: gmia_dist.identify(store, intact / "0/5.npy"),
        lambda store: gmia_dist.export(store, "scores", tmp_path / "s.csv"),
        gmia_dist.info,
        gmia_dist.check,
    ]:
        with suppress(StoreError):
            command(store)
        assert all(path.exists() for path in before)


@pytest.mark.parametrize("kind", [kind for kind in PRESENT if kind not in ("models", "metrics")])
@pytest.mark.parametrize("pattern", ["c.*", "zarr.json"])
def test_damage_is_found_and_repair_remakes_only_what_was_lost(intact, tmp_path, kind, pattern):
    store = shutil.copytree(intact / "s.zarr", tmp_path / "s.zarr")
    victim = max(path for path in (store / kind).glob(f"*/**/{pattern}"))
    victim.write_bytes(b"\xff" + victim.read_bytes()[1:])
    found = gmia_dist.check(store)
    assert [path.partition("/")[0] for path in found.damaged] == [kind]
    assert "--repair" in str(found)

    assert gmia_dist.check(store, repair=True).repaired
    decoded()
    gmia_dist.run(intact / "list.csv", store)
    assert bool(decoded()) == (kind == "parts")
    assert_same_results(store, intact / "s.zarr")


@pytest.mark.parametrize("published", [True, False])
def test_a_part_completed_after_its_chunks_were_swept_is_never_used(intact, tmp_path, published):
    """As a task does that outlives an interrupted run."""
    store = shutil.copytree(intact / "s.zarr", tmp_path / "s.zarr")
    (store / "parts/late").mkdir()
    shutil.copy(next(store.glob("parts/*/zarr.json")), store / "parts/late")
    if not published:
        for part in {chunk.parent for chunk in store.glob("parts/*/c.*")}:
            shutil.rmtree(part)
        late = (store / "parts/late/zarr.json").read_bytes()
        gmia_dist.check(store, repair=True)
        (store / "parts/late").mkdir()
        (store / "parts/late/zarr.json").write_bytes(late)
    manifest = tmp_path / "list.csv"  # a new table, so that the index is made again
    manifest.write_text(
        (intact / "list.csv").read_text().replace("\n", f"\n{intact}/")[: -len(f"{intact}/")]
    )
    gmia_dist.run(manifest, store, replace=True)
    assert gmia_dist.check(store).ok
    assert gmia_dist.info(store).eer == gmia_dist.info(intact / "s.zarr").eer


def test_damage_to_unpublished_work_is_repaired_too(tmp_path, client):
    manifest, store = write_protocol(tmp_path), tmp_path / "s.zarr"
    (tmp_path / "0/0.npy").write_bytes(b"")
    gmia_dist.scan(manifest, store)
    with pytest.raises(gmia_dist.GmiaError, match="--strict"):
        gmia_dist.score(store, strict=True, client=client)
    next(store.glob("parts/*/c.*")).write_bytes(b"")
    assert gmia_dist.check(store, repair=True).repaired
    assert gmia_dist.run(manifest, store, client=client).signatures == 6


def test_a_store_that_lost_its_root_is_not_called_foreign(intact, tmp_path):
    store = shutil.copytree(intact / "s.zarr", tmp_path / "s.zarr")
    (store / "zarr.json").unlink()
    with pytest.raises(StoreError, match=r"its zarr\.json is damaged"):
        gmia_dist.run(intact / "list.csv", store)


def test_a_deleted_copy_of_the_signatures_comes_back(intact, tmp_path, client):
    store = shutil.copytree(intact / "s.zarr", tmp_path / "s.zarr")
    shutil.rmtree(store / "signatures")
    assert list(gmia_dist.check(store).damaged) == ["signatures"]
    gmia_dist.enroll(store, client=client)
    assert gmia_dist.check(store).ok
