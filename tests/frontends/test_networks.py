import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from onnx import helper

from gmia_dist.errors import InputError, MissingExtraError
from gmia_dist.frontends.extraction import Network
from gmia_dist.frontends.networks import fetch, open_session
from gmia_dist.frontends.quantise import quantise
from tests.networks import onnx_file

CONTENT, REVISION = b"the weights", "a" * 40
SCRIPT = """
import sys
from gmia_dist.errors import GmiaError
from gmia_dist.frontends.extraction import Network
from gmia_dist.frontends.networks import fetch
revision, right = sys.argv[1:]
for name, sha256 in ("a", right), ("a", right), ("altered", "0" * 64), ("refused", right):
    try:
        print(fetch(Network("", "some/one", name, revision, sha256), "network").decode(), end="|")
    except GmiaError as error:
        print(error, end="|")
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append((self.command, self.path))
        self.send_response(403 if self.path.endswith("refused") else 200)
        self.send_header("X-Repo-Commit", REVISION)
        self.send_header("ETag", f'"{self.path.rpartition("/")[2]}"')
        self.send_header("Content-Length", len(CONTENT))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONTENT)


def test_a_default_network_is_downloaded_once_and_checked(tmp_path):
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.asked, address = [], f"http://127.0.0.1:{hub.server_port}"
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        own = {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path), "NO_PROXY": "127.0.0.1"}
        others = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        command = [sys.executable, "-c", SCRIPT, REVISION, hashlib.sha256(CONTENT).hexdigest()]
        printed = subprocess.check_output(command, env=others | own, text=True)
        hub.shutdown()
    first, second, altered, refused, _ = printed.split("|")
    assert first == second == CONTENT.decode()
    pinned = f"/some/one/resolve/{REVISION}/"
    assert [verb for verb, path in hub.asked if path == pinned + "a"] == ["HEAD", "GET"]
    assert "is not the published altered" in altered
    assert "403" in refused
    assert f"Get it from {address}{pinned}refused" in refused


def test_a_file_that_is_no_network_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.onnx: cannot read the network: No such file"):
        fetch(Network(str(tmp_path / "gone.onnx")), "network")
    with pytest.raises(InputError, match=r"model\.pt: not an ONNX network"):
        open_session(b"PK\x03\x04 a checkpoint", "model.pt")


def test_a_missing_runtime_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(MissingExtraError, match=r"\.\[neural\]"):
        open_session(b"", "any")


@pytest.mark.parametrize("groups", [1, 4])
def test_integers_give_nearly_the_same_on_other_inputs_than_the_example(groups):
    rng, nodes, weights = np.random.default_rng(0), [], {}
    for n in range(5):
        weights[f"w{n}"] = rng.normal(0, 0.2, (16, 16 // groups, 3))
        nodes.append(helper.make_node("Conv", [f"x{n}", f"w{n}"], [f"c{n}"], group=groups))
        nodes.append(helper.make_node("Relu", [f"c{n}"], [f"x{n + 1}"]))
    content = onnx_file(nodes, weights, {"x0": ["N", 16, "T"]}, ["c4"])
    example, other = ({"x0": x} for x in rng.standard_normal((2, 1, 16, 300), np.float32))
    exact, rounded = (
        open_session(each, "net").run(None, other)[0]
        for each in (content, quantise(content, example, "net"))
    )
    assert 1e-3 < np.linalg.norm(rounded - exact) / np.linalg.norm(exact) < 0.06
