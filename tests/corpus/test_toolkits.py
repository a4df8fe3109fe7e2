import gzip
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from gmia_dist.corpus import read_corpus
from gmia_dist.errors import InputError

RECORDING = {"id": "r", "sources": [{"type": "file", "channels": [2, 3], "source": "a.wav"}]}
TURNS = [
    {"id": "u1", "recording_id": "r", "start": 1.5, "duration": 1, "channel": 2, "speaker": "007"},
    {"id": "u2", "recording_id": "r", "start": 3, "duration": 1.5, "channel": 3, "speaker": "b"},
]
CUT = {"id": "c", "start": 1, "duration": 3.5, "recording": RECORDING, "type": "MonoCut"}
CUT["supervisions"] = [TURNS[0] | {"start": 0.5}, TURNS[1] | {"start": 2, "duration": 9}]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture
def read(tree, tmp_path):
    """Reads the first of some files, which lie in a folder beside 5 s of audio at 8 kHz."""
    soundfile.write(tmp_path / "a.wav", np.zeros((40_000, 2)), 8000)

    def read(files, **options):
        tree(**{f"data/{name}": content for name, content in files.items()})
        return read_corpus(tmp_path / "data" / next(iter(files)), **options).recordings

    return read


def turns(rows):
    return rows[["label", "start", "end"]].to_numpy().tolist()


@pytest.mark.parametrize(
    "files",
    [
        {"cuts.jsonl.gz": gzip.compress(lines(CUT).encode())},
        {"cuts.jsonl": lines(CUT | {"supervisions": []}, CUT, CUT | {"supervisions": []})},
        {"cuts.json": json.dumps([CUT | {"type": "Cut"}], indent=2)},
        {"x_supervisions_a.jsonl": lines(*TURNS), "x_recordings_a.jsonl": lines(RECORDING)},
        {"recordings.json": json.dumps([RECORDING]), "supervisions.json": json.dumps(TURNS)},
    ],
)
def test_lhotse(read, files):
    rows = read(files)
    assert turns(rows) == [["007", 1.5, 2.5], ["b", 3, 4.5]]
    assert rows[["name", "channel"]].to_numpy().tolist() == [["u1", 0], ["u2", 1]]


def test_nemo(read):
    first = {"audio_filepath": "a.wav", "offset": 1.5, "duration": 1, "label": "007", "text": "a"}
    rows = read({"m.json": lines(first, {"audio_filepath": "a.wav", "duration": 2, "label": 7})})
    np.testing.assert_equal(turns(rows), [["007", 1.5, 2.5], ["7", np.nan, 2]])
    assert rows["name"].tolist() == ["a.wav#t=1.5,2.5", "a.wav#t=,2"]
    assert rows["extra:text"].tolist() == ["a", ""]
    whole = read({"m": lines(first | {"offset": 0, "duration": None})})
    np.testing.assert_equal(whole[["name", "end"]].to_numpy().tolist(), [["a.wav", np.nan]])


@pytest.mark.parametrize(
    "text",
    [
        "ID,duration,wav,start,stop,spk_id\nu1,5.0,a.wav,12000,20000,007\n",
        "ID,length,wav,start,stop,spk_id\nu1,1.0,$data_root/a.wav,1.5,2.5,007\n",
        json.dumps(
            {
                "u1": {
                    "wav": {"file": "{data_root}/a.wav", "start": 12000, "stop": 20000},
                    "spk_id": "007",
                }
            },
            indent=2,
        ),
    ],
)
def test_speechbrain(read, text):
    rows = read({"train": text})
    assert (turns(rows), rows["name"][0]) == ([["007", 1.5, 2.5]], "u1")


def test_speechbrain_of_whole_files(read):
    entry = {"wav": "{data_root}/a.wav", "length": 5.0, "spk_id": "163"}
    np.testing.assert_equal(
        turns(read({"m.json": json.dumps({"u": entry})})), [["163", np.nan, np.nan]]
    )


@pytest.mark.parametrize(
    ("table", "clip"),
    [
        ('client_id\tpath\tsentence\tup_votes\n01\t9f3c\t"So\t2\n', "clips/9f3c.mp3"),
        ('"client_id"\t"path"\t"sentence"\n"01"\t"a.mp3"\t"So"\n', "clips/a.mp3"),
        ("client_id\taudio_file\tduration_ms\tprompt\n01\ts-1.mp3\t5400\tWhy?\n", "audios/s-1.mp3"),
    ],
)
def test_other_releases_of_common_voice(read, tmp_path, table, clip):
    rows = read({"t.tsv": table, clip: "x"})
    assert rows[["label", "url"]].to_numpy().tolist() == [["01", str(tmp_path / "data" / clip)]]


