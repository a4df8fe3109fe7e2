import shutil

import numpy as np
import pandas as pd
import pytest

from gmia_dist.corpus import read_corpus
from gmia_dist.errors import InputError

PLAIN = "path,label,role,start\nd/a.wav,007,enroll,0.5\nd/b.wav,NA,probe,1.25\n"


@pytest.fixture
def read(tree):
    def read(text, **options):
        folder = tree("d/a.wav", "d/b.wav", "d/c.wav", **{"m.csv": text})
        return read_corpus(folder / "m.csv", **options).recordings

    return read


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", "  "),
        PLAIN.replace(",", " , "),
        "sep=;\n" + PLAIN.replace(",", ";").replace("0.5", "0,5").replace("1.25", "1,25"),
        "List of each file path\n\n" + PLAIN.replace("\n", ",\n,,,\n\n"),
        'Note,Start,ROLE,Speaker,Path\n"x,\ny",0.5,Enrol,007,d\\a.wav\n,1.25,PROBE,NA,.\\d\\b.wav',
    ],
)
def test_manifests_as_spreadsheets_save_them(read, tmp_path, text):
    assert read(text)[["url", "label", "role", "start"]].to_numpy().tolist() == [
        [str(tmp_path / "d/a.wav"), "007", "enroll", 0.5],
        [str(tmp_path / "d/b.wav"), "NA", "probe", 1.25],
    ]


def test_labels_stay_text(read):
    labels = ["007", "7", "NA", "1e3", "José", "a/b", "=A1", "'=A1", "null", "a,b", 'a"b']
    text = pd.DataFrame({"path": "d/a.wav", "label": labels}).to_csv(index=False)
    assert read(text)["label"].tolist() == labels


def test_spans_channels_sessions_and_groups(read):
    rows = read(
        "path,label,role,probe,start,end,channel,session\n"
        "d/a.wav,x,enroll,,0,1.5,,\nd/a.wav,x,enroll,,1.5,,,\n"
        "d/b.wav,x,probe,p,,,0,s\nd/b.wav,x,probe,p,,,1,s\nd/c.wav,,probe,,,,,\n"
        "d/c.wav,y,background,,,,,\nd/c.wav,y,background,,,,,\n"
    )
    assert rows[["name", "session", "group", "channel"]].to_numpy().tolist() == [
        ["d/a.wav#t=0,1.5", "d/a.wav", "x", -1],
        ["d/a.wav#t=1.5", "d/a.wav", "x", -1],
        ["d/b.wav#channel=0", "s", "p", 0],
        ["d/b.wav#channel=1", "s", "p", 1],
        ["d/c.wav", "", "d/c.wav", -1],
        ["d/c.wav", "", "", -1],
    ]
    np.testing.assert_equal(rows["end"].to_numpy()[:2], [1.5, np.nan])


def test_eye_positions(read):
    rows = read("path,label,Left eye X,left_eye_y,right-eye-x,right_eye_y\nd/a.wav,x,1,2,3.5,4\n")
    assert rows["name"].tolist() == ["d/a.wav"]
    assert rows.loc[0, "left_eye_x":"right_eye_y"].tolist() == [1, 2, 3.5, 4]


def test_role_probe_takes_the_probe_rows_or_else_all(read):
    assert read(PLAIN, role="probe")["label"].tolist() == ["NA"]
    assert read("path\nd/a.wav\nd/b.wav\n", role="probe")["group"].tolist() == [
        "d/a.wav",
        "d/b.wav",
    ]
    grouped = read("path,probe\nd/a.wav,p\nd/b.wav,\n", role="probe")
    assert grouped["group"].tolist() == ["p", "d/b.wav"]
    with pytest.raises(InputError, match="no row whose role is probe"):
        read("path,label,role\nd/a.wav,x,enroll\n", role="probe")


