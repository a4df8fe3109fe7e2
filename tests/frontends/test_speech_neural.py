import io
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import kaldi_native_fbank as knf
import numpy as np
import pytest
import soundfile
import soxr
from onnx import helper

import gmia_dist
from gmia_dist.errors import InputError, UnusableError
from gmia_dist.frontends.extraction import Source
from gmia_dist.frontends.speech.embedding import speech_rows
from gmia_dist.frontends.speech.fbank import Fbank
from gmia_dist.frontends.speech.features import BINS
from gmia_dist.frontends.speech.neural import ROWS, SPECTRUM, VOICE, NeuralSpeech
from gmia_dist.frontends.speech.speaker_network import LEVEL, SpeakerNetwork
from gmia_dist.scoring.conditions import NOVELTY
from gmia_dist.scoring.method import Recording, unit_rows
from gmia_dist.synthetic.voices import RATE, draw_voice, speak, write_voices
from tests import arrays
from tests.networks import SHERPA, onnx_file, peak_network

NEMO = {
    "framework": "nemo",
    "feature_normalize_type": "per_feature",
    "window_size_ms": 20,
    "window_stride_ms": 10,
    "window_type": "hann",
    "feat_dim": 64,
}
WESPEAKER = Fbank(window="hamming")


@pytest.fixture(scope="module")
def campplus(real_data):
    if not (path := real_data.with_name("models") / "campplus.onnx").exists():
        pytest.skip(f"{path} does not exist")
    return path


def say(seconds, seed=0):
    rng = np.random.default_rng(seed)
    return speak(draw_voice(rng), seconds, rng).astype(np.float32)


def source(samples, rate=RATE, **fields):
    soundfile.write(file := io.BytesIO(), samples, rate, format="WAV", subtype="FLOAT")
    return Source(file, **fields)


def extract(*sources, content=None):
    extractor = NeuralSpeech().extractor({"network": content or peak_network()})
    return [np.concatenate(list(blocks)) for blocks in extractor(sources)]


def kaldi(samples, fbank):
    options = knf.FbankOptions()
    frames, mels = options.frame_opts, options.mel_opts
    frames.samp_freq, frames.frame_length_ms, frames.dither = fbank.rate, fbank.frame_ms, 0
    frames.window_type, frames.remove_dc_offset = fbank.window, not fbank.librosa
    mels.num_bins, mels.is_librosa, mels.low_freq = fbank.bands, fbank.librosa, 20
    if fbank.librosa:
        mels.low_freq = 0
    online = knf.OnlineFbank(options)
    online.accept_waveform(fbank.rate, samples)
    return np.array([online.get_frame(n) for n in range(online.num_frames_ready)])


@pytest.mark.parametrize(
    ("content", "fbank", "scale", "powers"),
    [
        (peak_network(), Fbank(), 1, 1),
        (peak_network(SHERPA | {"sample_rate": 8000}, shape=(1, "T", 40)), Fbank(8000, 40), 1, 1),
        (peak_network({"framework": "3d-speaker", "normalize_samples": 0}), Fbank(), 2**15, 0),
        (peak_network({"framework": "wespeaker"}), WESPEAKER, 2**15, 1),
        (peak_network({}, "feats"), WESPEAKER, 2**15, 1),
        (
            peak_network(NEMO, shape=("N", 64, "T"), length=["N"]),
            Fbank(RATE, 64, "hann", 20, librosa=True),
            1,
            2,
        ),
    ],
    ids=["3d-speaker", "narrow", "unnormalised", "wespeaker", "wespeaker-export", "nemo"],
)
def test_each_toolkit_gets_the_features_of_kaldi_native_fbank(content, fbank, scale, powers):
    samples = say(1) + 0.01
    samples *= LEVEL / fbank.frames(samples)[::2].std()
    expected = kaldi(samples * scale, fbank)
    network = SpeakerNetwork(content, "net", "auto")
    features = network.features(network.fbank.frames(samples / 300))
    np.testing.assert_allclose(features, expected, atol=5e-3)
    expected -= expected.mean(axis=0) if powers else 0
    expected /= expected.std(axis=0) if powers == 2 else 1
    np.testing.assert_allclose(network.embed([features] * 2), [expected.max(axis=0)] * 2, atol=5e-3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (peak_network({}), "its input is `x`"),
        (peak_network(shape=("N", 3, "T", 112)), "of shape"),
        (peak_network({"framework": "whisper"}), "its framework is 'whisper'"),
        (peak_network({"framework": "nemo"}), "its metadata lack 'window_size_ms'"),
        (peak_network(SHERPA | {"feature_normalize_type": "other"}), "normalised by 'other'"),
        (peak_network(length=["N"]), "length"),
    ],
    ids=range(6),
)
def test_another_kind_of_network_is_refused_by_name(content, cause):
    with pytest.raises(InputError, match=rf"face\.onnx: not a speaker network: .*{cause}"):
        NeuralSpeech(network="face.onnx").extractor({"network": content})


