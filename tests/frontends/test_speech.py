import io

import numpy as np
import pytest
import soundfile
from scipy.fft import dct
from scipy.special import softmax
from scipy.stats import norm

from gmia_dist.errors import UnusableError
from gmia_dist.frontends.extraction import Source
from gmia_dist.frontends.speech import features, sounds
from gmia_dist.frontends.speech.features import BINS, RATE, WIDTH
from gmia_dist.frontends.speech.preset import ROWS, Speech
from gmia_dist.scoring.backend import Backend
from gmia_dist.scoring.method import Recording, unit_rows
from gmia_dist.synthetic.voices import draw_voice, speak, write_voices
from tests import arrays

SPEAKERS = 10
METHOD = Backend(Speech())


def extract(samples):
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, format="WAV", subtype="FLOAT")
    return np.concatenate(list(Speech().segments(Source(file))))


def say(speaker, number, seconds=3):
    voice = draw_voice(np.random.default_rng(speaker))
    return speak(voice, seconds, np.random.default_rng([speaker, number + 1]))


def score(probes, groups, model, method=METHOD):
    return arrays.score(method, [[probe] for probe in probes], groups, model)


@pytest.fixture(scope="module")
def groups():
    return [[extract(say(speaker, n)) for n in range(4)] for speaker in range(SPEAKERS)]


@pytest.fixture(scope="module")
def probes():
    return [extract(say(speaker, 9)) for speaker in range(SPEAKERS)]


@pytest.fixture(scope="module")
def model(groups):
    return arrays.learn(METHOD, groups)


