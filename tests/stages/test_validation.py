import shutil

import numpy as np
import pytest

import gmia_dist
from gmia_dist.synthetic.voices import write_voices
from tests.corpora import COSINE, ridge_signature, rows_of, save, scores_of, write_folder


def cosine(*groups):
    first, second = (
        ridge_signature(np.concatenate([rows_of(label, number) for number in numbers]))
        for label, numbers in groups
    )
    return pytest.approx(first @ second, abs=1e-5)


def test_leave_one_out_drops_the_probe_from_its_own_label_alone(tmp_path, client):
    write_folder(tmp_path / "c", "abc", recordings=3)
    save(tmp_path / "c/d/0.npy", rows_of("d", 0))
    gmia_dist.run(
        tmp_path / "c",
        tmp_path / "s.zarr",
        protocol="leave-one-out",
        settings=COSINE,
        client=client,
    )
    scores = scores_of(tmp_path / "s.zarr")
    assert len(scores) == 9 * 4  # d's only recording cannot be held out
    for (probe, label), (score, _) in scores.items():
        own, number = probe[0], int(probe[2])
        kept = {0} if label == "d" else {0, 1, 2} - ({number} if label == own else set())
        assert score == cosine((own, [number]), (label, kept))


def test_alternate_makes_one_probe_of_every_other_recording(tmp_path, client):
    write_folder(tmp_path / "c", "abc", recordings=5)
    gmia_dist.run(
        tmp_path / "c", tmp_path / "s.zarr", protocol="alternate", settings=COSINE, client=client
    )
    scores = scores_of(tmp_path / "s.zarr")
    assert len(scores) == 9
    for (probe, label), (score, _) in scores.items():
        assert score == cosine((probe[0], [1, 3]), (label, [0, 2, 4]))


def write_sessions(folder, name):
    """Recordings that tell their session and nothing of their label."""
    for label in "abcdefgh":
        for session in range(3):
            for number in range(3):
                rows = rows_of(f"{label}{session}", number, noise=0.2)
                save(folder / label / name.format(session, number), rows)
    return folder


def test_folds_keep_known_sessions_apart_and_say_when_they_cannot(tmp_path, client):
    known = write_sessions(tmp_path / "known", "session{}/{}.npy")
    unknown = write_sessions(tmp_path / "unknown", "{}-{}.npy")
    apart = gmia_dist.run(known, tmp_path / "known.zarr", client=client)
    mixed = gmia_dist.run(unknown, tmp_path / "unknown.zarr", client=client)
    assert apart.eer > 0.3 > 0.15 > mixed.eer
    assert "sessions kept apart" in apart.protocol_description
    assert "flatters" in mixed.protocol_description


@pytest.mark.parametrize(("several", "text"), [(1, "flatters"), (5, "3 of 8 labels were not")])
def test_folds_say_what_became_of_labels_with_one_session(tmp_path, client, several, text):
    corpus = write_sessions(tmp_path / "c", "session{}/{}.npy")
    single = [f"{label}/session[12]" for label in "abcdefgh"[several:]]
    summary = gmia_dist.run(corpus, tmp_path / "s.zarr", exclude=single, client=client)
    assert text in summary.protocol_description


def test_folds_hold_identical_recordings_out_together(tmp_path, client):
    for label in "abcdefgh":
        for number in range(8):
            save(tmp_path / "c" / label / f"{number}.npy", rows_of(f"{label}{number // 2}", 0))
    assert gmia_dist.run(tmp_path / "c", tmp_path / "s.zarr", client=client).eer > 0.3


def test_folds_of_a_large_corpus_are_a_sample_and_say_so(tmp_path, client):
    write_folder(tmp_path / "c", recordings=5)
    settings = {"max_labels": 4, "max_recordings": 3}
    summary = gmia_dist.run(tmp_path / "c", tmp_path / "s.zarr", settings=settings, client=client)
    assert (summary.signatures, summary.scores) == (6, 12 * 4)
    assert "recordings, from 4 of the" in summary.protocol_description
    assert gmia_dist.evaluate(tmp_path / "s.zarr", protocol="none", client=client).eer is None