def test_a_partial_pooling_window_is_averaged_over_what_it_holds():
    pool = {"kernel_shape": [40], "strides": [40], "pads": [0, 0], "ceil_mode": 1}
    nodes = [
        helper.make_node("Transpose", ["x"], ["bands"], perm=[0, 2, 1]),
        helper.make_node("AveragePool", ["bands"], ["means"], count_include_pad=1, **pool),
        helper.make_node("ReduceMin", ["means"], ["y"], axes=[2], keepdims=0),
    ]
    content = onnx_file(nodes, {}, {"x": ["N", "T", 80]}, ["y"], {"framework": "3d-speaker"})
    (embedding,) = SpeakerNetwork(content, "net", "auto").embed([np.ones((50, 80), np.float32)])
    np.testing.assert_allclose(embedding, 1)


def test_rows_leave_pauses_out_and_have_few_lengths():
    loud = np.repeat([1, 0, 1, 0, 1], [500, 300, 500, 40, 420]).astype(bool)
    frames = np.random.default_rng(0).normal(size=(len(loud), 400)) * (loud[:, None] + 1e-3)
    rows = speech_rows(frames)
    assert rows.shape == (3, 500)  # 1,420 frames and their edges, in rows of at most 600
    assert set(np.flatnonzero(loud)) <= set(rows.flat)
    assert (np.diff(rows.ravel()) > 0).all()
    assert speech_rows(frames[:8]).tolist() == [[n % 8 for n in range(50)]]


def test_an_unusable_recording_fails_in_its_own_turn():
    hiss = np.random.default_rng(0).normal(0, 0.1, RATE)
    sources = [source(say(2)), source(hiss), Source(io.BytesIO(b"text")), source(say(0.2))]
    found = iter(NeuralSpeech().extractor({"network": peak_network()})(sources))
    assert [block.shape for block in next(found)] == [(1, 80 + BINS)]
    for cause in "no speech", "":
        with pytest.raises(UnusableError, match=cause or None):
            list(next(found))
    np.testing.assert_array_equal(list(next(found)), extract(source(say(0.2))))


def test_memory_does_not_grow_with_a_recording():
    extractor, peaks = NeuralSpeech().extractor({"network": peak_network()}), []
    for minutes in 16, 32:
        long = source(np.tile(say(6), 10 * minutes))
        tracemalloc.start()
        rows = sum(len(block) for blocks in extractor([long]) for block in blocks)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert 8 * minutes < rows < 12 * minutes
    assert peaks[1] < 1.1 * peaks[0]


def test_only_narrowband_audio_has_a_spectrum():
    wide = say(3) + np.random.default_rng(0).normal(0, 0.002, 3 * RATE)
    call = soxr.resample(wide, RATE, 8000)
    found = extract(source(wide), source(call, 8000), source(wide, copy="line"))
    assert [rows[:, SPECTRUM].any() for rows in found] == [False, True, True]


def test_copies_are_bounded_and_seeded():
    assert NeuralSpeech().copies([900]) == [(0, "line"), (0, "room")]
    assert len(NeuralSpeech().copies([1] * 5)) == len(NeuralSpeech().copies([1] * 500)) == 7
    assert NeuralSpeech(channel_copies=False).copies([1, 1]) == []
    one, again, other = extract(*(source(say(40), copy="room", seed=seed) for seed in (1, 1, 2)))
    assert len(one) <= 3
    np.testing.assert_array_equal(one, again)
    assert not np.array_equal(one, other)


def segments(voices, spectra=0):
    return np.hstack([voices, np.broadcast_to(spectra, (len(voices), BINS))], dtype=np.float32)


