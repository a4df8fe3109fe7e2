import shlex

import pytest
from click.testing import CliRunner
from scipy.stats import binom

import gmia_dist
from gmia_dist.cli import main
from tests.corpora import write_protocol


def suggested(summary):
    lines = str(summary).partition("\nnext ")[2].splitlines()
    return [shlex.split(line.partition(": gmia-dist ")[2]) for line in lines]


def test_the_result_comes_first_and_the_next_steps_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = write_protocol(tmp_path, "abcdefghijkl", noise=3)
    header, *lines = source.read_text().splitlines()
    source.write_text("\n".join([header + ",mother's tongue", *(line + ",cy" for line in lines)]))
    [command] = suggested(gmia_dist.scan(source, "my store.zarr"))
    first = CliRunner().invoke(main, command).stdout.splitlines()[0]
    summary = gmia_dist.info("my store.zarr")
    assert f"{summary.metrics.miss_rate:.2%} of true matches are missed" in first
    commands = suggested(summary)
    assert [command[0] for command in commands] == ["report", "evaluate", "identify"]
    for command in commands:
        words = [word.replace("FILE", "0/0.npy") for word in command]
        assert CliRunner().invoke(main, words).exit_code == 0


def test_a_test_without_errors_does_not_claim_a_rate_of_zero(tmp_path):
    (scores := tmp_path / "s.csv").write_text(
        "label,score,target\n" + "".join(f"{n},1,1\n{n},0,0\n{n},0,0\n" for n in range(20))
    )
    assert "0.00% (a test of this size could hide up to 13.91%)" in str(gmia_dist.evaluate(scores))
    assert binom.pmf(0, 20, 0.1391) == pytest.approx(0.05, abs=1e-4)


def test_an_unknown_option_is_refused_for_a_score_file_too(tmp_path):
    (scores := tmp_path / "s.csv").write_text("score,target\n1,1\n0,0\n")
    with pytest.raises(TypeError, match="setings"):
        gmia_dist.evaluate(scores, setings={"target_prior": 0.5})


@pytest.mark.parametrize(("preset", "other"), [("speech", "speech-neural"), ("faces", "photos")])
def test_the_stronger_preset_is_named(preset, other):
    for name, advised in (preset, True), (other, False):
        summary = gmia_dist.Summary(store="s", preset=name, recordings=9, labels=3, signatures=3)
        assert (f"--preset {other} " in str(summary)) == advised
