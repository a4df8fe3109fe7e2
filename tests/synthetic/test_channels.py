import numpy as np
import pytest
from scipy.signal import welch

from gmia_dist.errors import InputError
from gmia_dist.synthetic import channels
from gmia_dist.synthetic.channels import KINDS, simulate

RATE = 16000
HISS = np.random.default_rng(0).standard_normal(2 * RATE).astype(np.float32)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("rate", "length"), [(8000, 801), (RATE, RATE), (44100, 30000), (RATE, 3)])
def test_a_seed_draws_one_channel_that_keeps_length_and_peak(kind, rate, length):
    sound = HISS[:length]
    first, again, other = (simulate(sound, rate, kind, seed) for seed in (2**63, 2**63, 1))
    assert (first.shape, first.dtype) == (sound.shape, np.float32)
    assert np.abs(first).max() == pytest.approx(np.abs(sound).max())
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("seed", range(5))
def test_a_line_passes_the_voice_band_alone(seed):
    hertz, power = welch(simulate(HISS, RATE, "line", seed), RATE)
    assert power[hertz > 4300].sum() < 1e-6 * power[(hertz > 300) & (hertz < 3400)].sum()


def test_an_echo_dies_away_at_its_rate(monkeypatch):
    monkeypatch.setattr(channels, "ECHO_SECONDS", (0.6, 0.6))
    monkeypatch.setattr(channels, "ROOM_SNR", (200, 200))
    heard = simulate(np.eye(1, RATE)[0], RATE, "room")
    early, late = (heard[at : at + 1600].std() for at in (1600, 4800))  # 0.2 s apart
    assert 20 * np.log10(early / late) == pytest.approx(20, abs=2)


def test_noise_comes_at_its_ratio(monkeypatch):
    monkeypatch.setattr(channels, "NOISE_SNR", (10, 10))
    heard = simulate(HISS, RATE, "noise")
    speech = HISS * (heard @ HISS) / (HISS @ HISS)
    assert 20 * np.log10(speech.std() / (heard - speech).std()) == pytest.approx(10, abs=0.5)


def test_a_codec_with_bits_enough_changes_only_levels(monkeypatch):
    monkeypatch.setattr(channels, "CODEC_STEP", (1e-3, 1e-3))
    tone = np.sin(2 * np.pi * 1000 * np.arange(RATE) / RATE)
    assert np.corrcoef(simulate(tone, RATE, "codec"), tone)[0, 1] > 0.98


@pytest.mark.parametrize(
    "arguments", [(HISS, RATE, "attic"), ([[1, 2]], RATE, "line"), ([np.nan], RATE, "line")]
)
def test_bad_input_is_refused(arguments):
    with pytest.raises(InputError, match="channel"):
        simulate(*arguments)
