import numpy as np
import pytest

from gmia_dist.corpus import read_corpus
from gmia_dist.errors import InputError

FILES = {
    "wav.scp": "r1 audio/a b.wav\nr2\taudio/c.wav\n",
    "segments": "u1 r1 0 1.5\nu2 r1 1.5 -1\n\nu3 r2 0.25 2 1\n",
    "utt2spk": "u3 NA\nu1 007\nu2 007\n",
}


@pytest.fixture
def data(tree):
    def make(changes):
        files = {f"data/train/{name}": text for name, text in (FILES | changes).items() if text}
        return tree("audio/a b.wav", "audio/c.wav", **files) / "data/train"

    return make


def test_segments_with_paths_relative_to_the_recipe(data, tmp_path):
    rows = read_corpus(data({})).recordings
    assert rows[["name", "url", "label", "session", "channel"]].to_numpy().tolist() == [
        ["u1", str(tmp_path / "audio/a b.wav"), "007", "r1", -1],
        ["u2", str(tmp_path / "audio/a b.wav"), "007", "r1", -1],
        ["u3", str(tmp_path / "audio/c.wav"), "NA", "", 1],
    ]
    np.testing.assert_equal(rows[["start", "end"]].to_numpy(), [[0, 1.5], [1.5, np.nan], [0.25, 2]])


def test_without_segments_or_speakers(data):
    folder = data({"segments": None, "utt2spk": None})
    assert read_corpus(folder, role="probe").recordings["group"].tolist() == ["r1", "r2"]
    rows = read_corpus(folder / "wav.scp", label_pattern=r"\d", exclude=["c.wav"]).recordings
    assert rows["label"].tolist() == ["1"]


def test_a_command_is_never_run(data, tmp_path):
    folder = data({"wav.scp": f"r1 audio/c.wav\nr2 touch {tmp_path}/ran |\n"})
    with pytest.raises(InputError, match=r"wav.scp, line 2: .*r2 is a shell command.*\nWrite"):
        read_corpus(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"wav.scp": "r1 x.ark:12\nr2 audio/c.wav\n"}, "line 1: .* into an archive"),
        ({"wav.scp": "r1 audio/c.wav\nr2 gone.wav\n"}, "line 2: no such file: gone.wav"),
        ({"wav.scp": "r1 audio/c.wav\nr1 audio/c.wav\n"}, "line 2: r1 is listed again"),
        ({"segments": "u1 r9 0 1\n"}, "segments, line 1: the recording r9 is unknown"),
        ({"segments": "u1 r1 0\n"}, "line 1: the number of fields is 3"),
        ({"segments": "u1 r1 2 1\n"}, "line 1: the end, 1, is not after"),
        ({"utt2spk": "u1 a\nu2 a\n"}, "segments, line 4: u3 has no speaker"),
        ({"utt2spk": None}, "no utt2spk"),
    ],
)
def test_faults_are_named(data, changes, message):
    with pytest.raises(InputError, match=message):
        read_corpus(data(changes))


def test_the_advice_for_a_pipe_counts_channels_as_we_do(data):
    with pytest.raises(InputError, match="write 0 for sph2pipe's -c 1"):
        read_corpus(data({"wav.scp": "r1 audio/c.wav\nr2 sph2pipe -f wav -p -c 1 a.sph |\n"}))
