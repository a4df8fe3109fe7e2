"""Short-time spectra in float32."""

from functools import cache

import numpy as np

from gmia_dist.scoring.method import Floats


def magnitude_spectra(frames: Floats, bins: int | None = None) -> Floats:
    """The first `bins` magnitudes of each Hann-windowed frame's Fourier transform."""
    # With the default norm, NumPy converts to float64 and back, which takes several times as long.
    return np.abs(np.fft.rfft(frames * _hann(frames.shape[1]), norm="ortho")[:, :bins])


@cache
def _hann(length: int) -> Floats:
    return np.hanning(length).astype(np.float32)