def test_a_held_out_recording_does_not_inform_the_background_model(tmp_path, client):
    write_voices(tmp_path / "c", 3, 2)
    options = {"preset": "speech-paper", "protocol": "alternate", "client": client}
    gmia_dist.run(tmp_path / "c", tmp_path / "s.zarr", **options)
    before = scores_of(tmp_path / "s.zarr")
    first, *_, changed = sorted((tmp_path / "c").glob("*/*"))
    changed.write_bytes(first.read_bytes())
    gmia_dist.run(tmp_path / "c", tmp_path / "s.zarr", **options)
    for pair, (score, _) in scores_of(tmp_path / "s.zarr").items():
        same = score == pytest.approx(before[pair][0], abs=1e-6)
        assert same != pair[0].startswith(changed.parent.name)


def test_a_trial_list_is_scored_as_listed(tmp_path, client):
    write_folder(tmp_path / "c", "abc")
    listed = ["0 b/1.npy a/2.npy", "1 a/0.npy a/1.npy", "0 a/1.npy c/0.npy", "1 a/0.npy a/2.npy"]
    (tmp_path / "trials.txt").write_text("\n".join(listed))
    summary = gmia_dist.run(
        tmp_path / "c",
        tmp_path / "s.zarr",
        trials=tmp_path / "trials.txt",
        settings=COSINE,
        client=client,
    )
    assert (summary.eer, summary.identification_rate, summary.duplicates) == (0, None, [])
    assert list(scores_of(tmp_path / "s.zarr").items()) == [
        ((b, a), (cosine((a[0], [int(a[2])]), (b[0], [int(b[2])])), target))
        for target, a, b in map(str.split, listed)
    ]
    gmia_dist.score(tmp_path / "s.zarr", probes=tmp_path / "c", client=client)
    assert {target for _, target in scores_of(tmp_path / "s.zarr").values()} == {""}


def test_no_probe_informs_the_model_from_the_other_side_or_as_a_copy(tmp_path, client):
    write_voices(tmp_path / "c", 3, 3)
    options = {"preset": "speech-paper", "settings": {"listed": True}, "client": client}
    trials, scores = "1 speaker00/0 speaker00/1\n0 speaker01/0 speaker00/1\n", []
    for name in "plain", "leaky":
        (listed := tmp_path / f"{name}.txt").write_text(trials)
        gmia_dist.run(tmp_path / "c", store := tmp_path / f"{name}.zarr", trials=listed, **options)
        scores.append(scores_of(store)["speaker00/1.wav", "speaker00/0"][0])
        trials += "1 speaker00/1 speaker00/1\n"
        shutil.copy(tmp_path / "c/speaker00/1.wav", tmp_path / "c/speaker00/copy.wav")
    assert scores[0] == pytest.approx(scores[1], abs=1e-6)


@pytest.mark.parametrize("asked", [False, True])
def test_listed_files_inform_the_model_only_if_asked(tmp_path, client, asked):
    write_voices(tmp_path / "c", 3, 3)
    names = [str(path.relative_to(tmp_path / "c")) for path in sorted(tmp_path.glob("c/*/*"))]
    (tmp_path / "t.txt").write_text(f"1 {names[0]} {names[1]}\n0 {names[3]} {names[4]}\n")
    options = {"preset": "speech-paper", "trials": tmp_path / "t.txt", "client": client}
    scores = []
    for _ in range(2):
        gmia_dist.run(tmp_path / "c", tmp_path / "s.zarr", settings={"listed": asked}, **options)
        scores.append(scores_of(tmp_path / "s.zarr")[names[1], names[0]][0])
        (tmp_path / "c" / names[3]).write_bytes((tmp_path / "c" / names[8]).read_bytes())
    assert (scores[0] != pytest.approx(scores[1], abs=1e-6)) == asked
