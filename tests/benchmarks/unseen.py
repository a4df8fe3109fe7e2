"""Channels that the product does not simulate: real codecs, and a box-shaped hall with babble."""

import itertools

import av
import numpy as np
import soxr
from scipy.signal import fftconvolve

RATE = 16000
# encoder, decoder, sample rate, bits a second
CODECS = [
    ("libopus", "opus", 8000, 6000),
    ("libopus", "opus", 16000, 10000),
    ("libmp3lame", "mp3", 8000, 8000),
    ("g723_1", "g723_1", 8000, 6300),
    ("aac", "aac", 16000, 12000),
]


def codec(samples, rng, others):
    """Through one of `CODECS`."""
    name, decoder_name, rate, bits = CODECS[rng.integers(len(CODECS))]
    encoder = av.CodecContext.create(name, "w")
    encoder.sample_rate, encoder.bit_rate, encoder.layout = rate, bits, "mono"
    encoder.format = encoder.codec.audio_formats[0]
    frame = av.AudioFrame.from_ndarray(samples[None] / 2 / np.abs(samples).max(), "flt", "mono")
    frame.sample_rate, frame.pts = RATE, 0
    packets = [*encoder.encode(frame), *encoder.encode(None)]
    decoder = av.CodecContext.create(decoder_name, "r")
    decoder.sample_rate, decoder.layout, decoder.extradata = rate, "mono", encoder.extradata
    frames = [frame for packet in packets for frame in decoder.decode(packet)]
    heard = np.hstack([frame.to_ndarray()[0] for frame in frames]).astype(np.float32)
    return soxr.resample(heard, frames[0].sample_rate, RATE)


def hall(samples, rng, others):
    """Across a room, by the method of images, while five of `others` talk 10 to 20 dB lower."""
    size = rng.uniform([4, 3, 2.5], [10, 7, 4])
    mouth, ear = rng.uniform(0.1, 0.9, (2, 3)) * size
    cells = np.array(list(itertools.product(range(-14, 15), repeat=3)))
    metres = np.linalg.norm(cells * size + np.where(cells % 2, size - mouth, mouth) - ear, axis=1)
    gains = (-rng.uniform(0.7, 0.88)) ** np.abs(cells).sum(axis=1) / metres
    echo = np.bincount(((metres - metres.min()) / 343 * RATE).astype(int), gains)
    heard = fftconvolve(samples, echo)[: len(samples)]
    talkers = [np.resize(others[n], len(heard)) for n in rng.choice(len(others), 5)]
    babble = sum(each / each.std() for each in talkers)
    return heard + babble * heard.std() / babble.std() * 10 ** (-rng.uniform(10, 20) / 20)
