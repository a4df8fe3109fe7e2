import os
import re

import pytest

from gmia_dist.corpus import read_corpus
from gmia_dist.errors import InputError

GIF = b"GIF87a" + bytes(20)


def found(corpus, *columns):
    return list(corpus.recordings[list(columns)].itertuples(index=False, name=None))


@pytest.mark.parametrize(
    "layout",
    [
        {"007/a.wav": ("007", ""), "José/a.wav": ("José", ""), "NA/x/y/a.wav": ("NA", "x/y")},
        {"CD/TEST/DR1/FAKS0/SA1.WAV": ("FAKS0", ""), "CD/TRAIN/DR2/MABC0/SA1.WAV": ("MABC0", "")},
        {"dr1/faks0/sa1.wav": ("faks0", ""), "dr1/mabc0/sa1.wav": ("mabc0", "")},
        {"LS/dev-clean/84/12/84-12-0.flac": ("84", "12"), "LS/x/9/7/9-7-0.flac": ("9", "7")},
        {"wav/id10270/x6u/1.wav": ("id10270", "x6u"), "wav/id10300/i_e/1.wav": ("id10300", "i_e")},
        {"wav48/p225/a.wav": ("p225", ""), "wav48/p226/a.wav": ("p226", "")},
        {"train/ann/s/a.wav": ("ann", "s"), "test/audio/bob/a.wav": ("bob", "")},
        {"Dev/a.wav": ("Dev", ""), "ann/a.wav": ("ann", "")},
        {"ann/a.wav": ("ann", "")},
    ],
)
def test_labels_and_sessions_come_from_the_right_folders(tree, layout):
    corpus = read_corpus(tree(*layout))
    assert found(corpus, "name", "label", "session") == [(n, *layout[n]) for n in sorted(layout)]
    assert found(corpus, "role", "group") == [("enroll", layout[n][0]) for n in sorted(layout)]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["mine/ann/a.wav", "mine/bob/a.wav"], "every recording is under 'mine'"),
        (["train/ann/a.wav", "extra/bob/a.wav"], "'train' does not look like a label"),
        (["train/a.wav", "test/b.wav"], "not in a folder for each label"),
        (["notes.txt"], "no audio, images or .npy vectors"),
        ([], "holds no files"),
    ],
)
def test_a_doubtful_layout_is_refused(tree, names, message):
    with pytest.raises(InputError, match=message):
        read_corpus(tree(*names))


@pytest.mark.parametrize("form", ["{}.{}", "{}_{}.gif", "images/{}-{}.gif", "{}{}.gif"])
def test_the_suggested_pattern_works(tree, form):
    folder = tree(**{form.format(who, n): GIF for who in ("ann", "bob") for n in (1, 2)})
    with pytest.raises(InputError) as error:
        read_corpus(folder)
    pattern = re.search(r"--label-pattern '(.*?)' gives ann, bob", str(error.value))[1]
    corpus = read_corpus(folder, label_pattern=pattern)
    assert corpus.medium == "image"
    assert corpus.recordings["label"].tolist() == ["ann", "ann", "bob", "bob"]


def test_label_patterns(tree):
    folder = tree("d1_ann.wav", "x/d2_bob.wav")
    corpus = read_corpus(folder, label_pattern=r"^(?P<session>d\d)_(\w+)")
    assert found(corpus, "label", "session") == [("ann", "d1"), ("bob", "d2")]
    with pytest.raises(InputError, match=r"no label in x/d2_bob\.wav"):
        read_corpus(folder, label_pattern="ann")
    with pytest.raises(InputError, match="no regular expression"):
        read_corpus(folder, label_pattern="(")


def test_clutter_and_link_loops_do_no_harm(tree):
    clutter = ["._a.wav", ".git/b.wav", "a.txt", "cover.jpg", "DEADJOE", "a.wav.bad"]
    root = tree("c/ann/a.wav", "c/bob/a.wav", "c/loose.wav", "c/__MACOSX/ann/a.wav", "out/z.wav")
    tree(*(f"c/ann/{name}" for name in clutter))
    for link, target in {"ann/up": "..", "top": "..", "alias": "bob", "ann/l.wav": "l.wav"}.items():
        (root / "c" / link).symlink_to(target)
    (root / "c/cy").symlink_to(root / "out")
    os.mkfifo(root / "c/ann/pipe.wav")
    corpus = read_corpus(root / "c")
    assert corpus.recordings["name"].tolist() == ["ann/a.wav", "bob/a.wav", "cy/z.wav"]
    assert (corpus.medium, corpus.ignored) == ("audio", 5)


