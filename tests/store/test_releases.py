"""Stores of format 2, as release 0.2.0 wrote them, open whole in this one."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import gmia_dist
from gmia_dist.errors import StoreError
from gmia_dist.frontends.vectors import Vectors
from gmia_dist.scoring.backend import Backend
from gmia_dist.settings import front_end_of
from gmia_dist.store.gallery import StoredGallery
from gmia_dist.store.store import Store
from tests.corpora import files_of, rows_of
from tests.store.releases import answers, contents, mount, unmount

PRESETS = ["vectors", "speech", "faces"]


@pytest.fixture
def unpack(tmp_path):
    def unpacked(preset):
        with zipfile.ZipFile(Path(__file__).with_name(f"format-2-{preset}.zip")) as archive:
            archive.extractall(tmp_path)
        return tmp_path / "s.zarr", json.loads((tmp_path / "recorded.json").read_text())

    yield unpacked
    unmount()


def gallery_of(store):
    return StoredGallery.published(opened := Store(store), opened.state())


def renew(store):
    """Bring a store up to date. Only a new version of its front end may need its corpus."""
    gallery = gallery_of(store)
    preset = gallery.attributes["settings"]["preset"]
    if gallery.attributes["version"][0] != front_end_of(preset).version:
        mount(store.with_name("corpus"))
    if gallery.is_outdated:
        gmia_dist.enroll(store, keep_model=False)
    return gmia_dist.evaluate(store)


@pytest.mark.parametrize("preset", PRESETS)
def test_it_opens_whole_and_reading_leaves_it_as_it_is(unpack, tmp_path, preset):
    store, recorded = unpack(preset)
    before, found = files_of(store), contents(store)
    if "index" in gmia_dist.info(store).out_of_date:  # the summary then counts what was scanned
        found |= {name: recorded["contents"][name] for name in ("recordings", "roles", "labels")}
    assert {name: found[name] for name in recorded["contents"]} == recorded["contents"]
    assert gmia_dist.check(store).ok
    view, plain = gmia_dist.open(store), xr.open_zarr(store, group="signatures", consolidated=False)
    np.testing.assert_array_equal(plain.signature.sel(label=view.label), view.signature)
    assert gmia_dist.export(store, "signatures", tmp_path / "s.npz").count == len(view.label)
    assert "signatures" in Path(gmia_dist.report(store, tmp_path / "r.html")).read_text()
    assert files_of(store) == before


@pytest.mark.parametrize(
    ("preset", "raised"),
    [*((preset, None) for preset in PRESETS), ("vectors", "front end"), ("vectors", "back end")],
)
def test_it_answers_as_it_did_unless_a_version_says_why_not(unpack, monkeypatch, preset, raised):
    """If the scores differ here, the change that made them differ must raise a version."""
    store, recorded = unpack(preset)
    if raised:
        kind = Backend if raised == "back end" else Vectors
        monkeypatch.setattr(kind, "version", kind.version + 1)
    probes, expected = store.with_name("probes"), recorded["answers"]
    if gallery_of(store).is_outdated:
        with pytest.raises(StoreError, match="Run `gmia-dist enroll`"):
            answers(store, probes)
    else:
        for found, answer in zip(answers(store, probes), expected, strict=True):
            assert found == pytest.approx(answer, abs=1e-2)
    summary = renew(store).to_dict()
    for name in "recordings", "signatures", "scores", "added", "removed":
        assert summary[name] == recorded["contents"][name]
    assert answers(store, probes)[0][1] == expected[0][1]


def test_its_people_can_still_be_added_to_and_erased(unpack):
    store, _ = unpack("vectors")
    renew(store)
    assert gmia_dist.add(store, "Zoë", rows_of("Zoë", 7, noise=0.5)).recordings == 1
    assert [each[1] for each in answers(store, store.with_name("probes"))[:2]] == ["p01", "Zoë"]
    assert gmia_dist.remove(store, ["Zoë", "p01"]).recordings == 4 + 5
    left = b"".join(files_of(store).values())
    held = [x for x in ("Zoë", "p01", "p02", "p03") if rows_of(x, 1, noise=0.5).tobytes() in left]
    assert held == ["p02"]