def test_a_tone_shows_at_its_frequency_in_both_parts_of_a_row():
    rows = features.to_rows(np.sin(2 * np.pi * 1000 * np.arange(2 * RATE) / RATE))
    assert (rows.shape, rows.dtype) == ((4, WIDTH), np.float32)
    assert set(features.spectra_of(rows, 1)[:, 1:].argmax(axis=1)) == {1000 * BINS // 4000}
    # 1 kHz is 1000 mel, and the 66 band edges run from 63 to 2814 mel: it is the centre of band 21.
    bands = dct(features.cepstra_of(rows)[0][100], type=3, n=features.BANDS, norm="ortho")
    assert bands.argmax() == 21


@pytest.mark.parametrize("gain", [1e-12, 1e6])
def test_the_level_does_not_matter(gain):
    np.testing.assert_allclose(extract(say(0, 0) * gain), extract(say(0, 0)), atol=1e-2)


@pytest.mark.parametrize("samples", [np.zeros(RATE), say(0, 0, seconds=0.05)])
def test_silent_and_short_recordings_are_unusable(samples):
    with pytest.raises(UnusableError, match="silent"):
        extract(samples)


def test_digital_silence_is_dropped_and_leaves_the_signature(model):
    samples = say(0, 9)
    plain, padded = extract(samples), extract(np.pad(samples, 40 * RATE))
    assert len(padded) <= len(plain) + 1
    first, second = arrays.signatures(METHOD, [[plain], [padded]], model)
    assert first @ second > 0.95  # the frames at the two abrupt edges do change


def test_a_fixed_filter_leaves_the_voice_part(model):
    samples = say(0, 9)
    recordings = [[extract(samples)], [extract(np.convolve(samples, [1, 0, 0, 0.4], "same"))]]
    first, second = unit_rows(arrays.signatures(METHOD, recordings, model)[:, :-BINS])
    assert first @ second > 0.95


@pytest.mark.parametrize(
    "settings", [{}, {"lam": "inf"}, {"spectrum_weight": 0}, {"whiten": False}, {"cohort": False}]
)
def test_speakers_are_identified_and_each_setting_counts(groups, probes, model, settings):
    method = Backend(Speech(**settings))
    scores = score(probes, groups, arrays.learn(method, groups), method)
    assert np.array_equal(scores.argmax(axis=1), np.arange(SPEAKERS))
    assert np.array_equal(scores, score(probes, groups, model)) == (not settings)


def test_a_score_depends_on_its_own_pair_alone(groups, probes, model):
    together = score(probes, groups, model)
    alone = score(probes[3:4], [groups[5][::-1]], model)
    assert alone[0, 0] == pytest.approx(together[3, 5], abs=1e-3)


@pytest.mark.parametrize(("speakers", "recordings"), [(0, 0), (1, 4), (2, 1)])
def test_little_or_no_background_still_tells_speakers_apart(groups, probes, speakers, recordings):
    model = arrays.learn(METHOD, [group[:recordings] for group in groups[:speakers]])
    scores = score(probes[:2], [group[:1] for group in groups[:2]], model)
    assert scores.argmax(axis=1).tolist() == [0, 1]


def test_the_barest_recordings_get_signatures_and_scores():
    click = np.zeros(RATE)
    click[0] = 1
    noise = np.random.default_rng(0).standard_normal(RATE // 10)
    recordings = [features.to_rows(samples) for samples in (click, noise, say(0, 0, seconds=0.1))]
    groups = [[rows] for rows in recordings]
    with np.errstate(divide="raise", invalid="raise"):
        scores = score(recordings, groups, arrays.learn(METHOD, groups))
    assert scores.argmax(axis=1).tolist() == [0, 1, 2]


def test_much_speech_makes_longer_rows_not_more(groups, model):
    long = np.concatenate(groups[0] * 30)
    assert all(ROWS / 4 < len(rows) <= ROWS for rows in Speech().problems([Recording(long)], model))
    assert score([long], groups, model).argmax() == 0


def test_the_picture_spans_the_whole_band(groups, model):
    signature = arrays.signatures(METHOD, groups[:1], model)[0]
    picture = Speech().picture(signature, model)
    up_to_4_khz = np.linspace(0, Speech.hertz, len(picture)) < 4000
    assert np.array_equal(picture[up_to_4_khz], signature[-BINS:])


@pytest.mark.parametrize("seed", range(3))
def test_segments_that_differ_in_their_last_bits_give_the_same_results(groups, probes, model, seed):
    rng = np.random.default_rng(seed)
    moved = [[r + rng.normal(0, 1e-6, r.shape).astype("f4") for r in group] for group in groups]
    again = arrays.learn(METHOD, moved)
    first, second = (arrays.signatures(METHOD, *each) for each in ((groups, model), (moved, again)))
    assert np.linalg.norm(first - second, axis=1).max() < 1e-4
    np.testing.assert_allclose(score(probes, moved, again), score(probes, groups, model), atol=2e-3)


def test_class_sums_are_those_of_a_gaussian_mixture():
    rng, cues = np.random.default_rng(0), len(sounds.CUES)
    frames = rng.standard_normal((sounds.DIMENSIONS, 100)).astype(np.float32)
    weights, means = np.array([0.3, 0.7]), rng.normal(0, 0.3, (2, cues))
    variances = rng.uniform(0.7, 1.4, (2, cues))
    mixture = sounds.Sounds(sounds._mixture(weights, means, variances), None)
    scaled = frames[sounds.CUES].T / np.sqrt(np.mean(frames[sounds.CUES] ** 2, axis=1))
    likelihoods = norm.logpdf(scaled, means[:, None], np.sqrt(variances)[:, None]).sum(axis=2)
    shares = softmax(likelihoods + np.log(weights)[:, None], axis=0)
    expected = shares[:, 50:] @ np.vstack([frames, np.ones(100)])[:, 50:].T
    np.testing.assert_allclose(mixture.sums(frames, 50)[1], expected, atol=1e-3)


def test_a_synthetic_corpus_can_be_extended(tmp_path):
    write_voices(tmp_path / "small", 1, 1, seconds=1)
    write_voices(tmp_path / "large", 2, 3, seconds=1)
    files = sorted((tmp_path / "large").glob("*/*.wav"))
    assert len({file.read_bytes() for file in files}) == 6
    assert files[0].read_bytes() == (tmp_path / "small/speaker00/0.wav").read_bytes()
    assert soundfile.info(files[0]).duration == 1
