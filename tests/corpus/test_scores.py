import numpy as np
import pandas as pd
import pytest

from gmia_dist.corpus import tables
from gmia_dist.corpus.scores import read_scores
from gmia_dist.errors import InputError

PLAIN = "probe,label,score,target\nb,007,1.5,1\nb,7,-2.25,0\n=A1,7,0.5,\n"


@pytest.fixture
def read(tree):
    return lambda text: read_scores(tree(scores=text) / "scores")


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.replace("=A1", "'=A1").replace("-", "\N{MINUS SIGN}"),
        "\ufeff" + PLAIN.upper().replace("\n", "\r\n\r\n"),
        PLAIN.replace(",0\n", ",\N{MINUS SIGN}1\n"),
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace(",1\n", ",TRUE\n").replace(",0\n", ",FALSE\n"),
        PLAIN.replace(",1\n", ",1.0\n").replace(",0\n", ",0.0\n"),
        PLAIN.replace(",1\n", ",target\n").replace(",0\n", ",nontarget\n").replace(",", " "),
        'Results\nn,target,score,label,probe\n1,1,1.5,007,b,\n,,\n2, 0, -2.25, "7", b\n3,,.5,7,=A1',
    ],
)
def test_score_files_as_tools_save_them(read, text):
    trials = read(text)
    assert trials.scores.tolist() == [1.5, -2.25, 0.5]
    assert trials.targets.tolist() == [1, 0, -1]
    assert (trials.probes.tolist(), trials.labels.tolist()) == ([1, 1, 0], [0, 1, 1])
    assert (trials.scores.dtype, trials.targets.dtype) == (np.float64, np.int8)


def test_ids_are_optional(read):
    trials = read("score,target,label\n1,1,\n")
    assert (trials.probes, trials.labels) == (None, None)


