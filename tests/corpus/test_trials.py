import pytest

from gmia_dist.corpus import read_corpus
from gmia_dist.errors import InputError

FILES = ["c/ann/1.wav", "c/ann/2.wav", "c/bob/1.wav", "c/bob/3.wav", "c/cy/4.wav"]


@pytest.fixture
def read(tree):
    def read(trials, source="c", **files):
        folder = tree(*FILES, trials=trials, **files)
        corpus = read_corpus(folder / source, trials=folder / "trials")
        cast = corpus.recordings[["name", "role", "group"]]
        return cast.to_numpy().tolist(), corpus.trials.iloc[:, :3].to_numpy().tolist()

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1 ann/1.wav ann/2.wav\n0 ann/2.wav bob/1.wav\n",
        "ann/1.wav ann/2.wav target\n\nann/2.wav\tbob/1.wav  nontarget",
        "\ufeffTRUE;ann/1.wav;ann\\2.wav\r\n;;\r\nFALSE;ann/2.wav;bob\\1.wav\r\n",
        "Trials\nLabel,Enrol,Test,Note\n1,ann/1.wav,2,x\n0,ann/2.wav,c/bob/1.m4a,\n",
        "1 ann/1.wav ann/2.wav\n0 ann/2.wav bob/1.wav\n1 ann/1.wav ./ann/2.wav\n",
    ],
)
def test_the_list_sets_the_roles(read, text):
    cast, trials = read(text)
    assert trials == [["ann/1.wav", "ann/2.wav", 1], ["ann/2.wav", "bob/1.wav", 0]]
    assert cast == [
        ["ann/1.wav", "enroll", "ann/1.wav"],
        ["ann/2.wav", "enroll", "ann/2.wav"],
        ["ann/2.wav", "probe", "ann/2.wav"],
        ["bob/1.wav", "probe", "bob/1.wav"],
        ["bob/3.wav", "background", ""],
        ["cy/4.wav", "background", ""],
    ]


def test_a_speaker_is_enrolled_without_any_probe(read):
    manifest = (
        "path,label,role,probe\nc/ann/1.wav,1,enroll,\nc/ann/2.wav,1,probe,\n"
        "c/bob/1.wav,0,probe,p\nc/bob/3.wav,0,probe,p\nc/cy/4.wav,1,enroll,\n"
    )
    cast, trials = read("1 p nontarget\n1 cy/4 target\n", "m", m=manifest)
    assert trials == [["1", "p", 0], ["1", "c/cy/4.wav", 1]]
    assert cast == [
        ["c/ann/1.wav", "enroll", "1"],
        ["c/bob/1.wav", "probe", "p"],
        ["c/bob/3.wav", "probe", "p"],
        ["c/cy/4.wav", "probe", "c/cy/4.wav"],
    ]


