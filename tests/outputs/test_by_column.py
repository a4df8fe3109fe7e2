"""`evaluate --by`, against scikit-learn on the trials of each group."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.optimize import brentq
from scipy.stats import binomtest, norm
from sklearn.metrics import roc_curve

import gmia_dist
from gmia_dist.cli import main
from gmia_dist.errors import InputError
from gmia_dist.evaluation.groups import Sheet, group_rates, outcomes, wilson
from gmia_dist.stages import passes
from gmia_dist.synthetic.voices import write_voices
from tests.corpora import rows_of, save


@pytest.fixture
def listed(tmp_path):
    """Twelve people's recordings, which are noisier on the device `old`."""
    rows = []
    for person, number in np.ndindex(12, 8):
        device = ["new", "old", "old", ""][number // 2 % 4 if number < 4 else number % 4]
        path = f"{person}-{number}.npy"
        save(tmp_path / path, rows_of(f"p{person}", number, noise=4 if device == "old" else 2))
        rows.append(
            (path, f"p{person}", "probe" if number > 3 else "enroll", "fm"[person % 2], device)
        )
    return pd.DataFrame(rows, columns=["path", "label", "role", "gender", "Device Type"])


def written(table, path):
    table.to_csv(path, index=False)
    return path


def exported(store):
    gmia_dist.export(store, "scores", path := store.with_suffix(".csv"))
    return pd.read_csv(path).dropna().astype({"score": "f4"})


def check(summary, column, trials, values):
    groups = dict(list(trials.groupby(values)))
    assert list(summary.by[column]) == list(groups)
    for value, own in groups.items():
        rates, target = summary.by[column][value], own["target"] == 1
        accepted = own["score"] > summary.metrics.threshold
        assert (rates.targets, rates.impostors) == (target.sum(), (~target).sum())
        assert rates.false_accept_rate == pytest.approx(accepted[~target].mean())
        if not target.any():
            assert rates.miss_rate is rates.eer is None
            continue
        assert rates.miss_rate == pytest.approx(1 - accepted[target].mean())
        false, true, _ = roc_curve(target, own["score"])
        eer = brentq(lambda x, false=false, true=true: 1 - x - np.interp(x, false, true), 0, 1)
        assert rates.eer == pytest.approx(eer, abs=1e-6)
        assert rates.eer_interval[0] <= rates.eer < rates.eer_interval[1]
        if summary.protocol not in ("trials", "file"):
            mated = own[own["probe"].isin(own["probe"][target])]
            first = mated.loc[mated.groupby("probe")["score"].idxmax(), "target"]
            assert rates.identification_rate == pytest.approx(first.mean())


@pytest.mark.parametrize("test", ["probes", "folds", "leave-one-out", "trials", "search"])
def test_a_trial_counts_under_its_probes_value(listed, tmp_path, test):
    store, options, table = tmp_path / "s.zarr", {}, listed
    if test == "probes":  # with a stranger, and a probe that has no label
        table = listed.drop(range(4))
        table.loc[12, "label"] = ""
    elif test == "search":
        table = listed.loc[listed["role"] == "enroll", ["path", "label"]]
    else:
        table, options = listed.drop(columns="role"), {"protocol": test}
    if test == "trials":
        pairs = listed[listed.index % 8 == 0].merge(listed[listed["role"] == "probe"], "cross")
        pairs["target"] = (pairs["label_x"] == pairs["label_y"]).astype(int)
        pairs = pairs.sample(frac=0.8, random_state=0)[["target", "path_x", "path_y"]]
        pairs.to_csv(tmp_path / "trials.txt", sep=" ", header=False, index=False)
        options = {"trials": tmp_path / "trials.txt"}
    gmia_dist.run(written(table, tmp_path / "m.csv"), store, **options)
    if test == "search":
        gmia_dist.score(store, probes=written(listed, tmp_path / "probes.csv"))
    summary, trials = gmia_dist.evaluate(store, by=["device_type", "speaker"]), exported(store)
    for name, column in ("device_type", "Device Type"), ("speaker", "label"):
        check(summary, name, trials, trials["probe"].map(listed.set_index("path")[column]))
    assert summary.by["device_type"]["old"].eer > summary.by["device_type"]["new"].eer


def test_a_probe_of_several_recordings_has_their_shared_value(listed, tmp_path):
    table = listed.assign(half=["first", "second"] * 48).drop(columns="role")
    gmia_dist.run(written(table, tmp_path / "m.csv"), tmp_path / "s.zarr", protocol="alternate")
    by = gmia_dist.evaluate(tmp_path / "s.zarr", by=["gender", "half", "device type"]).by
    counts = [{value: each.targets for value, each in groups.items()} for groups in by.values()]
    assert counts == [{"f": 6, "m": 6}, {"second": 12}, {"(mixed)": 12}]


def test_workers_and_an_edited_column_give_the_same_rates(listed, tmp_path, client, monkeypatch):
    gmia_dist.run(written(listed, tmp_path / "m.csv"), store := tmp_path / "s.zarr")
    before = gmia_dist.evaluate(store, by="gender").by["gender"]
    gmia_dist.run(written(listed.replace({"f": "m", "m": "f"}), tmp_path / "m.csv"), store)
    monkeypatch.setattr(passes, "LOCAL_PAIRS", 0)
    monkeypatch.setattr("gmia_dist.store.scores.TRIALS_AT_ONCE", 50)
    for options in {}, {"client": client}:
        after = gmia_dist.evaluate(store, by="gender", **options).by["gender"]
        assert (after["f"], after["m"]) == (before["m"], before["f"])


def test_a_score_file_is_grouped_line_by_line(tmp_path):
    rng = np.random.default_rng(0)
    trials = pd.DataFrame(
        {"target": rng.integers(2, size=900), "accent": rng.choice([*"abc"], 900)}
    )
    trials["score"] = (rng.normal(size=900) + 2 * trials["target"]).round(1)  # with many ties
    trials.loc[trials["accent"] == "c", "target"] = 0
    path = written(trials, tmp_path / "scores.csv")
    check(gmia_dist.evaluate(path, by="accent"), "accent", trials, trials["accent"])
    with pytest.raises(InputError, match=r"no column 'sex'.*accent"):
        gmia_dist.evaluate(path, by="sex")


def test_the_command_takes_a_channel_of_words_and_lists_the_columns(tmp_path):
    write_voices(tmp_path / "c", 3, 4)
    paths = sorted((tmp_path / "c").glob("*/*"))
    table = {"path": paths, "label": [path.parent.name for path in paths]}
    source = written(
        pd.DataFrame(table).assign(channel=["mobile", "\x1b[2Jroom"] * 6), tmp_path / "m.csv"
    )
    store = str(tmp_path / "s.zarr")
    gmia_dist.scan(source, store, preset="speech-paper")
    refused = CliRunner().invoke(main, ["evaluate", store, "--by", "sex"])
    assert "no column 'sex'. Choose from channel, label, session" in refused.stderr
    assert gmia_dist.info(store).segments is None
    command = ["evaluate", store, "--by", "channel", "--by", "label"]
    by = json.loads(CliRunner().invoke(main, [*command, "--json"]).stdout)["by"]
    assert [each["targets"] for groups in by.values() for each in groups.values()] == [
        6,
        6,
        4,
        4,
        4,
    ]
    assert "\n\\x1b[2Jroom " in CliRunner().invoke(main, command).stdout
    with pytest.raises(InputError, match="needs error rates"):
        gmia_dist.evaluate(store, by="label", protocol="none")


@pytest.mark.parametrize(("errors", "trials"), [(0, 10), (3, 40), (7, 7)])
def test_wilsons_interval(errors, trials):
    expected = binomtest(errors, trials).proportion_ci(method="wilson")
    np.testing.assert_allclose(wilson(errors / trials, trials), expected, atol=1e-6)


def test_intervals_hold_the_truth_though_one_persons_errors_go_together():
    """400 groups of 20 people with 10 probes each. Half of a score's variance is its person's."""
    rng, people = np.random.default_rng(0), np.arange(80_000) // 10
    scores = (rng.normal(size=(8000, 6))[people] + rng.normal(size=(80_000, 6))) / 2**0.5
    scores[:, 0] += 2.5
    sheet = Sheet(np.arange(80_000), scores, np.zeros(80_000, int), np.arange(6))
    found = outcomes(sheet.apply, 1.5, 6)
    groups = group_rates(sheet.apply, found, list(range(400)), people // 20, people).values()
    truths = {"miss": norm.cdf(-1), "false_accept": norm.cdf(-1.5), "eer": norm.cdf(-1.25)}
    for name, truth in truths.items():
        low, high = np.array([getattr(each, f"{name}_interval") for each in groups]).T
        assert 0.92 < np.mean((low < truth) & (truth < high)) < 0.998, name