@pytest.mark.parametrize("glob", ["*Ambient*", "old", "old/", "bob/old/*", "x_*.pgm"])
def test_exclude(tree, glob):
    folder = tree("ann/a.pgm", "bob/old/x_Ambient.pgm", "bob/older.pgm")
    assert found(read_corpus(folder, exclude=[glob]), "name") == [
        ("ann/a.pgm",),
        ("bob/older.pgm",),
    ]


def test_a_preset_chooses_the_medium(tree):
    folder = tree("ann/a.wav", "ann/a.npy")
    assert read_corpus(folder).medium == "audio"
    assert found(read_corpus(folder, medium="vectors"), "name") == [("ann/a.npy",)]
    with pytest.raises(InputError, match="the preset is for image"):
        read_corpus(folder, medium="image")


def test_probes_need_no_labels(tree):
    corpus = read_corpus(tree("a.wav"), role="probe")
    assert found(corpus, "label", "role", "group") == [("", "probe", "a.wav")]


def test_a_name_that_is_not_utf8_is_named(tree):
    with pytest.raises(InputError, match=r"ann/Jos.*not UTF-8"):
        read_corpus(tree("ann/a.wav", os.fsdecode(b"ann/Jos\xe9.wav")))


def test_real_face_sets_as_distributed(real_data):
    yale = read_corpus(real_data / "yale", label_pattern=r"^subject\d+").recordings
    assert yale["label"].value_counts().tolist() == [11] * 15
    yale_b = read_corpus(real_data / "yale-b", exclude=["*Ambient*"]).recordings
    protocol = read_corpus(real_data / "yale-b-frontal.csv").recordings
    assert sorted(found_rows(yale_b)) == sorted(found_rows(protocol))


def found_rows(recordings):
    return zip(recordings["url"], recordings["label"], recordings["stamp"], strict=True)


def test_two_spellings_of_a_folder_are_one_label(tree):
    folder = tree("Zoe\u0308 K/a.wav", "Zo\xeb\xa0K/b.wav", "Ame\u0301lie/c.wav")
    for pattern in None, r"^([\w ]+)/":
        rows = read_corpus(folder, label_pattern=pattern, exclude=["Am\xe9lie"]).recordings
        assert rows["label"].tolist() == ["Zo\xeb K"] * 2


@pytest.mark.parametrize(
    "splits",
    [
        {"wav/set_close": "spk0 spk1 spk2", "wav/settest_close": "spk3"},
        {"an4_clstk": "fash fbbh mblb", "an4test_clstk": "fcaw mmxg"},
        {"north": "ann bob cy", "south": "dan eve"},
        {"near": "ann bob cy", "far": "ann bob cy"},
        {"x": "101 102 103", "y": "204 205"},
        {"M": "M01 M02", "F": "F01 F02"},
        dict.fromkeys(["clean", "noisy"], "1 2 3"),
        dict.fromkeys(["db", "query"], "s1 s2 s3"),
        dict.fromkeys(["de", "en", "es", "fr", "it"], "ann bob"),
        dict.fromkeys(["2019", "2020", "2021-05"], "ann bob"),
        dict.fromkeys(["day1", "day2", "day3"], "ann bob"),
        {f"fold{n}": f"a{n} b{n}" for n in range(10)},
    ],
)
def test_splits_of_unknown_names_are_not_taken_for_people(tree, splits):
    names = sorted(f"{split}/{who}/1.wav" for split in splits for who in splits[split].split())
    with pytest.raises(InputError, match="which folders name the people") as error:
        read_corpus(folder := tree(*names))
    for level, pattern in enumerate(re.findall(r"--label-pattern '(.*?)'", str(error.value)), -3):
        labels = read_corpus(folder, label_pattern=pattern).recordings["label"]
        assert labels.tolist() == [name.split("/")[level] for name in names]
    assert level == -2


