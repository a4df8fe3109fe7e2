"""Damaged lists and tables are read or refused, and never give a traceback.

GMIA_FUZZ_CASES sets the number of cases of each kind, for a longer run.
"""

import os
import random

import pytest

from gmia_dist.corpus import read_corpus
from gmia_dist.corpus.scores import read_scores
from gmia_dist.errors import InputError

CASES = int(os.environ.get("GMIA_FUZZ_CASES", 40))
SAMPLES = {
    "manifest": "path,label,role,probe,start,end,channel,note\n"
    'c/a/1.wav,a,enroll,,0,1.5,0,"x"\nc/a/2.wav,a,probe,p,,,,y\nc/b/1.wav,b,background,,2,,,\n',
    "scores": "probe,label,score,target\n1.wav,a,1.5,1\n1.wav,b,-2e-3,0\n2.wav,a,7,\n",
    "voxceleb": "1 a/1.wav a/2.wav\n0 a/1.wav b/1.wav\n",
    "trials": "enrol;probe;target\na;a/2;target\nb;2;nontarget\n",
    "pairs": "1 1\na 1 2\na 1 b 1\n",
    "wespeaker": "a 1.wav 0.5 target\nb 1.wav -0.25 nontarget\n",
    "nemo": '{"audio_filepath": "c/a/1.wav", "offset": 0, "duration": 2, "label": "a"}\n'
    '{"audio_filepath": "c/b/1.wav", "label": 7}\n',
    "speechbrain": '{"u": {"wav": "c/a/1.wav", "spk_id": "a"},\n'
    '"v": {"wav": "c/b/1.wav", "spk_id": "b"}}',
    "cuts": '{"id": "c", "start": 0, "duration": 9, "type": "MonoCut", "supervisions": ['
    '{"id": "u", "start": 0, "duration": 1, "channel": 0, "speaker": "a"}, '
    '{"id": "v", "start": 1, "duration": 1, "speaker": "b"}], '
    '"recording": {"sources": [{"channels": [0], "source": "c/a/1.wav"}]}}',
    "x/xvector.scp": "u1 e.ark:3\nu2 e.ark:15\n",
    "x/utt2spk": "u1 a\nu2 b\n",
    "x/e.ark": "u1  [ 1 2 ]\nu2 \0BFV \4\1\0\0\0AAAA",
    "k/wav.scp": "r1 c/a/1.wav\nr2 c/b/1.wav\n",
    "k/segments": "u1 r1 0 1.5\nu2 r1 1.5 -1 0\nu3 r2\n",
    "k/utt2spk": "u1 a\nu2 a\nu3 b\n",
}
TOKENS = [
    *(text.encode() for text in ",;|\t \n\r\"'\\/#{}.-é\0\x0c\x1c\x85\u2028\ufeff"),
    *b"nan inf 1e999 -1 True ../ \xff path label score target probe".split(),
    b"9" * 400,
    b"," * 40,
]


def damaged(text, rng):
    content = bytearray(text.encode())
    for _ in range(rng.choice([1, 1, 2, 4, 12])):
        at, other = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        patch = rng.choice(
            [rng.choice(TOKENS), rng.choice(TOKENS), b"", content[other : other + 30]]
        )
        content[at : at + rng.choice([0, 0, 1, 1, 4, 20, 200])] = patch
    return bytes(content)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_lists(tree, name):
    tree("c/a/a_0001.wav", "c/a/a_0002.wav", "c/b/b_0001.wav")
    folder, rng = tree("c/a/1.wav", "c/a/2.wav", "c/b/1.wav", **SAMPLES), random.Random(name)

    def count():
        if name in ("scores", "wespeaker"):
            return len(read_scores(folder / name).scores)
        if name in ("voxceleb", "trials", "pairs"):
            return len(read_corpus(folder / "c", trials=folder / name).trials)
        recordings = read_corpus(
            folder / (name if "ark" in name else name.split("/")[0])
        ).recordings
        assert recordings.loc[:, :"group"].notna().all(axis=None)
        return len(recordings)

    assert count() > 1
    for _ in range(CASES):
        (folder / name).write_bytes(content := damaged(SAMPLES[name], rng))
        try:
            assert count() > 0
        except InputError as error:
            assert str(folder) in str(error), content
        except Exception as error:
            error.add_note(repr(content))
            raise
