"""The example of docs/presets.md, installed as a package of its own, runs on a real cluster."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gmia_dist.errors import InputError
from gmia_dist.settings import front_end_of

PAGE = (Path(__file__).parents[2] / "docs/presets.md").read_text()


def test_the_example_installs_and_runs_on_workers(tmp_path):
    code, project = (re.search(rf"```{kind}\n(.*?)```", PAGE, re.S)[1] for kind in ("py", "toml"))
    assert len((code + project).splitlines()) < 40
    (package := tmp_path / "package").mkdir()
    (package / "gmia_colours.py").write_text(code)
    (package / "pyproject.toml").write_text(project)
    install = ["pip", "install", "--quiet", "--no-deps", "--target", tmp_path / "site", package]
    subprocess.run([sys.executable, "-m", *install], check=True)

    rng = np.random.default_rng(0)
    for label, colour in enumerate(rng.uniform(40, 215, (8, 3))):
        (folder := tmp_path / f"pictures/{label}").mkdir(parents=True)
        for take in range(4):
            pixels = rng.normal(colour, 30, (20, 20, 3)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / f"{take}.png")
    (folder / "broken.png").write_text("no picture")

    paths = filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")])
    options = ["--preset", "colours", "--set", "levels=5", "--workers", "2", "--json"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "gmia_dist", "run", "pictures", "s.zarr", *options],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
    )
    summary = json.loads(printed)
    assert summary["settings"]["extract"] == {"levels": 5}
    assert [each["cause"][:12] for each in summary["skipped"]] == ["not an image"]
    assert (summary["identification_rate"], summary["calibrated"]) == (1, True)


@pytest.mark.parametrize(
    ("target", "message"), [("no_such_module:X", "cannot load"), ("json:loads", "not a subclass")]
)
def test_a_broken_entry_point_is_named(tmp_path, monkeypatch, target, message):
    (about := tmp_path / "broken-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (about / "entry_points.txt").write_text(f"[gmia_dist.presets]\nbroken = {target}\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=message):
        front_end_of("broken")
    with pytest.raises(InputError, match=r"unknown preset 'other'.*broken"):
        front_end_of("other")