@pytest.mark.parametrize("rows", [20, 2000])
def test_a_short_clip_counts_beside_a_long_call(rows):
    rng = np.random.default_rng(0)
    voice, clean, line = np.eye(192)[:3]
    call = voice + line + rng.normal(0, 0.03, (rows, 192))
    group = [Recording(segments(call)), Recording(segments([voice + clean]))]
    assert len(NeuralSpeech().problems(group, {})[0]) <= ROWS + 1
    gmia, mean = (
        unit_rows(front_end.backend().enroll([group], {}).signature[:, VOICE])[0] @ (voice + clean)
        for front_end in (NeuralSpeech(), NeuralSpeech(lam="inf"))
    )
    assert mean < 0.8 < 1.05 < gmia  # of the call alone, 0.71; halfway between the two, 1.22


def test_a_matching_spectrum_adds_a_little_and_no_other_takes_any_away():
    rng = np.random.default_rng(0)
    voices, rooms = rng.normal(size=(20, 1, 64)), rng.normal(size=(21, BINS))

    def call(who, where):
        spectra = 0 if where is None else rooms[where] + rng.normal(0, 0.5, (2, BINS))
        return segments(voices[who] + rng.normal(0, 0.5, (2, 64)), spectra)

    labels = [[call(n, n) for _ in range(3)] for n in range(20)]
    probes = [[call(0, 0)], [call(0, 20)], [call(0, None)], [call(1, 0)]]
    fused, alone = (
        arrays.score(method, probes, labels, arrays.learn(method, labels))[:, 0]
        for method in (NeuralSpeech().backend(), NeuralSpeech(spectrum_weight=0).backend())
    )
    np.testing.assert_allclose(fused - alone, [4, 0.5, 0.5, 4], atol=0.5)
    assert np.ptp(alone[:3]) < 1  # whether a probe has a spectrum does not scale its voice's score
    assert fused[3] < fused[1] - 5  # a stranger at the same telephone


@pytest.mark.parametrize(("callers", "unmet"), [(1, True), (5, True), (6, False)])
def test_calls_are_novel_until_enough_real_callers_are_known(callers, unmet):
    rng = np.random.default_rng(0)
    labels = [
        [segments(voice + rng.normal(0, 0.5, (3, 64)), rng.normal(size=(3, BINS)) * (n < callers))]
        for n, voice in enumerate(rng.normal(size=(20, 64)))
    ]
    method, groups = NeuralSpeech().backend(), arrays.as_groups([labels[0], labels[-1]])
    model = arrays.learn(method, labels)
    for made in method.enroll(groups, model).norms, method.probes(groups, model):
        assert (made[:, NOVELTY] > 1).tolist() == [unmet, False]
    assert method.enroll(groups, model).signature[0, SPECTRUM].any() != unmet


def test_a_store_keeps_its_network_for_workers_and_for_later(tmp_path, client):
    write_voices(tmp_path / "c", 6, 3, seconds=2)
    (network := tmp_path / "net.onnx").write_bytes(peak_network())
    store, settings = tmp_path / "s.zarr", {"network": network}
    options = {"preset": "speech-neural", "settings": settings, "client": client}
    assert gmia_dist.run(tmp_path / "c", store, **options).eer < 0.25
    network.unlink()
    found = gmia_dist.identify(store, [tmp_path / "c/speaker03/0.wav"]).results[0]
    assert found.candidates[0].label == "speaker03"
    compared = gmia_dist.compare(store, methods=["cosine", "plda", "pca"], client=client)
    assert [each.eer < 0.4 for each in compared.methods.values()] == [True] * 3


def test_integers_keep_to_the_real_network_whatever_shares_their_batch(real_data, campplus):
    paths = sorted(real_data.glob("audiobooks/*/*/*.flac"))[::60]
    content = campplus.read_bytes()
    extractor = NeuralSpeech().extractor({"network": content})

    def embed(paths, extractor=extractor):
        found = extractor([Source(io.BytesIO(path.read_bytes())) for path in paths])
        return unit_rows(np.concatenate([next(blocks)[:, VOICE] for blocks in found]))

    together = embed(paths)
    with ThreadPoolExecutor(2) as pool:
        alone = np.concatenate(list(pool.map(embed, ([path] for path in paths))))
    np.testing.assert_allclose(together, alone, atol=1e-5)
    exact = embed(paths, NeuralSpeech(precision="float32").extractor({"network": content}))
    assert 0.985 < np.vecdot(together, exact).min() < 0.9999
    # The network on Kaldi's features of the whole recording, pauses and all
    network = SpeakerNetwork(content, "net", "float32")
    whole = network.embed([kaldi(soundfile.read(path)[0], Fbank()) for path in paths])
    assert np.vecdot(exact, unit_rows(np.array(whole))).mean() > 0.97
