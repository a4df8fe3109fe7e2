import json
from collections import Counter

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import gmia_dist
from gmia_dist.cli import main
from gmia_dist.errors import InputError
from gmia_dist.scoring.heldout import FOLDS
from gmia_dist.synthetic.faces import write_faces
from gmia_dist.synthetic.voices import write_voices
from tests.corpora import files_of, rows_of, save, write_folder, write_manifest, write_protocol

COMMON = ["gmia", "gmia-0", "mean", "pca", "pca-3", "pca-ranked", "kernel-pca", "lda", "ica"]


@pytest.fixture(scope="module")
def store(tmp_path_factory, client):
    folder = tmp_path_factory.mktemp("compare")
    source = write_protocol(folder, "abcdefgh", recordings=10, noise=3)
    gmia_dist.run(source, folder / "s.zarr", client=client)
    return folder / "s.zarr"


@pytest.fixture(scope="module")
def voices(tmp_path_factory):
    write_voices(folder := tmp_path_factory.mktemp("voices"), 6, 4, seconds=1.5)
    return folder


def figures(result):
    return result.eer, result.identification_rate, result.metrics.min_dcf


def test_all_methods_meet_the_same_trials_and_leave_the_store_as_it_was(store, client):
    before, own = files_of(store), gmia_dist.info(store)
    found = gmia_dist.compare(store, client=client)
    assert files_of(store) == before
    assert list(found.methods) == [*COMMON, "cosine", "as-norm", "plda"]
    assert figures(found.methods["gmia"]) == figures(own)
    for name, fields in found.to_dict()["methods"].items():
        assert (fields["targets"], fields["impostors"], fields["sampled"]) == (48, 336, [])
        assert 0 < fields["eer"] < 0.45, name
    assert f"{own.eer:.2%}" in repr(found).splitlines()[1]


