"""Error rates on public corpora, which must stay at or under those that the docs promise."""

import pytest

import gmia_dist
from tests.corpora import scores_of

YALE = {"protocol": "leave-one-out", "label_pattern": r"subject\d+"}
CROPPED = {**YALE, "settings": {"crop": [45, 80, 150, 200]}}


@pytest.mark.parametrize(
    ("source", "options", "eer", "error"),
    [
        ("phone.csv", {}, 0.02, 0.07),
        ("audiobooks.csv", {}, 0.045, 0.116),
        ("yale-b-frontal.csv", {}, 0.003, 0.005),
        ("yale-b-harsh.csv", {}, 0.006, 0.01),
        ("orl.csv", {}, 0.03, 0.03),
        ("yale", YALE, 0.02, 0.02),
        ("yale-centered", {**CROPPED, "preset": "faces-paper"}, 0.12, 0.073),
    ],
)
def test_error_rates(real_data, tmp_path, client, source, options, eer, error):
    store = tmp_path / "s.zarr"
    summary = gmia_dist.run(real_data / source, store, client=client, **options)
    assert summary.skipped == []
    assert summary.eer <= eer
    assert 1 - summary.identification_rate <= error
    if source in ("phone.csv", "audiobooks.csv"):
        threshold = gmia_dist.identify(store, []).threshold
        claimed = gmia_dist.verify(store, gmia_dist.open(store).label.values[0], []).threshold
        impostors = [score for score, target in scores_of(store).values() if target == "0"]
        assert 0.005 <= sum(score > claimed for score in impostors) / len(impostors) <= 0.02
        assert threshold > claimed


def test_the_papers_speech_pipeline_beats_the_mean(real_data, tmp_path, client):
    options = {"preset": "speech-paper", "client": client}
    gmia = gmia_dist.run(real_data / "phone.csv", tmp_path / "s.zarr", **options)
    mean = gmia_dist.evaluate(tmp_path / "s.zarr", settings={"lam": "inf"}, client=client)
    assert gmia.eer <= min(0.12, mean.eer)
    assert gmia.identification_rate >= max(0.52, mean.identification_rate)
