import shutil

import pytest

import gmia_dist
from gmia_dist.store.layout import KINDS
from tests.corpora import assert_same_results, write_protocol
from tests.watch import decoded

CHUNKED = [kind for kind in KINDS if kind not in ("trials", "models", "drafts", "metrics")]


@pytest.fixture(scope="module")
def intact(tmp_path_factory, client):
    folder = tmp_path_factory.mktemp("intact")
    gmia_dist.run(write_protocol(folder), folder / "s.zarr", client=client)
    return folder


@pytest.mark.parametrize("kind", CHUNKED)
@pytest.mark.parametrize("pattern", ["c.*", "zarr.json"])
def test_damage_is_found_and_repair_remakes_only_what_was_lost(
    intact, tmp_path, client, kind, pattern
):
    store = shutil.copytree(intact / "s.zarr", tmp_path / "s.zarr")
    victim = max(path for path in (store / kind).glob(f"*/**/{pattern}"))
    victim.write_bytes(b"\xff" + victim.read_bytes()[1:])
    found = gmia_dist.check(store)
    assert [path.partition("/")[0] for path in found.damaged] == [kind]
    assert "--repair" in str(found)

    assert gmia_dist.check(store, repair=True).repaired
    decoded(client)
    gmia_dist.run(intact / "list.csv", store, client=client)
    assert bool(decoded(client)) == (kind == "parts")
    assert_same_results(store, intact / "s.zarr")


def test_damage_to_unpublished_work_is_repaired_too(tmp_path, client):
    manifest, store = write_protocol(tmp_path), tmp_path / "s.zarr"
    (tmp_path / "0/0.npy").write_bytes(b"")
    gmia_dist.scan(manifest, store)
    with pytest.raises(gmia_dist.GmiaError, match="--strict"):
        gmia_dist.score(store, strict=True, client=client)
    next(store.glob("parts/*/c.*")).write_bytes(b"")
    assert gmia_dist.check(store, repair=True).repaired
    assert gmia_dist.run(manifest, store, client=client).signatures == 6


def test_a_deleted_copy_of_the_signatures_comes_back(intact, tmp_path, client):
    store = shutil.copytree(intact / "s.zarr", tmp_path / "s.zarr")
    shutil.rmtree(store / "signatures")
    assert list(gmia_dist.check(store).damaged) == ["signatures"]
    gmia_dist.enroll(store, client=client)
    assert gmia_dist.check(store).ok