@pytest.mark.parametrize("late", ["", "x" * 100])
def test_many_chunks_agree_with_numpy(read, monkeypatch, late):
    monkeypatch.setattr(tables, "CHUNK_CELLS", 400)
    rng = np.random.default_rng(0)
    probes = [f"{a}/some/folder/é{b}.wav" for a, b in rng.integers(12, size=(1000, 2))]
    probes[-2:] = late + "a", late + "b"
    table = pd.DataFrame({"probe": probes, "score": rng.normal(size=1000)})
    table["target"] = rng.integers(2, size=1000)
    trials = read(table.to_csv(index=False))
    np.testing.assert_allclose(trials.scores, table["score"], rtol=1e-11)
    np.testing.assert_equal(trials.targets, table["target"].to_numpy())
    np.testing.assert_equal(trials.probes, np.unique(probes, return_inverse=True)[1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("score,target\n1,1\n\nhigh,0\n", "line 4: the score 'high' is not a finite number"),
        ("score,target\n1,1\nnan,0\n", "line 3: the score 'nan'"),
        ("score,target\n-inf,0\n", "line 2: the score '-inf'"),
        ("score,target\n1,1\n,0\n", "line 3: the score is empty"),
        ("score,target\n1,1\n1,2\n", "line 3: '2' does not say"),
        ("score,target\n1,1\n1,-1\n1,0\n", "some trials -1, and others as non-targets"),
        ("score,target\n0,1,1\n1,0,0\n2,1,1\n", "line 2: more than 2 cells"),
        ("score,target\n0,1,1,1\n1,0,0,1\n", "line 2: more than 2 cells"),
        ("score,target\n", "no scores"),
        ("score,probe\n1,a\n", "does not say which are targets"),
        ("claimed_id,real_id,score\na,a,1\nTotal,,1\n", "line 3: a subject is missing"),
        ("a b 0.5\n", "give the trial list with --trials"),
        ("a b target\n", "no header line that names 'score'"),
        ("a b 0.5 target\na c high nontarget\na d 0.1 nontarget\n", "line 2: the score 'high'"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


TRIALS = [("7", "7", "12", 1.5), ("7", "007", "30", -2.25), ("007", "007", "30", 0.5)]


def written(head, line):
    rows = (
        line.format(m=m, p=p, u=u, s=s, t=int(m == p), word="target" if m == p else "nontarget")
        for m, p, u, s in TRIALS
    )
    return head + "\n".join(rows)


@pytest.mark.parametrize(
    ("head", "line"),
    [
        pytest.param("", "{m} {u} {s:.5f} {word}", id="WeSpeaker"),
        pytest.param("", "{m} {u} {s:.5f} {word} 21.3 19.8 0.31 0.29", id="WeSpeaker, normalised"),
        pytest.param("", "{m} {u} {s} {word}", id="WeSpeaker, calibrated"),
        pytest.param("", "{m} {u} {t} {s:f}", id="SpeechBrain"),
        pytest.param("", "{t} {m} {u} {s}", id="VoxCeleb"),
        pytest.param("", "{m} {p} {u} {s}", id="bob, four columns"),
        pytest.param("", "{m} m{m} {p} {u} {s}", id="bob, five columns"),
        ("bio_ref_subject_id,probe_subject_id,probe_key,score\n", "{m},{p},{u},{s}"),
        ("bio_ref_reference_id,probe_reference_id,key,score\n", "{m},{p},{u},{s}"),
        ("probe_template_id,probe_subject_id,bio_ref_subject_id,score\r\n", "{u},{p},{m},{s}\r"),
        ("enroll,test,score,label\n", "{m},{u},{s},{t}"),
    ],
)
def test_score_files_of_the_toolkits(read, head, line):
    trials = read(written(head, line))
    assert (trials.scores.tolist(), trials.targets.tolist()) == ([1.5, -2.25, 0.5], [1, 0, 1])
    assert (trials.probes.tolist(), trials.labels.tolist()) == ([0, 1, 1], [1, 1, 0])


def test_what_compute_eer_reads(read):
    trials = read(written("", "{s} {word}"))
    assert (trials.scores.tolist(), trials.targets.tolist()) == ([1.5, -2.25, 0.5], [1, 0, 1])


@pytest.mark.parametrize("form", ["%d %f", "%+d %g", "%.18e"])
def test_two_columns_of_bob(tmp_path, form):
    np.savetxt(tmp_path / "s", [[1, 1.5]] * 60 + [[-1, -2.25]], form)
    trials = read_scores(tmp_path / "s")
    assert trials.scores.tolist() == [1.5] * 60 + [-2.25]
    assert trials.targets.tolist() == [1] * 60 + [0]


def test_a_subject_of_bob_named_1_is_no_target_flag(read):
    pairs = [(claimed, real) for claimed in (1, 2) for real in range(1, 61)]
    trials = read("".join(f"{claimed} {real} s{real}/9 0.5\n" for claimed, real in pairs))
    assert trials.targets.tolist() == [claimed == real for claimed, real in pairs]


def test_kaldi_scores_take_their_answers_from_the_trial_list(tree):
    folder = tree(scores=written("", "{m} {u} {s}"), key="007 30 target\n7 30 nontarget\n")
    assert read_scores(folder / "scores", trials=folder / "key").targets.tolist() == [-1, 0, 1]
    tree(key="7 12 target\n007 12 nontarget\n")
    with pytest.raises(InputError, match="key, line 2: the trial 007 12 has no score"):
        read_scores(folder / "scores", trials=folder / "key")


def test_further_columns_are_kept_when_asked_for(tree):
    path = tree(s="score,target,Probe Sex,label\n1,1,f,a\n\n0,0, m,a\n2,0,,b\n") / "s"
    by = read_scores(path, by=["probe sex", "label"]).by
    assert (list(by["probe sex"]), list(by["label"])) == (["f", "m", ""], ["a", "a", "b"])
    with pytest.raises(InputError, match="no column 'age', only target, probe_sex, label"):
        read_scores(path, by=["age"])
