"""The headline recipes give the figures of their READMEs, within the stated noise."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import gmia_dist

RECIPES = Path(__file__).parents[1] / "pipelines"


def figures(text):
    """The first table of methods in Markdown, as {(method, protocol): [EER, rank-1 error]}."""
    heading, _, *lines = text[text.index("| method |") :].partition("\n\n")[0].splitlines()
    protocols = heading[2:-2].split(" | ")[1:]
    return {
        (method, protocol): np.array(cell.strip("*").split(" / "), float)
        for method, *cells in (line[2:-2].split(" | ") for line in lines)
        for protocol, cell in zip(protocols, cells, strict=True)
        if cell != "-"
    }


def noise_of(rates, count):
    """As pipelines/README.md defines it."""
    return np.maximum(np.sqrt(rates * (1 - rates) / count), 2 / count)


@pytest.fixture(scope="module")
def check(tmp_path_factory, client):
    out = tmp_path_factory.mktemp("recipes")  # shared, so that probes are degraded once

    def check(recipe, *arguments):
        main = import_module(f"pipelines.{recipe}.run").main
        words = [*arguments, "--no-peers", "--out", out]
        words += ["--scheduler", client.scheduler.address]
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        assert "skipped" not in result.stderr
        stated = figures((RECIPES / recipe / "README.md").read_text(encoding="utf-8"))
        measured = figures(result.stdout)
        assert measured
        for (method, protocol), rates in measured.items():
            expected, [count] = stated[method, protocol], stated["true matches", protocol]
            noise = 0 if method == "true matches" else noise_of(expected / 100, count)
            assert (np.abs(rates - expected) <= 100 * noise).all(), (method, protocol, rates)

    return check


@pytest.fixture
def network(real_data):
    pytest.importorskip("onnxruntime")
    if not (path := real_data.with_name("models") / "campplus.onnx").exists():
        pytest.skip(f"there is no {path}")
    return path


def test_speech_on_librispeech(check, real_data):
    check("librispeech", real_data / "audiobooks", "--preset=speech")


def test_speech_neural_on_librispeech(check, real_data, network):
    check("librispeech", real_data / "audiobooks", "--preset=speech-neural", "--network", network)


def test_speech_on_speechocean(check, real_data):
    check("speechocean", real_data / "phone", "--as-is", "--preset=speech")


def test_faces(check, real_data):
    check("faces", *(f"--{name}={real_data / name}" for name in ("yale-b", "orl", "yale")))


def test_photos(check, real_data, face_networks):
    pytest.importorskip("onnxruntime")
    check("photos", real_data / "lfw", *(f"--set={k}={v}" for k, v in face_networks.items()))


def test_the_papers_face_pipeline_reaches_the_papers_figure(real_data, tmp_path, client):
    options = {"config": RECIPES / "yale" / "settings.toml", "label_pattern": r"subject\d+"}
    found = gmia_dist.run(
        real_data / "yale-centered", tmp_path / "s.zarr", client=client, **options
    )
    assert found.skipped == []
    assert 1 - found.identification_rate <= 0.073


def test_the_papers_speech_pipeline_beats_the_mean(real_data, tmp_path, client):
    options = {"preset": "speech-paper", "client": client}
    gmia = gmia_dist.run(real_data / "phone.csv", tmp_path / "s.zarr", **options)
    mean = gmia_dist.evaluate(tmp_path / "s.zarr", settings={"lam": "inf"}, client=client)
    assert gmia.eer <= min(0.12, mean.eer)
    assert gmia.identification_rate >= max(0.52, mean.identification_rate)
