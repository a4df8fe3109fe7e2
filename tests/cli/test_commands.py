import json
import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner

from gmia_dist.cli import main
from tests.corpora import files_of, write_protocol


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_protocol(tmp_path, ["a", "b", "c", "d", "e", "=\x1b[31m"], noise=0.3)
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)


def test_every_command_prints_text_or_one_json_object(cli, client, tmp_path):
    join = f"--scheduler {client.scheduler.address}"
    (tmp_path / "s.toml").write_text('preset = "vectors"\n[enroll]\nlam = 3\n')
    lines = [
        "scan list.csv s.zarr --config s.toml",
        *(f"{stage} s.zarr {join}" for stage in ("extract", "enroll", "score", "evaluate")),
        "identify s.zarr 5/5.npy",
        "verify s.zarr a 0/5.npy 1/5.npy",
        "export s.zarr scores scores.csv",
        "evaluate scores.csv --set target_prior=0.05",
        "info s.zarr",
        "check s.zarr",
        f"run list.csv s.zarr {join} --set folds=2",
    ]
    answers = {}
    for line in lines:
        text, answer = cli(line), cli(f"{line} --json")
        assert (text.exit_code, answer.exit_code) == (0, 0), text.stderr
        assert text.stdout.strip()
        assert "\x1b" not in text.output
        answers[line.split()[0]] = json.loads(answer.stdout)
    assert answers["identify"]["results"][0]["candidates"][0]["label"] == "=\x1b[31m"
    assert [result["decision"] for result in answers["verify"]["results"]] == ["accept", "reject"]
    assert answers["evaluate"]["costs"]["target_prior"] == 0.05
    assert (answers["run"]["eer"], answers["run"]["identification_rate"]) == (0, 1)
    assert answers["run"]["settings"]["enroll"]["lam"] == 3
    next(tmp_path.glob("s.zarr/parts/*/c.*")).unlink()
    assert cli("check s.zarr").exit_code == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run nowhere s.zarr", "nowhere"),
        ("run empty s.zarr", "empty"),
        ("run list.csv s.zarr --set lamda=1", "unknown setting 'lamda'"),
        ("run list.csv s.zarr --config none.toml", "none.toml"),
        ("run list.csv s.zarr --scheduler tcp://127.0.0.1:{port}", "cannot reach"),
        ("run list.csv s.zarr --memory-limit lots", "memory limit 'lots'"),
        ("run list.csv 0", "not a gmia-dist store"),
        ("run list.csv list.csv", "not a gmia-dist store"),
        ("run list.csv theirs.zarr", "not a gmia-dist store"),
        ("run list.csv list.csv/s.zarr", "cannot write"),
        ("run list.csv newer.zarr", "format version 99"),
        ("info newer.zarr", "format version 99"),
        ("enroll s.zarr", "no store here"),
        ("evaluate s.zarr", "no such store or score file"),
        ("evaluate list.csv", "score"),
    ],
)
def test_a_mistake_is_a_clear_error_and_nothing_is_written(cli, tmp_path, line, message):
    (tmp_path / "empty").mkdir()
    for name, attributes in (("theirs", {}), ("newer", {"gmia_dist": {"format": 99}})):
        (tmp_path / f"{name}.zarr").mkdir()
        root = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        (tmp_path / f"{name}.zarr/zarr.json").write_text(json.dumps(root))
    before = files_of(tmp_path)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = cli(line.format(port=closed.getsockname()[1]))
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
    assert files_of(tmp_path) == before


def test_no_line_of_the_help_is_cut_short():
    assert "..." not in CliRunner().invoke(main, ["-h"]).stdout.partition("Commands:")[2]


@pytest.mark.parametrize("line", ["run list.csv", "run a b --set lam", "run a b --preset x"])
def test_wrong_usage_exits_with_2(cli, line):
    assert cli(line).exit_code == 2


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("gmia_dist.cli", {"numpy", "dask", "zarr"}),
        ("gmia_dist.gallery.asking", {"dask", "distributed", "pandas", "xarray", "scipy"}),
    ],
)
def test_quick_commands_import_nothing_heavy(module, heavy):
    code = f"import sys, {module}; print(*sys.modules)"
    assert not heavy & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
