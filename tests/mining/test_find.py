import json

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

import gmia_dist
from gmia_dist.cli import main
from gmia_dist.errors import InputError
from gmia_dist.mining import finding
from gmia_dist.mining.changes import Sound
from gmia_dist.mining.voicing import voiced
from tests.corpora import write_folder, write_manifest

TURN, RATE = 4, 16000


@pytest.fixture(scope="module")
def scene(real_data, tmp_path_factory):
    """A store, a recording of 4 s turns, and who speaks in each: None for a stranger."""
    if not (network := real_data.with_name("models") / "campplus.onnx").exists():
        pytest.skip(f"{network} is not there")
    folder = tmp_path_factory.mktemp("scene")
    readers = [
        [
            path
            for path in sorted(reader.rglob("*.flac"))[:5]
            if soundfile.info(path).duration > TURN
        ]
        for reader in sorted((real_data / "audiobooks").iterdir())[:20]
    ]
    readers = [own for own in readers if len(own) > 3]
    rows = [
        (path, f"Reader {n}", "enroll") for n, own in enumerate(readers[:10]) for path in own[:3]
    ]
    settings = {"network": network, "channel_copies": False}
    manifest, store = write_manifest(folder / "list.csv", rows), folder / "s.zarr"
    gmia_dist.run(manifest, store, preset="speech-neural", settings=settings)
    order = [0, 1, 10, 2, 3, 11, 4, 5]
    turns = [soundfile.read(readers[n][3], TURN * RATE)[0] for n in order]
    soundfile.write(talk := folder / "a talk.flac", np.concatenate(turns), RATE)
    return store, talk, [f"Reader {n}" if n < 10 else None for n in order]


