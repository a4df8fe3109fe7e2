import numpy as np
import pytest

from gmia_dist.errors import InputError
from gmia_dist.presets import PRESETS
from gmia_dist.settings import Settings, read_config

FACES = Settings.from_dict({"preset": "faces"})


@pytest.mark.parametrize("preset", PRESETS)
def test_settings_survive_the_store(preset):
    settings = Settings.from_dict({"preset": preset}).changed({"lam": np.inf})
    assert settings.front_end.lam == "inf"
    assert Settings.from_dict(settings.to_dict()) == settings


@pytest.mark.parametrize(
    "changes",
    [
        {"crop": "1,2,30,40", "folds": "5", "listed": "true", "lam": "2"},
        {"extract.crop": "[1, 2, 30, 40]", "FOLDS": 5, "Listed": True, "lambda": 2},
        {"extract": {"crop": np.array([1, 2, 30, 40])}, "folds": 5, "listed": 1, "lam": 2.0},
    ],
)
def test_typed_and_spelled_values_mean_the_same(changes):
    expected = {"crop": (1, 2, 30, 40), "folds": 5, "listed": True, "lam": 2.0}
    assert FACES.changed(changes) == FACES.changed(expected) != FACES


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fold": 3}, "unknown setting 'fold'. Did you mean 'folds'"),
        ({"enroll.folds": 3}, "unknown setting"),
        ({"folds": 1}, r"validation\.folds: .*>= 2"),
        ({"folds": "many"}, r"validation\.folds"),
        ({"miss_cost": "inf"}, r"evaluate\.miss_cost: .*finite"),
        ({"lam": -1}, "lambda"),
        ({"lam": "big"}, "lambda"),
    ],
)
def test_a_wrong_setting_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        FACES.changed(changes)


def test_the_sections_are_those_that_stores_hold():
    stored = Settings.from_dict({"preset": "speech-paper", "extract": {"window": 0.1}}).to_dict()
    assert list(stored) == ["preset", "extract", "enroll", "background", "validation", "evaluate"]
    assert stored["extract"] == {"window": 0.1, "voiced_only": True}
    assert stored["enroll"] == {"lam": "positive"}


@pytest.mark.parametrize("depth", [300, 900, 5000])
@pytest.mark.parametrize("form", ["lam = {arrays}", "lam = {tables}", "{dots}lam = 1", "[{dots}b]"])
def test_deeply_nested_settings_are_refused(tmp_path, form, depth):
    arrays, tables = "[" * depth + "]" * depth, "{a=" * depth + "1" + "}" * depth
    (tmp_path / "s.toml").write_text(form.format(arrays=arrays, tables=tables, dots="a." * depth))
    with pytest.raises(InputError):
        FACES.changed(read_config(tmp_path / "s.toml"))


def test_a_settings_file_as_windows_saves_it(tmp_path):
    path = tmp_path / "s.toml"
    path.write_bytes(b"\xef\xbb\xbf[Enroll]\r\nlam = inf\r\n")
    assert FACES.changed(read_config(path)).front_end.lam == "inf"
    path.write_text("lam = \n")
    with pytest.raises(InputError, match=r"s\.toml: not valid TOML.*line 1"):
        read_config(path)
