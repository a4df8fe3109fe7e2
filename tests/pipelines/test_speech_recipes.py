from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.signal import welch

import gmia_dist
from pipelines import unseen
from tests.corpora import write_manifest
from tests.networks import peak_network


def lay_out(voices, folder, name, **format):
    """Copy the voices to the paths that `name(speaker, recording)` gives."""
    for speaker, home in enumerate(sorted(voices.iterdir())):
        for number, source in enumerate(sorted(home.iterdir())):
            path = folder / name(speaker, number)
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, *soundfile.read(source), **format)
    return folder


def test_table_2_finds_the_sections_of_ntimit(voices, tmp_path, table, out):
    homes = ["TEST/DR1/MDAB0", "TEST/DR2/FAKS0", "TEST/DR2/MABW0"]
    homes += ["TRAIN/DR1/FCJF0", "train/dr3/madc0", "TRAIN/DR8/MBCG0"]
    names = ["SA1.WAV", "SA2.WAV", "SI648.WAV", "sx37.wav"]
    tree = lay_out(
        voices, tmp_path / "ntimit", lambda s, n: f"{homes[s]}/{names[n]}", format="NIST"
    )
    (tree / homes[0] / "SA1.TXT").write_text("0 46797 She had your dark suit")
    (tree / homes[0] / "SA1.WAV.wav").write_bytes((tree / homes[0] / "SA1.WAV").read_bytes())

    rows = [row for row in table("ntimit", tree) if row[2] == "GMIA"]
    assert [row[:2] for row in rows] == [["test", "3"], ["male", "4"], ["full", "6"]]
    assert all(float(row[4]) > 50 for row in rows)  # chance is a third or less
    full = gmia_dist.info(out / "full.zarr")
    assert (full.recordings, full.metrics.targets, full.metrics.impostors) == (24, 6, 30)


def test_figure_11_runs_each_window(voices, table, out):
    rows = table("windows", voices, "--window", 250, "--window", 50)
    assert [len(row) for row in rows] == [3] * 4
    assert all(float(row[-1]) < 20 for row in rows)
    assert gmia_dist.open(out / "windows.zarr").sizes["bin"] == 1700 // 2 + 1


def test_signatures_of_one_speaker_agree_across_channels(voices, table, out):
    same, different = (float(row[1].split()[0]) for row in table("channels", voices))
    assert same > different + 0.3
    assert (out / "channels.png").exists()


def test_librispeech_keeps_chapters_apart_and_degrades_only_probes(voices, tmp_path, table, out):
    def name(speaker, number):
        subset, chapter = "train-clean-5" if speaker == 5 else "dev-clean", 100 + (number > 1)
        chapter = 100 if speaker == 4 else chapter
        return f"{subset}/{speaker}/{chapter}/{speaker}-{chapter}-{number:04}.flac"

    tree = lay_out(voices, tmp_path / "LibriSpeech", name)
    row, _ = table("librispeech", tree, "--preset", "speech", "--no-peers")
    assert len(row) == 4
    assert float(row[1].split(" / ")[1]) < 50
    clean, hall = (pd.read_csv(out / f"{name}.csv") for name in ("audiobooks", "hall"))
    chapters = clean["path"].str.split("/").str[-2]
    assert clean.groupby(["role", chapters]).size().to_dict() == {
        ("background", "100"): 6,
        ("enroll", "100"): 8,
        ("probe", "101"): 8,
    }
    assert ((clean["path"] != hall["path"]) == (clean["role"] == "probe")).all()


def test_speechocean_gives_each_sentence_a_telephone_line(voices, tmp_path, table, out):
    tree = lay_out(voices, tmp_path / "so", lambda s, n: f"WAVE/SPEAKER{s:04}/{s:05}{n:04}.WAV")
    ours, gmm, _ = table("speechocean", tree, "--preset", "speech")
    assert (ours[0], gmm[0]) == ("`speech`", "GMM-UBM")
    assert float(ours[1].split(" / ")[1]) < 50
    assert pd.read_csv(out / "phone.csv")["role"].tolist() == ["enroll", "probe"] * 12


def test_each_step_starts_from_the_presets_own_settings(voices, tmp_path, table, out):
    files = sorted(voices.glob("speaker0[0-2]/[01].wav"))
    rows = [(path, path.parent.name, ["enroll", "probe"][int(path.stem)]) for path in files]
    assert len(table("speech", write_manifest(tmp_path / "few.csv", rows))) == 7
    assert gmia_dist.info(out / "few-speech.zarr").remembered == ["--set", "lam=inf"]


def test_a_line_passes_the_voice_band_and_repeats_for_a_name(tmp_path):
    noise = np.random.default_rng(0).uniform(-1, 1, 2 * unseen.RATE)
    heard = []
    for number, name in enumerate("aab"):
        soundfile.write(path := tmp_path / f"{name}.wav", noise, unseen.RATE)
        heard.append(soundfile.read(unseen.degraded(path, unseen.line, tmp_path / str(number)))[0])
    assert np.array_equal(heard[0], heard[1]) and not np.allclose(heard[0], heard[2], atol=0.05)
    hertz, power = welch(heard[0], unseen.RATE, nperseg=1024)
    outside = power[(hertz < 120) | (hertz > 4200)]
    assert outside.max() < power[(hertz > 400) & (hertz < 3200)].mean() / 100


def test_voxceleb_learns_nothing_from_listed_speakers(voices, tmp_path, cook, out):
    def name(speaker, number):
        return f"id1000{speaker}/video{number}/00001.wav"

    tree, trials = lay_out(voices, tmp_path / "wav", name), tmp_path / "veri_test2.txt"
    pairs = combinations([(speaker, number) for speaker in range(3) for number in range(3)], 2)
    trials.write_text("".join(f"{a[0] == b[0]:d} {name(*a)} {name(*b)}\n" for a, b in pairs))

    assert "9 true matches and 27 impostor" in cook("voxceleb", tree, trials)
    store = gmia_dist.open(out / "voxceleb.zarr")
    background = store["owner"][store["role"] == "background"]
    assert set(background.to_numpy()) == {"id10003", "id10004", "id10005"}


@pytest.mark.parametrize("name", ["ntimit", "windows", "channels", "librispeech", "speechocean"])
def test_a_folder_without_speech_is_refused_by_name(name, tmp_path, cook):
    assert str(tmp_path) in cook(name, tmp_path, status=1)


def test_lopsided_enrolments_are_compared_on_the_same_probes(voices, tmp_path, table, out):
    rows = [
        (path, path.parent.name, "enroll" if path.stem < "2" else "probe")
        for path in sorted(voices.glob("speaker0[0-2]/*.wav"))
    ]
    protocol, network = tmp_path / "protocol.csv", tmp_path / "net.onnx"
    pd.DataFrame(rows, columns=["path", "label", "role"]).to_csv(protocol, index=False)
    network.write_bytes(peak_network())
    assert [len(row) for row in table("lopsided", protocol, "--network", network)] == [4] * 3
    last = gmia_dist.info(out / "lopsided.zarr")
    assert (last.roles["enroll"], last.metrics.targets, last.metrics.impostors) == (6, 6, 12)
    assert soundfile.info(out / "calls/0-long.flac").duration == 20 * 2
