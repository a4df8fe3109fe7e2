"""Speech as a worse channel would give it: a telephone line, a codec, a room or a noisy place."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from gmia_dist.errors import InputError

Samples = NDArray[Any]  # float32, or complex64 for a spectrum

LINE_EDGES = ((150, 400), (3100, 3800))  # Hz: the ranges of a line's lowest and highest frequency
LINE_SNR = (15, 40)  # dB
CODEC_EDGES = ((50, 250), (3400, 7500))  # Hz
CODEC_FRAME = 0.02  # seconds
CODEC_STEP = (0.3, 1.5)  # of the quantiser, relative to the level of a coefficient's band
ECHO_SECONDS = (0.2, 1.0)  # in which an echo falls by 60 dB
DIRECT_TO_ECHO = (-8, 5)  # dB
ROOM_SNR = (0, 20)  # dB
NOISE_SNR = (0, 18)  # dB


def simulate(samples: ArrayLike, rate: int, kind: str, seed: int = 0) -> Samples:
    """Mono audio through one channel of a kind in `KINDS`, which the seed draws.

    The result has the same rate, length and peak level.
    """
    sound = np.asarray(samples, dtype=np.float32)
    if kind not in KINDS:
        raise InputError(f"the kind of channel is one of {', '.join(KINDS)}, not {kind!r}")
    if sound.ndim != 1 or not np.isfinite(sound).all() or rate < 8000:
        raise InputError("a channel takes a row of finite samples, at 8000 Hz or more")
    if not (peak := np.abs(sound).max(initial=0)):
        return sound.copy()
    # Filters work on one Fourier transform. Its length is a fast one, and leaves room for echoes.
    needed = len(sound) + (rate * 2 // 3 if kind == "room" else rate // 20)
    unit = 1 << (needed.bit_length() - 4)
    size = unit * min(n for n in (8, 9, 10, 12, 15, 16) if n * unit >= needed)
    padded = np.pad(sound / peak, (0, size - len(sound)))
    heard = KINDS[kind](padded, len(sound), rate, np.random.default_rng(seed))[: len(sound)]
    return heard * (peak / np.abs(heard).max())


def _line(sound: Samples, length: int, rate: int, rng: Generator) -> Samples:
    """An overdriven microphone, an uneven response, hiss, and the voice band."""
    spectrum = _spectrum(np.tanh(rng.uniform(0.3, 3) * sound))
    hertz = _hertz(sound, rate)
    band = _band(hertz, LINE_EDGES, rng.uniform(3, 8), rng)
    spectrum *= band * _colour(hertz, rng, ripple=3, slope=rng.normal(0, 2))
    hiss = _hiss(band * _colour(hertz, rng, ripple=2, slope=rng.uniform(-3, 1)), rng)
    return _mixed(spectrum, hiss, rng.uniform(*LINE_SNR), length)


def _codec(sound: Samples, length: int, rate: int, rng: Generator) -> Samples:
    """A transform coder that is short of bits: it keeps each band's level, and little detail."""
    band = _band(_hertz(sound, rate), CODEC_EDGES, 15, rng)
    sound = np.fft.irfft(_spectrum(sound) * band, norm="ortho")
    hop = round(CODEC_FRAME * rate / 16) * 8
    window = np.sin(np.pi * (np.arange(2 * hop, dtype=np.float32) + 0.5) / (2 * hop))
    halves = np.pad(sound, (hop, hop + -len(sound) % hop)).reshape(-1, hop)
    spectra = _spectrum(np.hstack([halves[:-1], halves[1:]]) * window)[:, :hop]
    bands = np.ascontiguousarray(spectra).view(np.float32).reshape(len(spectra), -1, 16)
    levels = np.sqrt(np.vecdot(bands, bands) / 16)[..., None] + 1e-9
    steps = rng.uniform(*CODEC_STEP) * levels**0.8 * levels.max(axis=1, keepdims=True) ** 0.2
    coded = np.round(bands / steps) * steps
    coded *= np.exp(0.15 * rng.standard_normal(levels.shape, np.float32))  # levels are coarse too
    frames = np.fft.irfft(coded.reshape(len(coded), -1).view(np.complex64), 2 * hop) * window
    return (frames[:-1, hop:] + frames[1:, :hop]).ravel()


