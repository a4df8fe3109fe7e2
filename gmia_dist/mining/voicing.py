"""Where a voice sounds: where the low spectrum is a comb of harmonics, whatever its level."""

import numpy as np
import soxr
from numpy.typing import NDArray
from scipy.fft import irfft, rfft
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from gmia_dist.scoring.method import Floats

RATE, LOW_RATE = 16000, 4000  # Hz, of the samples given and of those used
LENGTH, HOP, SIZE = 192, 40, 256  # samples: a frame of 48 ms every 10 ms, and its transform
ENVELOPE = 25  # bins, 390 Hz: wider than the spacing of harmonics
BAND = np.s_[5:90]  # bins, 80 to 1,400 Hz
PERIODS = np.s_[20:135]  # in half samples: pitches from 400 down to 60 Hz
STEADY = 5  # frames that a pitch must last, and half samples by which it may glide meanwhile
COMB = 0.22  # the depth of a voice's comb. Noise has about 0.1, and a clear vowel over 0.5


def voiced(samples: Floats, count: int) -> NDArray[np.bool_]:
    """Whether each of the first `count` hundredths of a second is voiced."""
    low = np.pad(soxr.resample(samples, RATE, LOW_RATE), (HOP, 2 * LENGTH))
    frames = np.lib.stride_tricks.sliding_window_view(low, LENGTH)[::HOP][:count]
    spectra = np.abs(rfft(frames * np.hanning(LENGTH).astype(np.float32), SIZE))
    envelopes = np.maximum(uniform_filter1d(spectra, ENVELOPE), np.finfo(np.float32).tiny)
    ripples = np.zeros_like(spectra)
    ripples[:, BAND] = spectra[:, BAND] / envelopes[:, BAND] - 1
    combs = irfft(ripples, 2 * SIZE)[:, PERIODS] * (SIZE / (BAND.stop - BAND.start))
    return uniform_filter1d(maximum_filter1d(combs, STEADY), STEADY, axis=0).max(axis=1) > COMB