def test_folders_of_common_voice(tree):
    first = (
        "filename,text,up_votes,down_votes,age,gender,accent,duration\ncv-dev/0.mp3,so,1,0,,,,\n"
    )
    for folder, clip in ("mozilla", "cv-dev/0.mp3"), ("kaggle", "cv-dev/cv-dev/0.mp3"):
        root = tree(f"{folder}/{clip}", **{f"{folder}/cv-dev.csv": first}) / folder
        rows = read_corpus(root / "cv-dev.csv", role="probe").recordings
        assert rows["url"].tolist() == [str(root / clip)]
    table = "client_id\taudio_id\taudio_file\tduration_ms\tprompt\n01\t5\t5.mp3\t5400\tWhy?\n"
    root = tree("s/audios/5.mp3", **{"s/ss-corpus-el-CY.tsv": table})
    assert read_corpus(root / "s").recordings["label"].tolist() == ["01"]


@pytest.mark.parametrize("word", ["infer", "UNK"])
def test_the_placeholders_of_nemo_are_nobody(read, word):
    files = {"m.json": lines({"audio_filepath": "a.wav", "duration": None, "label": word})}
    assert read(files, role="probe")["label"].tolist() == [""]
    with pytest.raises(InputError, match="names no speakers"):
        read(files)


def test_other_forms_that_nemo_loads(read, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    entry = {"audio_filename": "~/a.wav", "offset": 1, "duration": 0.0, "label": "x"}
    np.testing.assert_equal(turns(read({"m.json": lines(entry)})), [["x", 1, np.nan]])


@pytest.mark.parametrize(
    ("span", "expected"),
    [
        ({"start": 12000}, [1.5, np.nan]),
        ({"start": 12000, "stop": 12000}, [1.5, np.nan]),
        ({"stop": 12000}, [0, 1.5]),
        ({}, [np.nan, np.nan]),
    ],
)
def test_open_spans_of_speechbrain(read, span, expected):
    entry = {"wav": {"file": "a.wav"} | span, "spk_id": "x"}
    np.testing.assert_equal(turns(read({"m.json": json.dumps({"u": entry})})), [["x", *expected]])


def test_a_data_frame(tree, monkeypatch):
    monkeypatch.chdir(folder := tree("a.wav", "b.wav"))
    frame = pd.DataFrame(
        {"Speaker": [7, None], "role": ["enroll", "probe"], "start": [0.1, None], "age": [30, 41]},
        index=pd.Index([Path("a.wav"), folder / "b.wav"], name="path"),
    )
    rows = read_corpus(frame).recordings
    assert rows[["url", "label", "group", "extra:age"]].to_numpy().tolist() == [
        [str(folder / "a.wav"), "7", "7", "30"],
        [str(folder / "b.wav"), "", str(folder / "b.wav"), "41"],
    ]
    assert rows["name"][0] == "a.wav#t=0.1"
    with pytest.raises(InputError, match=r"the DataFrame, row 1: no such file: c\.wav"):
        read_corpus(pd.DataFrame({"path": ["a.wav", "c.wav"], "label": "x"}, index=[5, 5]))


COMMAND = {"type": "command", "channels": [2, 3], "source": "sox a.wav -"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.jsonl", lines(CUT, {"type": "MixedCut"}), "entry 2: this MixedCut is no stretch"),
        ("c.jsonl", lines(CUT | {"recording": {"sources": [COMMAND]}}), "never run"),
        ("c.jsonl", lines(CUT | {"recording": {"transforms": [{"name": "Speed"}]}}), "by Speed"),
        ("supervisions.jsonl", lines(*TURNS), "Put their recordings beside it"),
        ("m.json", lines({"audio_filepath": "a.wav", "label": "infer"}), "names no speakers"),
        ("m.json", lines({"path": "a.wav"}) + "\n{oops\n", "line 3: this is not valid JSON"),
        ("m.json", lines({"path": "a\0\ud800.wav"}), "entry 1: no such file"),
        ("c.jsonl", lines(CUT | {"start": np.nan}), "u1 covers no time"),
        ("m.json", "[" * 100_000, "not valid JSON"),
        ("m.json", lines({"lr": 0.1}), "JSON, but no manifest"),
        ("m.jsonl.gz", gzip.compress(lines(CUT).encode())[:-20], "is damaged"),
        ("cv.csv", "filename,text,up_votes\na.mp3,a,1\n", "2017 release, which names no speakers"),
        ("r.tsv", "client_id\taudio_file\tprompt\treason\n1\ta.mp3\tWhy?\tother\n", "who reported"),
        ("m.jsonl", "\n", "is empty"),
        ("m.xlsx", b"PK\3\4\0\0", "It is a spreadsheet"),
        ("m.zip", b"PK\3\4\0\0", "It is an archive"),
        ("e.pkl", pickle.dumps({}), "It is a pickle"),
        ("e.h5", b"\x89HDF\r\n\x1a\n\0", "named arrays"),
        ("m.rttm", "SPEAKER a 1 0 2 <NA> <NA> x <NA> <NA>\n", "a list of turns"),
        ("m.csv", "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_is_refused_is_named(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read({name: content, "a.mp3": "x"})