def _room(sound: Samples, length: int, rate: int, rng: Generator) -> Samples:
    """The direct sound, a few reflections, a dull echo that dies away, and a steady noise."""
    hertz, decay = _hertz(sound, rate), rng.uniform(*ECHO_SECONDS) * rate
    taps = np.arange(int(decay * 2 / 3), dtype=np.float32)
    echo = rng.standard_normal(len(taps), np.float32) * np.exp(-6.9 / decay * taps)
    echo[: int(rng.uniform(0.002, 0.015) * rate)] = 0
    echo[rng.integers(rate // 500, rate // 25, 6)] += rng.normal(0, 6, 6)
    response = _spectrum(np.pad(echo, (0, len(sound) - len(echo))))
    response *= _colour(hertz, rng, ripple=1, slope=rng.uniform(-1.5, 0.5))
    response *= 10 ** (-rng.uniform(*DIRECT_TO_ECHO) / 20) / _level(response[: len(hertz) // 4])
    spectrum = _spectrum(sound) * (1 + response) * _colour(hertz, rng, 2, rng.normal(0, 1))
    noise = _hiss(_colour(hertz, rng, ripple=3, slope=rng.uniform(-7, 0)), rng)
    return _mixed(spectrum, noise, rng.uniform(*ROOM_SNR), length)


def _noise(sound: Samples, length: int, rate: int, rng: Generator) -> Samples:
    """A noise of any colour that swells and fades, as of traffic or machines."""
    colour = _colour(_hertz(sound, rate), rng, ripple=5, slope=rng.uniform(-7, 1))
    noise = np.fft.irfft(_hiss(colour, rng), norm="ortho")
    knots = rng.normal(0, rng.uniform(0, 0.6), 2 + 3 * len(sound) // rate)
    noise *= _stretched(np.exp(knots), len(noise))
    gain = _level(sound[:length]) / _level(noise[:length]) * 10 ** (-rng.uniform(*NOISE_SNR) / 20)
    return sound + gain * noise


KINDS: dict[str, Callable[[Samples, int, int, Generator], Samples]] = {
    "line": _line,
    "codec": _codec,
    "room": _room,
    "noise": _noise,
}


def _spectrum(sound: Samples) -> Samples:
    return np.fft.rfft(sound, norm="ortho")  # the default norm would go through float64


def _hertz(sound: Samples, rate: int) -> Samples:
    return np.arange(len(sound) // 2 + 1, dtype=np.float32) * (rate / len(sound))


def _level(values: Samples) -> float:
    return float(np.linalg.norm(values)) / len(values) ** 0.5 + 1e-20


def _stretched(knots: Samples, length: int) -> Samples:
    """A curve through evenly spaced knots, in steps of 8 values, which is quicker."""
    places = np.linspace(0, len(knots) - 1, -(-length // 8))
    return np.interp(places, np.arange(len(knots)), knots).astype(np.float32).repeat(8)[:length]


def _colour(hertz: Samples, rng: Generator, ripple: float, slope: float) -> Samples:
    """A smooth random gain: `ripple` dB every 400 Hz, on a `slope` in dB for each octave."""
    grid = np.arange(0, hertz[-1] + 25, 25)
    knots = np.interp(grid / 400, range(64), rng.normal(0, ripple, 64))
    return _stretched(10 ** ((knots + slope * np.log2(0.1 + grid / 1000)) / 20), len(hertz))


def _band(
    hertz: Samples, edges: tuple[tuple[int, int], ...], order: float, rng: Generator
) -> Samples:
    """A band-pass with Butterworth's skirts, and nothing far above it."""
    low, high = (rng.uniform(*edge) for edge in edges)
    grid = np.linspace(1, hertz[-1], 1000)
    gain = ((1 + (low / grid) ** 8) * (1 + np.minimum(grid / high, 3) ** (4 * order))) ** -0.5
    return _stretched(gain * (grid < max(4000, 1.1 * high)), len(hertz))


def _hiss(gain: Samples, rng: Generator) -> Samples:
    """The spectrum of a noise. Summed over so many frequencies, its samples are Gaussian."""
    return (rng.random(2 * len(gain), np.float32) - np.float32(0.5)).view(np.complex64) * gain


def _mixed(speech: Samples, noise: Samples, snr: float, length: int) -> Samples:
    """The samples of two spectra, of which the speech fills only the first `length`."""
    gain = _level(speech) / _level(noise) * (2 * len(speech) / length) ** 0.5 * 10 ** (-snr / 20)
    return np.fft.irfft(speech + gain * noise, norm="ortho")
