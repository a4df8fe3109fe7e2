"""The examples of the README and the manual run, in a folder where the demo has run.

Blocks marked `sh`, `python` and `toml` are run. Those marked `console` or `py` need the
reader's own corpus, cluster or installation.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.corpora import command

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RUNNERS = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}


def examples(page):
    blocks = r"^```(sh|python|toml)\n(?!\[project\])(.*?)^```"  # a package's TOML is no settings
    return re.findall(blocks, page.read_text(), re.M | re.S)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    demo = command("demo", cwd=folder)
    assert demo.returncode == 0, demo.stderr
    assert "synthetic" in demo.stdout
    assert len(list(folder.glob("gmia-demo/*.zarr"))) == 2
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
def test_examples_run(folder, page):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for language, code in examples(page):
        if language == "toml":
            (folder / "example.toml").write_text(code)
            language, code = "sh", "gmia-dist scan gmia-demo/voices toml.zarr --config example.toml"
        options = {"cwd": folder, "env": {**os.environ, "PATH": path}, "capture_output": True}
        done = subprocess.run([*RUNNERS[language], code], text=True, check=False, **options)
        assert done.returncode == 0, code + done.stderr
        assert "unusable" not in done.stdout, code
        for answer in re.findall(r"# prints: (\w+)", code):
            assert f": {answer} (" in done.stdout


def test_the_readme_rounds_the_figures_of_the_recipes():
    def cells(text):
        return np.array(re.findall(r"\| ([\d.]+) / ([\d.]+)", text), float)

    recipes = "".join(page.read_text() for page in ROOT.glob("pipelines/*/README.md"))
    headlines = cells((ROOT / "README.md").read_text())
    assert len(headlines) > 20
    assert np.abs(headlines[:, None] - cells(recipes)).max(axis=2).min(axis=1).max() < 0.051


def test_links_lead_somewhere():
    pages = [*PAGES, *ROOT.glob("pipelines/**/README.md"), *ROOT.glob("deploy/**/README.md")]
    links = [
        (page.parent / target if target else page, anchor)
        for page in pages
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text())
    ]
    assert links
    assert [link for link, _ in links if not link.exists()] == []
    assert [
        (link, anchor) for link, anchor in links if anchor and anchor not in anchors(link)
    ] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.M)
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}