def test_a_sweep_gives_what_fresh_runs_give_and_a_plot(store, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = files_of(store)
    line = ["compare", str(store), "--sweep", "lambda=0,inf", "--json"]
    done = CliRunner().invoke(main, [*line, "--scheduler", client.scheduler.address])
    found = json.loads(done.stdout)
    assert files_of(store) == before
    for lam in ("0", "inf"):
        source = store.parent / "list.csv"
        fresh = gmia_dist.run(source, "f.zarr", settings={"lam": lam}, client=client)
        assert found["methods"][f"lambda={lam}"]["eer"] == fresh.eer
    assert found["methods"]["lambda=0"]["eer"] != found["methods"]["lambda=inf"]["eer"]
    assert found["plot"] == str(tmp_path / "s-sweep.png")
    assert Image.open(found["plot"]).width > 500


def test_a_sweep_of_the_costs_scores_once(store, client):
    from distributed import get_task_stream

    with get_task_stream(client) as stream:
        found = gmia_dist.compare(store, sweep={"target_prior": [0.01, 0.2, 0.5]}, client=client)
    assert len({each.metrics.min_dcf for each in found.methods.values()}) == 3
    done = Counter(task["key"].split("-")[0] for task in stream.data)
    assert [done[name] for name in ("learn", "sign", "calibrate", "score")] == [1, 1, FOLDS, 1]


def test_a_sweep_of_an_extract_setting_decodes_again(voices, tmp_path, client):
    options = {"preset": "speech-paper", "client": client}
    own = gmia_dist.run(voices, store := tmp_path / "s.zarr", **options)
    before = files_of(store)
    found = gmia_dist.compare(store, sweep={"window": [0.02, 0.25]}, client=client)
    assert files_of(store) == before
    short = gmia_dist.run(voices, tmp_path / "f.zarr", settings={"window": 0.02}, **options)
    assert list(map(figures, found.methods.values())) == [figures(short), figures(own)]
    assert figures(short) != figures(own)
    found = gmia_dist.compare(store, methods=["mean", "gmm-ubm"], client=client)
    assert "gmm-ubm does not apply: needs cepstral frames" in repr(found)


def test_gmia_is_calibrated_as_in_a_run(voices, tmp_path, client):
    rows = [
        (path, path.parent.name, "enroll" if path.stem < "3" else "probe")
        for path in sorted(voices.glob("*/*.wav"))
    ]
    source, store = write_manifest(tmp_path / "list.csv", rows), tmp_path / "s.zarr"
    own = gmia_dist.run(source, store, settings={"lam": "inf"}, client=client).metrics
    found = gmia_dist.compare(store, methods="mean", settings={"lam": 1}, client=client)
    ours = found.methods["mean"].metrics
    assert (ours.cllr, ours.threshold) == pytest.approx((own.cllr, own.threshold), rel=1e-4)


def test_speech_and_faces_get_their_own_baselines_once_scanned(voices, tmp_path, client):
    write_faces(tmp_path / "faces", 6, 6)
    for source, methods in [(voices, ["lda", "gmm-ubm"]), (tmp_path / "faces", ["pca", "lda-tt"])]:
        gmia_dist.scan(source, store := tmp_path / f"{source.name}.zarr")
        before = files_of(store)
        found = gmia_dist.compare(store, methods=methods, protocol="alternate", client=client)
        assert files_of(store) == before
        assert list(found.methods) == methods
        assert found.methods[methods[1]].eer < 0.35


def test_baselines_learn_nothing_from_the_files_of_a_trial_list(tmp_path, client):
    write_folder(tmp_path / "c", "abc", recordings=2)
    lines = [f"{int(a == b)} {a}/0.npy {b}/1.npy\n" for a in "abc" for b in "abc"]
    (trials := tmp_path / "trials.txt").write_text("".join(lines))
    gmia_dist.run(tmp_path / "c", store := tmp_path / "s.zarr", trials=trials, client=client)
    before = files_of(store)
    found = gmia_dist.compare(store, methods=["lda", "gmia"], client=client)
    assert found.methods["gmia"].metrics.targets == 3
    assert "role `background`" in found.not_applicable["lda"]
    assert files_of(store) == before


def test_later_probes_and_a_borrowed_model_are_those_of_the_store(store, tmp_path, client):
    ours = tmp_path / "s.zarr"
    gmia_dist.run(write_folder(tmp_path / "c", "uvw"), ours, background=store, client=client)
    probes = write_folder(tmp_path / "p", "uvw", recordings=7, noise=6)
    gmia_dist.score(ours, probes=probes, client=client)
    own, before = gmia_dist.evaluate(ours, client=client), files_of(ours)
    found = gmia_dist.compare(ours, sweep={"lam": ["relative:1", 0]}, client=client)
    assert [each.metrics.targets for each in found.methods.values()] == [21, 21]
    assert figures(found.methods["lam=relative:1"]) == figures(own)
    assert files_of(ours) == before


def test_a_label_too_large_for_a_task_is_sampled_and_the_table_says_so(tmp_path, client):
    rows = []
    for label, count in {"a": 66_000, "b": 50, "c": 50}.items():
        save(tmp_path / f"{label}0.npy", rows_of(label, 0, rows=count, width=256))
        save(tmp_path / f"{label}1.npy", rows_of(label, 1, width=256))
        rows += [(f"{label}0.npy", label, "enroll"), (f"{label}1.npy", label, "probe")]
    gmia_dist.scan(write_manifest(tmp_path / "list.csv", rows), tmp_path / "s.zarr")
    found = gmia_dist.compare(tmp_path / "s.zarr", methods=["lda"], client=client)
    assert found.methods["lda"].identification_rate == 1
    assert "* lda: learned from a sample" in repr(found)
    assert "* lda: enrolled a sample of 16 MiB" in repr(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["svm"]}, "no method 'svm' for vectors. Use gmia, "),
        ({"sweep": {"lam": [1, -1]}}, "lambda cannot be -1"),
        ({"sweep": {"lamb": [1]}}, "Did you mean 'lam'"),
        ({"sweep": {"lam": 1}}, "needs a list of values"),
        ({"sweep": {"lam": [1], "folds": [2]}}, "one setting"),
        ({"sweep": {"lam": [1]}, "methods": ["pca"]}, "either methods or a sweep"),
        ({"sweep": {"lam": np.ones(1)}, "plot": "sweep.txt"}, r"\.png"),
        ({"plot": "sweep.png"}, "only a sweep"),
    ],
)
def test_bad_requests_are_named(store, client, options, message):
    with pytest.raises(InputError, match=message):
        gmia_dist.compare(store, client=client, **options)


def test_a_store_without_trials_is_refused(tmp_path, client):
    gmia_dist.scan(write_folder(tmp_path / "c", recordings=1), tmp_path / "s.zarr")
    with pytest.raises(InputError, match="needs two labels, one of them with two recordings"):
        gmia_dist.compare(tmp_path / "s.zarr", client=client)


@pytest.mark.parametrize(
    ("protocol", "method", "peer_eer", "peer_error"),
    [("yale-b-frontal", "lda-tt", 0.006, 0.023), ("audiobooks", "gmm-ubm", 0.045, 0.139)],
)
def test_baselines_are_about_as_strong_as_other_tools(
    real_data, tmp_path, client, protocol, method, peer_eer, peer_error
):
    gmia_dist.scan(real_data / f"{protocol}.csv", tmp_path / "s.zarr")
    found = gmia_dist.compare(tmp_path / "s.zarr", methods=[method], client=client).methods[method]
    assert found.eer < peer_eer + 0.01
    assert 1 - found.identification_rate < peer_error + 0.02
