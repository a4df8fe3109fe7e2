"""Channels that the product does not simulate: real codecs, a hall with babble, and handsets.

Each takes samples at `RATE`, a generator that draws the channel, and other people's speech.
"""

import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import av
import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import signal

Samples = NDArray[Any]
Channel = Callable[[Samples, Generator, Sequence[Samples]], Samples]

RATE = 16000
# encoder, decoder, sample rate, bits a second
CODECS = [
    ("libopus", "opus", 8000, 6000),
    ("libopus", "opus", 16000, 10000),
    ("libmp3lame", "mp3", 8000, 8000),
    ("g723_1", "g723_1", 8000, 6300),
    ("aac", "aac", 16000, 12000),
]
G711 = ("pcm_mulaw", "pcm_mulaw", 8000, 64000)
IMAGES = np.indices((29, 29, 29)).reshape(3, -1).T - 14  # of a hall, in its walls


def codec(samples: Samples, rng: Generator, others: Sequence[Samples]) -> Samples:
    """Through one of `CODECS`."""
    return _coded(samples, *CODECS[rng.integers(len(CODECS))])


def hall(samples: Samples, rng: Generator, others: Sequence[Samples]) -> Samples:
    """Across a room, by the method of images, while five of `others` talk 10 to 20 dB lower."""
    size = rng.uniform([4, 3, 2.5], [10, 7, 4])
    mouth, ear = rng.uniform(0.1, 0.9, (2, 3)) * size
    metres = np.linalg.norm(IMAGES * size + np.where(IMAGES % 2, size - mouth, mouth) - ear, axis=1)
    gains = (-rng.uniform(0.7, 0.88)) ** np.abs(IMAGES).sum(axis=1) / metres
    echo = np.bincount(((metres - metres.min()) / 343 * RATE).astype(int), gains)
    heard = signal.fftconvolve(samples, echo)[: len(samples)]
    talkers = [np.resize(others[n], len(heard)) for n in rng.choice(len(others), 5)]
    return _mixed(heard, np.sum([each / each.std() for each in talkers], 0), rng.uniform(10, 20))


def line(samples: Samples, rng: Generator, others: Sequence[Samples]) -> Samples:
    """A handset with three resonances, hiss and mains hum 20 to 35 dB lower, and G.711."""
    heard = samples
    for hertz in rng.uniform(400, 3200, 3):
        resonance = signal.lfilter(*signal.iirpeak(hertz, rng.uniform(1, 4), RATE), heard)
        heard = heard + (10 ** (rng.uniform(-9, 9) / 20) - 1) * resonance
    hum = signal.sawtooth(2 * np.pi * rng.choice([50, 60]) / RATE * np.arange(len(heard)))
    band = signal.ellip(4, 1, 40, [300, 3400], "bandpass", fs=RATE, output="sos")
    heard, noise = signal.sosfilt(band, [heard, rng.standard_normal(len(heard)) + 3 * hum])
    return _coded(_mixed(heard, noise, rng.uniform(20, 35)), *G711)


def read(path: Path, seconds: float | None = None) -> Samples:
    """The start of a mono file, at `RATE`."""
    with soundfile.SoundFile(path) as file:
        samples = file.read(round(seconds * file.samplerate) if seconds else -1, "float32")
        return np.asarray(soxr.resample(samples, file.samplerate, RATE))


def degraded(
    path: Path,
    channel: Channel,
    folder: Path,
    others: Sequence[Samples] = (),
    seconds: float | None = None,
) -> Path:
    """A copy in `folder`, through a channel that the file's name draws. An earlier one is kept."""
    if not (copy := folder / f"{path.stem}.flac").exists():
        rng = np.random.default_rng(zlib.crc32(path.stem.encode()))
        heard = channel(read(path, seconds), rng, others)
        folder.mkdir(exist_ok=True)
        soundfile.write(draft := folder / "draft.flac", heard / 2 / np.abs(heard).max(), RATE)
        draft.replace(copy)
    return copy


def _mixed(speech: Samples, noise: Samples, decibels: float) -> Samples:
    return np.asarray(speech + noise * speech.std() / noise.std() * 10 ** (-decibels / 20))


def _coded(samples: Samples, name: str, decoder_name: str, rate: int, bits: int) -> Samples:
    encoder: Any = av.CodecContext.create(name, "w")
    encoder.sample_rate, encoder.bit_rate, encoder.layout = rate, bits, "mono"
    encoder.format = encoder.codec.audio_formats[0]
    levelled = (samples[None] / 2 / np.abs(samples).max()).astype(np.float32)
    frame = av.AudioFrame.from_ndarray(levelled, "flt", "mono")
    frame.sample_rate, frame.pts = RATE, 0
    packets = [*encoder.encode(frame), *encoder.encode(None)]
    decoder: Any = av.CodecContext.create(decoder_name, "r")
    decoder.sample_rate, decoder.layout, decoder.extradata = rate, "mono", encoder.extradata
    frames = [frame for packet in packets for frame in decoder.decode(packet)]
    heard = np.hstack([frame.to_ndarray()[0] for frame in frames]).astype(np.float32)
    return np.asarray(soxr.resample(heard, frames[0].sample_rate, RATE))