def test_pattern_and_exclude(read):
    rows = read("path\nd/a.wav\nd/gone.wav\n", label_pattern=r"(\w)\.wav", exclude=["gone*"])
    assert rows["label"].tolist() == ["a"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\n\nd/x.wav,a\nd/a.wav,a\nd,a\n", r"line 3: no such file: d/x.wav\n.*line 5"),
        ('path,label,note\nd/a.wav,a,"1\n2"\nd/x.wav,a,\n', "line 4: no such file"),
        ("path,label,role\nd/a.wav,a,judge\n", "line 2: 'judge' is not a role"),
        ("path,label,role\nd/a.wav,a,enroll\nd/b.wav,a,\n", "line 3: '' is not a role"),
        ("path,label\nd/a.wav,\n", "line 2: d/a.wav has no label"),
        ("path,label\n,a\n", "line 2: the path is empty"),
        ("path,label,start,end\nd/a.wav,a,2,1\n", "line 2: the end, 1, is not after"),
        ("path,label,start\nd/a.wav,a,-1\n", "line 2: the start, -1, is negative"),
        ('path,label,start\nd/a.wav,a,"1,234"\n', "line 2: the start '1,234' is not"),
        ("path,label,channel\nd/a.wav,a,0.5\n", "line 2: there is no channel 0.5"),
        ("path,label,left_eye_x\nd/a.wav,a,1\n", "line 2: only 1 of 4"),
        ("path,label,probe\nd/a.wav,a,p\nd/b.wav,b,p\n", "line 3: the probe 'p' has another label"),
        ("path,label\nd/a.wav,a\nd/b.wav,Smith, J\n", "line 3: more than 2 cells"),
        ("path,label\nd/a.wav,a\nd/b.wav,a,b,c\n", "line 3: more than 2 cells"),
        ("path,label\nd/a.wav,a,b,c\n", "line 2: more than 2 cells"),
        ('path,label\nd/a.wav,a\nd/b.wav,"a\n', "line 3: a double quote is never closed"),
        ('path,label,text\nd/a.wav,a,"so\nd/b.wav,a,it is"\n', "line 2: a double quote opens"),
        ("path,label,Label\nd/a.wav,a,b\n", "two columns are named 'label'"),
        ("d/a.wav,a\n", "no header line that names 'path'"),
        ("path\nd/a.wav\n", "no 'label' column"),
        ("path,label\n", "no recordings"),
        ("", "is empty"),
        ("path,label\nd/a.wav,José\n".encode("cp1252"), "not UTF-8"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
        pytest.param("path,label\nd/a.wav," + "x" * 70_000, "longer than the limit", id="long"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_common_voice_keeps_its_stray_quotes(tree):
    table = 'client_id\tpath\tsentence\n01\ta.mp3\t"So, he\n02\tb.mp3\tsaid"\n'
    corpus = read_corpus(tree("clips/a.mp3", "clips/b.mp3", **{"validated.tsv": table}))
    assert corpus.recordings[["name", "label"]].to_numpy().tolist() == [
        ["a.mp3", "01"],
        ["b.mp3", "02"],
    ]


def test_a_real_common_voice_table(real_data, tree):
    table = real_data / "formats/commonvoice/en_13col_validated.tsv"
    rows = [line.split("\t")[:2] for line in table.read_text("utf-8").splitlines()[1:]]
    folder = tree(*(f"clips/{path}" for _, path in rows))
    recordings = read_corpus(shutil.copy(table, folder)).recordings
    assert recordings[["label", "name"]].to_numpy().tolist() == rows


def test_further_columns_are_kept_as_text(read):
    rows = read(
        "path,label,Native Language,channel,,Age\nd/a.wav,x,NA,phone,1,007\nd/b.wav,x,,8k,2,\n"
    )
    assert rows.filter(like="extra:").to_dict("list") == {
        "extra:native language": ["NA", ""],
        "extra:channel": ["phone", "8k"],
        "extra:age": ["007", ""],
    }
    assert rows["channel"].tolist() == [-1, -1]


def test_calibration_rows_are_grouped_as_probes_and_need_labels(read):
    head = "path,label,role,probe\nd/a.wav,x,enroll,\n"
    rows = read(head + "d/b.wav,y,calibration,\nd/c.wav,y,Calibration,p\n")
    assert rows["role"].tolist() == ["enroll", "calibration", "calibration"]
    assert rows["group"].tolist() == ["x", "d/b.wav", "p"]
    with pytest.raises(InputError, match=r"line 3: d/b\.wav has no label"):
        read(head + "d/b.wav,,calibration,\n")


def test_two_faces_of_one_photo_are_two_recordings(tree):
    text = (
        "path,left,top,right,bottom,left_eye_x,left_eye_y,right_eye_x,right_eye_y\n"
        "a.jpg,0,0,10,12.5,,,,\na.jpg,20,0,30,12,,,,\na.jpg,,,,,,,,\n"
        "b.jpg,,,,,1,2,3,2\nb.jpg,,,,,7,2,9,2\nc.jpg,,,,,1,2,3,2\n"
    )
    rows = read_corpus(tree("a.jpg", "b.jpg", "c.jpg", m=text) / "m", role="probe").recordings
    assert rows["group"].tolist() == [
        "a.jpg#box=0,0,10,12.5",
        "a.jpg#box=20,0,30,12",
        "a.jpg",
        "b.jpg#eyes=1,2,3,2",
        "b.jpg#eyes=7,2,9,2",
        "c.jpg",
    ]
    assert rows.loc[1, "left":].tolist() == [20, 0, 30, 12]
    with pytest.raises(InputError, match="line 3: the box is inside out"):
        read_corpus(tree(m=text.replace("20,0,30", "20,0,10")) / "m", role="probe")


def test_accents_and_spaces_in_any_form(tree):
    composed, apart = "Zo\xeb", "Zoe\u0308"
    files = [f"{apart}/{composed}.wav", f"{composed}/s/{apart}2.wav"]
    text = (
        f"path,label\n{composed}/{composed}.wav,{apart}\xa0K\u200b\n"
        f"{apart}/s/{composed}2.wav,\u202f{composed} K\n"
    )
    folder = tree(*files, m=text)
    rows = read_corpus(folder / "m").recordings
    assert rows["label"].tolist() == [f"{composed} K"] * 2
    assert rows["url"].tolist() == [str(folder / name) for name in files]
