import numpy as np
import pytest

from gmia_dist.errors import UnusableError
from gmia_dist.frontends.speech.presence import spoken
from gmia_dist.synthetic.channels import KINDS, simulate
from gmia_dist.synthetic.voices import RATE, draw_voice, speak

TIME = np.arange(7 * RATE) / RATE
HISS = np.random.default_rng(0).standard_normal(len(TIME))
KEYS = np.random.default_rng(0).choice([697, 770, 852, 941], 35).repeat(RATE // 5)


def tone(hertz):
    return np.sin(2 * np.pi * hertz * TIME)


NOT_SPEECH = {
    "white noise": HISS,
    "dither": np.round(HISS / 2) / 2**15,
    "rumble": np.cumsum(HISS),
    "hum": sum(tone(50 * n) / n for n in range(1, 30)) + HISS / 100,
    "a tone": tone(1000),
    "ringing": (tone(440) + tone(480)) * (TIME % 3 < 1) + HISS / 50,
    "key tones": (tone(KEYS) + tone(1336)) * (TIME % 0.2 < 0.14) + HISS / 100,
    "bursts of hiss": HISS * (TIME % 1 < 0.4),
    "swelling hiss": HISS * (1 + tone(4)),
    "clicks": (HISS > 3.5) + HISS[::-1] / 1000,
}


def voice(seed, seconds):
    rng = np.random.default_rng(seed)
    return speak(draw_voice(rng), seconds, rng).astype(np.float32)


@pytest.mark.parametrize("seconds", [1, 7])
@pytest.mark.parametrize("name", NOT_SPEECH)
def test_what_is_not_speech_is_unusable(name, seconds):
    with pytest.raises(UnusableError, match="no speech"):
        list(spoken([NOT_SPEECH[name][: seconds * RATE].astype(np.float32)], RATE))


@pytest.mark.parametrize("kind", KINDS)
def test_voices_are_found_through_every_channel(kind):
    heard = [simulate(voice(seed, 3), RATE, kind, seed) for seed in range(10)]
    assert len(list(spoken(heard, RATE))) == 10


def test_one_syllable_counts_and_pieces_without_speech_are_dropped():
    syllable, hiss = voice(0, 0.2), HISS.astype(np.float32)
    assert [len(piece) for piece in spoken([hiss, syllable, hiss], RATE)] == [len(syllable)]
