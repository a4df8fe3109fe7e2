from importlib import import_module

import pytest
from click.testing import CliRunner

from gmia_dist.synthetic.voices import write_voices


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def cook(client, out):
    """Run a recipe's command on the shared cluster, and return what it printed."""

    def cook(name, *arguments, status=0):
        main = import_module(f"pipelines.{name}.run").main
        words = [*map(str, arguments), "--out", str(out), "--scheduler", client.scheduler.address]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stderr if status else result.stdout

    return cook


@pytest.fixture
def table(cook):
    """Run a recipe, and return the rows of its table without the headings."""

    def table(*arguments):
        lines = [line for line in cook(*arguments).splitlines() if line.startswith("|")]
        return [line[2:-2].split(" | ") for line in lines[2:]]

    return table


@pytest.fixture(scope="session")
def voices(tmp_path_factory):
    folder = tmp_path_factory.mktemp("voices")
    write_voices(folder, speakers=6, recordings=4, seconds=2)
    return folder
