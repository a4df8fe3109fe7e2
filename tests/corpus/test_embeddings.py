import numpy as np
import pandas as pd
import pytest

from gmia_dist.corpus import read_corpus
from gmia_dist.errors import InputError
from gmia_dist.locations import open_file
from gmia_dist.media.vectors import read_vectors
from gmia_dist.media.view import View

X = np.arange(1, 49, dtype=np.float32).reshape(6, 8) / 4
LABELS = ["007", "007", "007", "Zo\xeb K", "Zo\xeb K", "Zo\xeb K"]
IDS = [f"u{n}" for n in range(6)]
UTT2SPK = "".join(f"{IDS[n]} {LABELS[n]}\n" for n in (3, 0, 5, 1, 2, 4))


def check(source, names=None, expected=X, **options):
    corpus = read_corpus(source, **options)
    rows = corpus.recordings
    assert (corpus.medium, rows["label"].tolist()) == ("vectors", LABELS)
    assert set(rows["session"]) == {""}
    assert names is None or rows["name"].tolist() == names
    for row in 4, 0, 5, 1, 3, 2:
        with open_file(rows["url"][row]) as file:
            blocks = list(read_vectors(file, View(rows["start"][row], rows["end"][row])))
        np.testing.assert_equal(np.concatenate(blocks), np.atleast_2d(expected[row]))
    return rows


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize("values", [X, X.astype("f8"), np.stack([X, -X], axis=1)])
def test_kaldi_archives_as_kaldiio_writes_them(tree, monkeypatch, text, values):
    kaldiio = pytest.importorskip("kaldiio")
    monkeypatch.chdir(folder := tree(**{"exp/x/utt2spk": UTT2SPK}))
    entries = dict(zip(IDS, values, strict=True))
    kaldiio.save_ark("exp/x/xvector.1.ark", entries, scp="exp/x/xvector.scp", text=text)
    monkeypatch.chdir("/")
    for source in "", "xvector.scp", "xvector.1.ark":
        check(folder / "exp/x" / source, IDS, values)


@pytest.mark.parametrize("method", [2, 3, 5], ids=["quartiles", "two bytes", "one byte"])
def test_compressed_matrices_are_what_kaldiio_reads(tmp_path, method):
    kaldiio = pytest.importorskip("kaldiio")
    path, rng = str(tmp_path / "feats.ark"), np.random.default_rng(0)
    matrices = {name: rng.normal(3, 2, (20 + n, 5)).astype("f4") for n, name in enumerate(IDS)}
    kaldiio.save_ark(path, matrices, compression_method=method)
    starts = read_corpus(path, needs_labels=False).recordings["start"]
    with (tmp_path / "feats.ark").open("rb") as file:
        for start, (_, expected) in zip(starts, kaldiio.load_ark(path), strict=True):
            np.testing.assert_allclose(next(read_vectors(file, View(start))), expected, atol=1e-5)


@pytest.mark.parametrize("values", [X, X[:, None], np.asfortranarray(X), np.stack([X, -X], axis=1)])
def test_one_array_in_the_shapes_of_the_toolkits(tree, values):
    folder = tree(**{"labels.txt": "\r\n".join(LABELS) + "\r\n\r\n"})
    np.save(folder / "e.npy", values)
    check(folder / "e.npy", [f"e.npy#row={n}" for n in range(6)], values)
    np.savez_compressed(folder / "e.npz", values)
    check(folder / "e.npz", None, values)


def test_lists_of_labels(tree):
    table = pd.DataFrame({"utt": IDS, "Speaker": LABELS, "Sex": list("mmmfff")})
    folder = tree(table=table.to_csv(), headed="\n".join(["label", *LABELS]))
    np.save(folder / "e.npy", X)
    np.save(folder / "y.npy", LABELS)
    assert "".join(check(folder / "e.npy", IDS, labels=folder / "table")["extra:sex"]) == "mmmfff"
    check(folder / "e.npy", labels=folder / "headed")
    check(folder / "e.npy", labels=folder / "y.npy")
    for gap in " ,\t":
        tree(pairs="".join(f"{id}{gap}{label}\n" for id, label in zip(IDS, LABELS, strict=True)))
        check(folder / "e.npy", IDS, labels=folder / "pairs")
    tree(ids="".join(f"{label}-{n}\n" for n, label in enumerate(LABELS)))
    check(folder / "e.npy", labels=folder / "ids", label_pattern="(.*)-")
    assert len(read_corpus(folder / "e.npy", role="probe").recordings) == 6