def test_enrolled_people_are_named_and_strangers_are_not(scene, tmp_path):
    store, talk, truth = scene
    words = ["find", str(store), str(talk), "--rttm", str(tmp_path / "out.rttm"), "--json"]
    turns = json.loads(CliRunner().invoke(main, words).stdout)["turns"]
    assert list(turns[0]) == ["file", "start", "end", "label", "score"]
    times = np.arange(0, TURN * len(truth), 0.01)
    named, truth = np.full(len(times), None), np.array(truth)[(times // TURN).astype(int)]
    lines = [line.split() for line in (tmp_path / "out.rttm").read_text().splitlines()]
    for turn, line in zip(turns, lines, strict=True):
        named[(times >= turn["start"]) & (times < turn["end"])] = turn["label"]
        assert [*line[:3], line[7]] == ["SPEAKER", "a_talk", "1", turn["label"].replace(" ", "_")]
        assert float(line[3]) + float(line[4]) == pytest.approx(turn["end"])
    power = np.square(soundfile.read(talk)[0]).reshape(len(times), -1).mean(axis=1)
    named, truth = (each[power > 0.01 * power.mean()] for each in (named, truth))  # not in pauses
    assert (named == truth)[truth.astype(bool)].mean() > 0.9
    assert (named.astype(bool) & (named != truth)).mean() < 0.02


def test_an_interrupted_search_resumes_and_leaves_nothing(scene, monkeypatch):
    store, talk, truth = scene
    monkeypatch.setattr(finding, "PART", 6)
    monkeypatch.setattr(finding, "RESUMABLE", 0)
    search, calls = finding.turns, []

    def failing(*args):
        calls.append(None)
        if len(calls) == 2:
            raise MemoryError
        return search(*args)

    monkeypatch.setattr(finding, "turns", failing)
    with pytest.raises(MemoryError):
        gmia_dist.find(store, f"{talk}#t=12,20")
    found = gmia_dist.find(store, f"{talk}#t=12,20")
    assert len(calls) == 3
    assert [turn.label for turn in found.turns] == truth[3:5]
    times = [time for turn in found.turns for time in (turn.start, turn.end)]
    assert times == pytest.approx([12, 16, 16, 20], abs=0.8)  # pauses may go to nobody
    assert not list((store / "findings").glob("*/*"))


def test_turns_keep_within_their_stretches(scene, monkeypatch):
    store, talk, _ = scene
    monkeypatch.setattr(finding, "STRETCH", 4)  # so that one ends where a turn does
    monkeypatch.setattr(finding, "PAUSE", -100)  # and no two are joined
    times = [
        t for turn in gmia_dist.find(store, f"{talk}#t=1,7").turns for t in (turn.start, turn.end)
    ]
    assert len(times) == 4
    assert [1, *times, 7] == sorted([1, *times, 7])


def test_a_stretch_with_a_speaker_on_each_channel_is_undecided(scene, monkeypatch, tmp_path):
    store, talk, _ = scene
    samples = soundfile.read(talk)[0]
    sides = np.tile(samples, (2, 4)).T.copy()
    sides[: 4 * RATE, 1] = (
        samples[4 * RATE : 8 * RATE]
        * samples[: 4 * RATE].std()
        / samples[4 * RATE : 8 * RATE].std()
    )
    soundfile.write(call := tmp_path / "call.wav", sides, RATE)
    monkeypatch.setattr(finding, "STRETCH", 4)
    found = gmia_dist.find(store, call)
    [(reason, seconds)] = found.undecided.items()
    assert ("channels differ" in reason, seconds, found.unusable) == (True, 4, [])
    assert found.turns[0].label == "Reader 1"


def test_noise_has_no_turns_and_a_broken_file_is_named(scene, client, tmp_path):
    store, noise, broken = scene[0], tmp_path / "noise.wav", tmp_path / "broken.wav"
    soundfile.write(noise, np.random.default_rng(0).normal(0, 0.1, 5 * RATE), RATE)
    broken.write_bytes(b"RIFF")
    found = gmia_dist.find(store, [noise, broken], client=client)
    assert (found.turns, found.speech) == ([], 0)
    assert [each.recording for each in found.unusable] == [str(broken)]
    assert CliRunner().invoke(main, ["find", str(store), str(broken)]).exit_code == 1


def test_it_refuses_to_write_over_its_input_or_to_search_without_voices(scene, tmp_path):
    store, talk, _ = scene
    with pytest.raises(InputError, match="part of the store or of its sources"):
        gmia_dist.find(store, talk, rttm=talk)
    gmia_dist.run(write_folder(tmp_path / "in"), tmp_path / "s.zarr")
    with pytest.raises(InputError, match="holds no voices"):
        gmia_dist.find(tmp_path / "s.zarr", talk)


def test_identify_points_to_find_only_where_there_are_several_voices(scene, real_data):
    store, talk, _ = scene
    paths = sorted(min((real_data / "audiobooks").iterdir()).rglob("*.flac"))[:5]
    alone = np.concatenate([soundfile.read(path)[0] for path in paths]), RATE
    several, one = gmia_dist.identify(store, [talk, alone]).results
    assert "gmia-dist find" in several.hint
    assert one.hint is None


def buzz(seconds, pitch=125):
    return 10.0 * (np.arange(seconds * RATE) % (RATE // pitch) == 0)


@pytest.mark.parametrize("pitch", [80, 125, 320])
def test_a_pitch_is_voiced_at_any_level_and_noise_is_not(pitch):
    noise = np.random.default_rng(0).standard_normal(4 * RATE)
    samples = np.r_[1e-3 * (buzz(2, pitch) + 0.3 * noise[: 2 * RATE]), noise, np.zeros(RATE)]
    found = voiced(samples.astype("f4"), 700)
    assert found[10:190].all()
    assert found[210:].mean() < 0.01


def test_a_rustle_between_turns_is_no_speech():
    rustle = 0.2 * np.random.default_rng(0).standard_normal(4 * RATE)
    pieces = Sound(np.r_[buzz(2), rustle, buzz(2)].astype("f4")).pieces()
    assert (pieces[0][0], pieces[-1][1] // 10) == (0, 80)
    assert not [first for first, last in pieces if first < 520 and last > 280]


def test_a_gallery_of_one_does_not_take_in_strangers_remarks(scene, real_data, tmp_path):
    """Every voice is most like its only label, and each remark lies between that person's turns."""
    readers = sorted((real_data / "audiobooks").iterdir())[20:33]
    own, *others = (sorted(reader.rglob("*.flac")) for reader in readers)
    manifest = write_manifest(tmp_path / "one.csv", [(path, "Ann", "enroll") for path in own[:3]])
    settings = {"network": real_data.with_name("models") / "campplus.onnx", "channel_copies": False}
    gmia_dist.scan(
        manifest, store := tmp_path / "s.zarr", preset="speech-neural", settings=settings
    )
    gmia_dist.enroll(store, background=scene[0])
    turn = soundfile.read(own[3], 2 * RATE, RATE // 2)[0]
    talk = [np.r_[turn, soundfile.read(paths[0], 2 * RATE, RATE // 2)[0]] for paths in others]
    named = np.zeros((len(others), 400), bool)
    for found in gmia_dist.find(store, (np.concatenate(talk), RATE)).turns:
        named.flat[round(found.start * 100) : round(found.end * 100)] = True
    assert named[:, :200].mean() > 0.75
    # The model has met ten people, so one stranger may pass whole.
    assert np.sort(named[:, 200:].mean(axis=1))[:-1].mean() < 0.04


def test_a_change_of_sound_is_placed_to_a_few_frames():
    noise, at = buzz(5) + np.random.default_rng(0).standard_normal(5 * RATE), 273 * 160
    sound = Sound(np.r_[noise[:at], np.convolve(noise[at:], [0.6, 0, 0, 0.8], "same")].astype("f4"))
    assert min(abs(last - 273) for _, last in sound.pieces()) <= 5
    assert sound.change((0, 300), (300, 500), [12])[0] == pytest.approx((273, 273), abs=6)


def test_labels_that_differ_only_in_white_space_stay_apart_in_rttm():
    assert finding._words(["a b", "a_b"]) == {"a b": "a%20b", "a_b": "a_b"}
