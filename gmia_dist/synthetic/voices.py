"""Source-filter speakers, each recording heard through a channel of its own."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

RATE = 16000  # Hz
SYLLABLE = 3200  # samples
VOWELS = np.array(  # the first five formants, Hz
    [
        [730, 1090, 2440, 3500, 4500],
        [270, 2290, 3010, 3600, 4600],
        [300, 870, 2240, 3400, 4400],
        [530, 1840, 2480, 3550, 4550],
        [570, 840, 2410, 3450, 4450],
        [660, 1720, 2410, 3500, 4500],
    ]
)
BANDWIDTHS = np.array([80, 100, 140, 200, 260])  # Hz
FREQUENCIES = np.fft.rfftfreq(SYLLABLE, 1 / RATE)
PAUSES = 0.15  # the share of syllables that are left out


class Voice(NamedTuple):
    """What stays the same in all of a speaker's recordings."""

    pitch: float  # Hz
    vowels: NDArray[np.float64]  # (vowels, frequencies): the gain of the vocal tract


def write_voices(
    folder: Path, speakers: int, recordings: int, seed: int = 0, seconds: float = 3.0
) -> None:
    """Write `<label>/<n>.wav` for each speaker and recording.

    A file depends only on the seed, its two numbers and its length, so a corpus can be extended.
    """
    for speaker in range(speakers):
        voice = draw_voice(np.random.default_rng([seed, speaker]))
        home = folder / f"speaker{speaker:02d}"
        home.mkdir(parents=True, exist_ok=True)
        for number in range(recordings):
            samples = speak(voice, seconds, np.random.default_rng([seed, speaker, number + 1]))
            soundfile.write(home / f"{number}.wav", samples, RATE, subtype="PCM_16")


def draw_voice(rng: np.random.Generator) -> Voice:
    """A pitch, a vocal tract's length, an accent and a timbre."""
    formants = VOWELS * rng.uniform(0.9, 1.2) * rng.normal(1, 0.03, VOWELS.shape)
    ratio = FREQUENCIES / formants[..., None]
    resonances = 1 / np.hypot(1 - ratio**2, ratio * (BANDWIDTHS / formants)[..., None])
    glottis = 1 / np.hypot(1, FREQUENCIES / 300)
    return Voice(rng.uniform(90, 250), resonances.prod(axis=1) * glottis * _ripple(rng, 60, 3))


def speak(voice: Voice, seconds: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """Random syllables with a wandering pitch, through a random filter, with noise."""
    length = round(seconds * RATE)
    count = length // SYLLABLE + 1
    time = np.arange(count * SYLLABLE) / SYLLABLE
    pitch = voice.pitch * np.interp(time, np.arange(count + 1), rng.normal(1, 0.06, count + 1))
    pulses = np.diff(np.cumsum(pitch / RATE) % 1, prepend=0)
    source = (pulses + rng.normal(0, 0.01, len(pulses))).reshape(count, SYLLABLE)
    gains = voice.vowels[rng.integers(len(VOWELS), size=count)] * _ripple(rng, 7, 2)
    syllables = np.fft.irfft(np.fft.rfft(source) * gains) * np.hanning(SYLLABLE) ** 0.5
    syllables /= syllables.std(axis=1, keepdims=True)
    syllables[1:][rng.random(count - 1) < PAUSES] = 0
    samples = syllables.ravel()[:length] + rng.normal(0, 10 ** (-rng.uniform(25, 40) / 20), length)
    return samples * rng.uniform(0.2, 0.9) / np.abs(samples).max()


def _ripple(rng: np.random.Generator, knots: int, decibels: float) -> NDArray[np.float64]:
    """A random frequency response, drawn at evenly spaced knots."""
    grid = np.linspace(0, RATE / 2, knots)
    return 10 ** (np.interp(FREQUENCIES, grid, rng.normal(0, decibels, knots)) / 20)