def test_archives_of_numpy(tree):
    folder = tree()
    np.savez(folder / "a.npz", mean=X[:2], embeddings=X, labels=LABELS, ids=IDS)
    check(folder / "a.npz", IDS)
    np.savez(folder / "b.npz", X, LABELS)
    check(folder / "b.npz")
    np.savez_compressed(folder / "c.npz", **dict(zip(IDS, X[:, None], strict=True)))
    check(tree(utt2spk=UTT2SPK) / "c.npz", IDS)


@pytest.mark.parametrize("form", ["lists", "nested", "fixed", "columns", "parts"])
def test_parquet(tmp_path, form):
    arrow = pytest.importorskip("pyarrow")
    table = pd.DataFrame({"speaker": LABELS, "box": [[1, 2]] * 6, "start": 0.5}, index=IDS)
    if form == "columns":
        table = table.drop(columns="box").join(pd.DataFrame(X, IDS).add_prefix("d"))
    else:
        table["embedding"] = X[:, None].tolist() if form == "nested" else list(X)
    schema = arrow.Schema.from_pandas(table)
    if form == "fixed":
        schema = schema.set(3, arrow.field("embedding", arrow.list_(arrow.float32(), 8)))
    if form == "parts":
        table[:4].to_parquet(tmp_path / "part.0.parquet")
        table[4:].to_parquet(tmp_path / "part.1.parquet")
    else:
        table.to_parquet(tmp_path := tmp_path / "e.parquet", schema=schema, row_group_size=4)
    assert set(check(tmp_path, IDS)["extra:start"]) == {"0.5"}


def test_a_parquet_table_without_vectors_is_a_manifest(tree):
    pytest.importorskip("pyarrow")
    table = pd.DataFrame({"path": ["a.jpg"], "label": [7], "bbox": [[1.0, 2, 3, 4]]})
    table.to_parquet(path := tree("a.jpg") / "m.parquet")
    corpus = read_corpus(path)
    assert (corpus.medium, corpus.recordings["label"].tolist()) == ("image", ["7"])


def test_a_voxceleb_list_finds_the_ids_of_kaldi(tree):
    folder = tree(**{"e.ark": "a-v-1  [ 1 2 ]\nb-w-1  [ 3 4 ]\n", "t": "0 a/v/1.wav b/w/1.wav\n"})
    trials = read_corpus(folder / "e.ark", trials=folder / "t").trials
    assert trials.to_numpy().tolist() == [["a/v/1.wav", "b-w-1", 0, "b/w/1.wav"]]


def test_faults_are_named(tree):
    folder = tree(
        short="a\nb\n", **{"p.scp": "u copy-vector a - |\n", "e.ark": b"u \0BFV \4\2\0\0\0"}
    )
    np.save(folder / "e.npy", X)
    np.savez(folder / "o.npz", embeddings=X, labels=np.array(LABELS, dtype=object))
    np.savez(folder / "two.npz", a=X, b=X, labels=LABELS)
    tree(**{"p.ark": b"u PKL\x80\4"}, times="path,label,start,end\ne.npy,a,0.5,2\n")
    for source, labels, message in [
        ("e.npy", None, "no labels. Name a list of them with --labels"),
        ("e.npy", folder / "short", "short: it lists 2 labels for 6 vectors"),
        ("o.npz", None, "`labels`: it holds pickled objects"),
        ("two.npz", None, "name the vectors `embeddings`"),
        ("p.scp", None, "commands are never run"),
        ("e.ark", None, "truncated: its last entry lacks 8 bytes"),
        ("p.ark", None, "a pickle, which is never loaded"),
        ("times", None, "line 2: the start, 0.5, is no row"),
        ("times", folder / "short", "--labels is for a file of many vectors"),
    ]:
        with pytest.raises(InputError, match=message):
            read_corpus(folder / source, labels=labels)
