import json
import os
import re
import shutil
import subprocess
from base64 import b64decode
from html.parser import HTMLParser
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageColor
from scipy.stats import norm

import gmia_dist
from gmia_dist.cli import main
from gmia_dist.errors import InputError, StoreError
from gmia_dist.evaluation.metrics import Costs, Trials, measure
from gmia_dist.outputs import plots
from gmia_dist.synthetic.faces import write_faces
from tests.corpora import files_of, rows_of, save, write_folder, write_manifest, write_protocol

MARKUP = ['<b id="x">bold</b>', '"><i id="x">', "{{ 7 * 7 }} &amp; $x^$", "line\nbreak"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


@pytest.fixture(scope="module")
def store(tmp_path_factory, client):
    folder = tmp_path_factory.mktemp("report")
    source = write_protocol(folder, [*MARKUP, *"abcdefgh"], noise=3)
    (folder / "<u>.npy").write_text("not an array")
    with source.open("a") as file:
        file.write("<u>.npy,a,probe\n")
    gmia_dist.run(source, folder / "<s>.zarr", client=client)
    return folder / "<s>.zarr"


def check_contents(page, summary):
    assert f"{summary.eer:.2%}" in page.texts
    assert f"{summary.identification_rate:.2%}" in page.texts
    assert {*MARKUP[:3], "line\\nbreak", "<u>.npy", "<s>", "target_prior"} <= set(page.texts)
    assert not any(page.all(tag) for tag in ("b", "i", "u", "s", "script", "link", "a"))
    assert [image["src"][:18] for image in page.all("img")] == ["data:image/svg+xml"] * 5
    assert len(page.all("polyline")) == 12


def test_the_page_holds_the_results_and_users_text_stays_text(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = files_of(store)
    path = json.loads(CliRunner().invoke(main, ["report", str(store), "--json"]).stdout)["path"]
    assert path == str(tmp_path / "<s>-report.html")
    check_contents(Page(Path(path).read_text(encoding="utf-8")), gmia_dist.info(store))
    assert files_of(store) == before
    again = gmia_dist.report(store, "again.html")
    assert Path(again).read_bytes() == Path(path).read_bytes()
    assert Page(again._repr_html_()).all("iframe")[0]["srcdoc"] == Path(path).read_text("utf-8")


def test_a_browser_draws_the_page(store, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    path = Path(gmia_dist.report(store, tmp_path / "page.html"))
    command = [
        chromium,
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        f"--user-data-dir={tmp_path / 'profile'}",
        *("--window-size=1280,1200", f"--screenshot={tmp_path / 'shot.png'}", "--dump-dom"),
        path.as_uri(),
    ]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120)
    check_contents(Page(done.stdout), gmia_dist.info(store))
    plotted = np.asarray(Image.open(tmp_path / "shot.png").convert("RGB"), int)[540:800]
    blue = np.abs(plotted - ImageColor.getrgb(plots.BLUE)).max(axis=2) < 30
    assert all(third.sum() > 100 for third in np.array_split(blue, 3, axis=1)[:2])  # two curves
    assert (plotted[:, 860:, 0] - plotted[:, 860:, 2] > 100).sum() > 500  # the impostors' orange


def test_the_page_names_the_worst_files_labels_and_groups(tmp_path):
    long = "a label that is far too long for a narrow column " * 3 + "ends here"
    labels, rows = [long, *(f"p{n}" for n in range(19))], []
    for place, label in enumerate(labels):
        for number in range(7):
            wrong = label == long and number > 4  # two probes that are really somebody else's
            save(tmp_path / f"{place}-{number}.npy", rows_of("p3" if wrong else label, number + 9))
            role = "enroll" if number < 4 else "probe"
            rows.append((f"{place}-{number}.npy", label, role, MARKUP[place % 2], place))
    source = write_manifest(tmp_path / "m.csv", rows, ("path", "label", "role", "<em>", "age"))
    gmia_dist.run(source, store := tmp_path / "s.zarr")

    def sections(**options):
        html = Path(gmia_dist.report(store, tmp_path / "r.html", **options)).read_text("utf-8")
        assert not any(Page(html).all(tag) for tag in ("b", "i", "em"))
        found = re.findall(r'<section id="(\w+)">(.*?)</section>', html, re.S)
        return {name: [t.strip() for t in Page(part).texts if t.strip()] for name, part in found}

    found = sections()
    assert list(found)[:5] == ["operating", "calibrated", "groups", "labels", "files"]
    assert f"{gmia_dist.info(store).metrics.threshold:.3f}" in found["operating"]
    assert {"<em>", *MARKUP[:2]} <= set(found["groups"])
    assert "age" not in found["groups"]
    assert "Age" in sections(by="Age")["groups"]
    assert found["labels"][found["labels"].index("missed") + 1 :][:2] == [long, "2 of 3"]
    files = [text for text in found["files"] if text.endswith(".npy")]
    assert set(files[:2]) == {"0-5.npy", "0-6.npy"}
    assert found["files"][found["files"].index(files[0]) :][2:5:2] == [long, "p3"]


@pytest.mark.parametrize(("shift", "middle"), [(0, 50), (2, 12)])
def test_the_calibration_plot_shows_whether_ratios_are_true(shift, middle):
    """Scores of N(2, 4) and N(-2, 4) are their own log-likelihood ratios."""
    scores = 2 * norm.ppf((np.arange(20000) + 0.5) / 20000) + shift
    trials = Trials(np.r_[scores + 2, scores - 2], np.arange(40000) < 20000, None, None)
    figure = plots.calibration(measure(lambda function: function(trials), Costs(), True)[1])
    stated, found = max((line.get_xydata() for line in figure.axes[0].lines), key=len).T
    assert np.interp(50, stated, found) == pytest.approx(middle, abs=3)
    assert (np.abs(stated - found).max() < 1) == (shift == 0)


def test_the_det_curve_of_two_gaussians_is_a_straight_line():
    scores = norm.ppf((np.arange(2000) + 0.5) / 2000)
    trials = Trials(np.r_[scores + 3, scores], np.arange(4000) < 2000, None, None)
    figure = plots.det(*measure(lambda function: function(trials), Costs(), False))
    x, y = max((line.get_xydata() for line in figure.axes[0].lines), key=len).T
    inner = (x > -2.5) & (y > -2.5)
    assert inner.sum() > 20
    np.testing.assert_allclose(x[inner] + y[inner], -3, atol=0.05)


def test_mutual_faces_are_those_that_export_writes(tmp_path, client):
    write_faces(tmp_path / "c", 3, 3)
    gmia_dist.run(tmp_path / "c", store := tmp_path / "s.zarr", preset="faces-paper", client=client)
    gmia_dist.export(store, "signatures", tmp_path / "faces")
    page = Page(Path(gmia_dist.report(store, tmp_path / "r.html")).read_text(encoding="utf-8"))
    shown = [each["src"].partition(",")[2] for each in page.all("img") if "png" in each["src"][:20]]
    exported = [Image.open(path).tobytes() for path in sorted((tmp_path / "faces").iterdir())]
    assert [Image.open(BytesIO(b64decode(each))).tobytes() for each in shown] == exported


def test_a_large_gallery_is_shown_by_a_sample(tmp_path, client):
    write_folder(tmp_path / "c", [f"{n:03}" for n in range(150)], recordings=1)
    gmia_dist.run(tmp_path / "c", tmp_path / "s.zarr", client=client)
    html = Path(gmia_dist.report(tmp_path / "s.zarr", tmp_path / "r.html")).read_text("utf-8")
    assert {"000", "149"} <= set(Page(html).texts)
    assert "12 of 150" in html
    assert "There is none yet" in html


def test_unfinished_and_outdated_stores_say_so(tmp_path, client):
    source, store, page = write_folder(tmp_path / "c"), tmp_path / "s.zarr", tmp_path / "r.html"
    gmia_dist.scan(source, store)
    assert "There is none yet" in Path(gmia_dist.report(store, page)).read_text("utf-8")
    gmia_dist.evaluate(store, client=client)
    gmia_dist.scan(source, store, settings={"lam": 0})
    assert "Out of date: gallery" in Path(gmia_dist.report(store, page)).read_text("utf-8")


def test_bad_places_are_refused(store, tmp_path):
    with pytest.raises(StoreError, match="no store here"):
        gmia_dist.report(tmp_path / "absent.zarr")
    for output in (store / "zarr.json", store.parent / "list.csv"):
        with pytest.raises(InputError, match="part of the store"):
            gmia_dist.report(store, output)
    with pytest.raises(InputError, match="is a folder"):
        gmia_dist.report(store, tmp_path)