@pytest.mark.parametrize(
    "sessions", ["s1 s2 s3", "2019-03-01 2020-11-30 2021", "day1 day2 day3", "{}_a {}_b", "in out"]
)
def test_sessions_of_few_people_raise_no_question(tree, sessions):
    names = [
        f"{who}/{each}/1.wav"
        for who in ("ann", "bob")
        for each in sessions.format(who, who).split()
    ]
    assert set(read_corpus(tree(*names)).recordings["label"]) == {"ann", "bob"}


@pytest.mark.parametrize(
    "folders",
    [
        "train_images test_images",
        "LA_train/flac LA_dev/flac LA_eval/flac",
        "fold1 fold2",
        "2019 2020",
    ],
)
def test_splits_with_no_people_in_them_are_not_labels(tree, folders):
    root = tree(*(f"c/{folder}/1.wav" for folder in folders.split())) / "c"
    with pytest.raises(InputError, match="do not look like people") as error:
        read_corpus(root)
    pattern = re.search(r"--label-pattern '(.*?)'", str(error.value))[1]
    labels = read_corpus(root, label_pattern=pattern).recordings["label"]
    assert set(labels) == {folder.split("/")[0] for folder in folders.split()}


@pytest.mark.parametrize("below", ["", "/s1 /s2"])
@pytest.mark.parametrize("people", ["Trainor Batchelor Testa Seth", "test_user1 test_user2", "a b"])
def test_people_whose_names_are_like_splits_raise_no_question(tree, people, below):
    root = tree(*(f"{who}{each}/1.wav" for who in people.split() for each in below.split(" ")))
    assert set(read_corpus(root).recordings["label"]) == set(people.split())


def test_every_format_that_is_read_is_found_and_raw_pictures_are_not(tree):
    sounds = ["a/1.ac3", "a/2.ape", "a/3.avi", "a/4.wv", "a/5"]
    root = tree(*sounds[:-1], **{"a/5": b"\xff\xfb\x90\0", "a/NOTES": "FORMAT: see above"})
    assert read_corpus(root).recordings["name"].tolist() == sounds
    tree("a/1.jpg", **{"a/1.NEF": b"MM\0*\0\0\0\x08", "a/2.CR2": b"II*\0\x10\0\0\0CR"})
    assert read_corpus(root, medium="image").recordings["name"].tolist() == ["a/1.jpg"]


def test_live_photos_are_photos_and_other_videos_raise_a_question(tree):
    folder = tree("a/ann/1.JPG", "a/ann/1.MOV", "a/bob/2.HEIC", "a/bob/2.mov", "a/bob/3.MOV")
    assert found(read_corpus(folder / "a"), "name") == [("ann/1.JPG",), ("bob/2.HEIC",)]
    tree("b/ann/1.jpg", "b/ann/1.mp4", "b/bob/2.jpg", "b/bob/2.mp4")
    with pytest.raises(InputError, match="2 pictures and 2 videos"):
        read_corpus(folder / "b")
    assert len(read_corpus(folder / "b", medium="audio").recordings) == 2


@pytest.mark.parametrize(
    ("form", "people"),
    [
        ("{take}_{who}_0.wav", ["kit", "lou"]),
        ("03-01-{take}-{who}.wav", ["11", "12"]),
        ("{who}_000{take}.jpg", ["Ann_Lee", "Ann_Roe", "Bo_Lee"]),
        ("{who}.jpg", ["Ann Lee", "Ann Roe", "Bo Kim"]),
    ],
)
def test_every_plausible_field_of_a_name_is_offered(tree, form, people):
    folder = tree(*(form.format(who=who, take=take) for who in people for take in range(3)))
    with pytest.raises(InputError) as error:
        read_corpus(folder)
    offers = re.findall(r"--label-pattern '(.*?)' gives", str(error.value))
    labels = [set(read_corpus(folder, label_pattern=each).recordings["label"]) for each in offers]
    assert set(people) in labels
