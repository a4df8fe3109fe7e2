import io

import numpy as np
import pytest
import soundfile

from gmia_dist.errors import UnusableError
from gmia_dist.frontends.extraction import Source
from gmia_dist.frontends.speech.paper import (
    FADE,
    HOP,
    OFFSET,
    RATE,
    PaperSpeech,
    cut_segments,
    join_intervals,
    log_spectra,
    select_speech,
)
from gmia_dist.scoring.backend import Backend
from tests import arrays


def tone(hertz, seconds=1.0):
    return np.sin(2 * np.pi * hertz * np.arange(int(seconds * RATE)) / RATE).astype(np.float32)


@pytest.fixture
def tones_pass(monkeypatch):
    monkeypatch.setattr("gmia_dist.frontends.speech.paper.spoken", lambda pieces, rate: pieces)


def extract(samples, **settings):
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, format="WAV", subtype="FLOAT")
    return np.concatenate(list(PaperSpeech(**settings).segments(Source(file))))


def seconds_kept(samples, voiced_only):
    return len(select_speech(samples, voiced_only, wanted=1700)) / RATE


def test_silence_and_faint_noise_are_cut():
    noise = np.random.default_rng(0).normal(0, 1e-3, RATE).astype(np.float32)
    samples = np.concatenate([noise, tone(200), 0 * noise, tone(200), noise])
    assert seconds_kept(samples, voiced_only=False) == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(("hertz", "seconds"), [(600, 2), (760, 1), (3000, 1)])
def test_sound_above_the_split_is_unvoiced(hertz, seconds):
    samples = np.concatenate([tone(200), tone(hertz)])
    assert seconds_kept(samples, voiced_only=True) == pytest.approx(seconds, abs=0.05)
    assert seconds_kept(samples, voiced_only=False) == 2


def test_a_long_gap_is_cut_with_fades_and_a_short_one_is_not_cut():
    hops = np.ones((8, HOP), dtype=np.float32)
    long_gap = join_intervals(hops, np.array([1, 0, 0, 0, 0, 0, 1], dtype=bool))
    assert np.array_equal(long_gap, np.r_[np.ones(2 * HOP), FADE, FADE[::-1], np.ones(2 * HOP)])
    short_gap = join_intervals(hops, np.array([1, 1, 0, 0, 1, 1, 1], dtype=bool))
    assert np.array_equal(short_gap, hops.ravel())


@pytest.mark.parametrize(("length", "starts"), [(20, [0, 10]), (25, [0, 10]), (26, [0, 8, 16])])
def test_segments_overlap_only_to_save_over_half_of_one(length, starts):
    segments = cut_segments(np.arange(length, dtype=np.float32), 10)
    assert np.array_equal(segments, np.add.outer(starts, np.arange(10)))


def test_log_spectra_follow_the_papers_steps():
    segments = np.random.default_rng(0).standard_normal((3, 64))
    magnitudes = np.abs(np.fft.rfft(segments * np.hanning(64)))
    maxima = np.array([[row[max(0, k - 1) : k + 2].max() for k in range(33)] for row in magnitudes])
    logs = np.log(maxima + OFFSET * maxima.mean())
    expected = logs - logs.mean(axis=1, keepdims=True)
    np.testing.assert_allclose(log_spectra(segments.astype(np.float32)), expected, atol=1e-5)


@pytest.mark.parametrize(("window", "shape"), [(0.25, (4, 851)), (0.1, (10, 341)), (2, (1, 6801))])
@pytest.mark.usefixtures("tones_pass")
def test_the_window_sets_the_shape(window, shape):
    spectra = extract(tone(200), window=window)
    assert (spectra.shape, spectra.dtype) == (shape, np.float32)


@pytest.mark.parametrize("gain", [1e-12, 1e6])
@pytest.mark.usefixtures("tones_pass")
def test_the_level_does_not_matter(gain):
    samples = tone(200) + np.random.default_rng(0).normal(0, 0.1, RATE)
    np.testing.assert_allclose(extract(samples * gain), extract(samples), atol=1e-3)


@pytest.mark.usefixtures("tones_pass")
def test_a_recording_with_no_voiced_sound_is_still_used():
    assert extract(tone(2000)).argmax(axis=1) == pytest.approx([500] * 4, abs=1)


@pytest.mark.parametrize("samples", [np.zeros(RATE), tone(200, 0.05)])
def test_silent_and_short_recordings_are_unusable(samples):
    with pytest.raises(UnusableError, match="silent"):
        extract(samples)


def enrol(speakers):
    rng, method = np.random.default_rng(0), Backend(PaperSpeech())
    voices = 3 + rng.standard_normal((speakers, 1, 50))
    recordings = list((voices + 0.3 * rng.standard_normal((speakers, 6, 50))).astype(np.float32))
    mean = np.mean(recordings, axis=(0, 1))
    model = arrays.learn(method, [], mean)
    return mean, arrays.signatures(method, [[rows] for rows in recordings], model), model


def test_signatures_are_decorrelated_from_the_mean_and_scored_by_distance():
    mean, signatures, _ = enrol(4)
    np.testing.assert_allclose(signatures @ mean, 0, atol=1e-4)
    distances = ((signatures[:, None] - signatures) ** 2).sum(axis=2)
    scores = PaperSpeech().similarity(0, signatures, signatures)
    np.testing.assert_allclose(scores, -distances, atol=1e-5)