def test_a_list_without_answers_on_a_flat_folder(read):
    assert read("1.wav 2.wav\n", "c/ann")[1] == [["1.wav", "2.wav", -1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 ann ann/2.wav\n0 dan x.wav\n0 ann y.wav\n", r"\(3, from line 2\): x.wav, y.wav, dan"),
        ("1 ann/2.wav 1.wav\n", "fit several recordings .*: 1.wav"),
        ("cy cy/4 target\n", "line 1: every recording of cy is listed as a probe"),
        ("ann 3 target\nann 4 maybe\n", "line 2: 'maybe' does not say"),
        ("1 ann cy/4\n0 ann cy/4\n", "line 2: .* another answer"),
        ("ann\n1 ann cy/4\n", "line 1: a trial needs two ids"),
        ("1 ann cy/4 0.3\n1 ann cy/4\n", "line 1: more than 3 cells"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_the_voxceleb_list(real_data, tree):
    location = real_data / "formats/trials/voxceleb1_veri_test_fixed.txt"
    lines = [line.split() for line in location.read_text().splitlines()]
    folder = tree(*{f"wav/{name}" for line in lines for name in line[1:]})
    corpus = read_corpus(folder, trials=location)
    listed = dict.fromkeys((a, f"wav/{b}", int(flag)) for flag, a, b in lines)
    assert list(corpus.trials.iloc[:, :3].itertuples(index=False, name=None)) == list(listed)
    assert corpus.recordings["label"].nunique() == 40


def test_ids_stay_as_written_whichever_system_wrote_them(tree):
    manifest = "path,label,role\nc\\Zoe\u0308\\1.wav,a,enroll\n"
    manifest += "c\\b\\2.wav,b,enroll\nc\\b\\3.wav,b,calibration\n"
    listed = ["c/Zo\xeb/1.wav", "D:\\data\\c\\b\\2.wav", "b/2", "Zo\xeb\\1.wav"]
    trials = "0 {} {}\n0 {} {}\n".format(*listed)
    folder = tree("c/Zoe\u0308/1.wav", "c/b/2.wav", "c/b/3.wav", m=manifest, t=trials)
    corpus = read_corpus(folder / "m", trials=folder / "t")
    assert corpus.trials[["group", "probe_id"]].to_numpy().ravel().tolist() == listed
    assert corpus.trials["probe"].tolist() == ["c\\b\\2.wav", "c\\Zoe\u0308\\1.wav"]
    assert corpus.recordings[["role", "group"]].iloc[-1].tolist() == ["calibration", "c\\b\\3.wav"]


@pytest.mark.parametrize(
    "key",
    [
        "modelid\tsegmentid\tside\ttargettype\nann\t4\ta\ttarget\nann\t4\tb\tnontarget\n",
        "model,test,channel,target\nann,4,0,1\nann,4,1,0\n",
        "ann 4 A target\nann 4 B nontarget\n",
        "ann 4:a target\nann 4:b nontarget\n",
    ],
)
@pytest.mark.parametrize("source", ["c", "m"])
def test_the_two_sides_of_a_call_are_two_probes(tree, key, source):
    manifest = "path,label,channel\nc/ann/1.wav,ann,\nc/cy/4.wav,,1\nc/cy/4.wav,,0\n"
    folder = tree("c/ann/1.wav", "c/cy/4.wav", key=key, m=manifest)
    corpus = read_corpus(folder / source, trials=folder / "key")
    probes = corpus.recordings.set_index("group").loc[corpus.trials["probe"]]
    assert probes[["channel", "label"]].to_numpy().tolist() == [[0, ""], [1, ""]]
    assert corpus.trials["target"].tolist() == [1, 0]
    assert corpus.trials["probe_id"].is_unique
    assert corpus.recordings["role"].tolist() == ["enroll", "probe", "probe"]


def test_a_side_finds_a_recording_that_is_named_for_it(tree):
    folder = tree("c/ann/1.npy", "c/x/4_A.npy", "c/x/4_B.npy", key="model test side\nann 4 b\n")
    trials = read_corpus(folder / "c", trials=folder / "key").trials
    assert trials.to_numpy().tolist() == [["ann", "x/4_B.npy", -1, "4"]]


@pytest.mark.parametrize(
    "text",
    [
        "10\t300\nAnn_Lee\t1\t12\nAnn_Lee\t12\tBo\t1\n",
        "1100\r\nAnn_Lee\t1\t12\r\nAnn_Lee\t12\tBo\t1\r\n",
        "Ann_Lee 1 12\nAnn_Lee 12 Bo 1\n",
        "name,imagenum1,imagenum2,\nAnn_Lee,1,12,\nAnn_Lee,12,Bo,1\n",
        "file_x,file_y,Decision\nAnn_Lee_0001.jpg,Ann_Lee_0012.jpg,Yes\n"
        "Ann_Lee_0012.jpg,Bo_0001.jpg,No\n",
    ],
)
def test_pair_lists_of_lfw_and_deepface(tree, text):
    photos = ["Ann_Lee/Ann_Lee_0001.jpg", "Ann_Lee/Ann_Lee_0012.jpg", "Bo/Bo_0001.jpg"]
    folder = tree(*photos, pairs=text)
    assert read_corpus(folder, trials=folder / "pairs").trials.iloc[:, :3].to_numpy().tolist() == [
        ["Ann_Lee_0001.jpg", photos[1], 1],
        ["Ann_Lee_0012.jpg", photos[2], 0],
    ]


def test_minus_one_is_a_non_target(read):
    assert [trial[2] for trial in read("ann bob/3.wav -1\nann ann/2.wav 1\n")[1]] == [0, 1]


def test_numbered_probes_are_no_lfw_pairs(read):
    assert read("ann 3 0\nann 2 1\n")[1] == [["ann", "bob/3.wav", 0], ["ann", "ann/2.wav", 1]]
