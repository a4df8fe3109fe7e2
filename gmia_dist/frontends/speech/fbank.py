"""Log mel filter banks as Kaldi computes them, which is what speaker networks are trained on."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.scoring.method import Floats

PRE_EMPHASIS = 0.97
LOWEST = 20  # Hz, the lower edge of Kaldi's first filter
FLOOR = np.finfo(np.float32).eps  # of a band's power
WINDOWS = {
    "povey": lambda length: np.hanning(length) ** 0.85,
    "hamming": np.hamming,
    "hann": lambda length: np.hanning(length + 1)[:-1],
}


class Fbank(NamedTuple):
    """The options that differ between toolkits. The rest are Kaldi's defaults, without dither."""

    rate: int = 16000  # Hz
    bands: int = 80
    window: str = "povey"
    frame_ms: int = 25
    hop_ms: int = 10
    librosa: bool = False  # its filters, and frames that keep their mean, as NeMo has them

    @property
    def length(self) -> int:
        return self.rate * self.frame_ms // 1000

    @property
    def hop(self) -> int:
        return self.rate * self.hop_ms // 1000

    @property
    def centres(self) -> NDArray[np.float64]:
        """The frequency at which each band peaks, in Hz."""
        filters = _transform(self)[1]
        return filters.argmax(axis=0) * self.rate / (2 * len(filters) - 2)

    def span(self, frames: NDArray[np.intp]) -> slice:
        """The samples from the first of these frames to the last."""
        return slice(frames.min() * self.hop, frames.max() * self.hop + self.length)

    def frames(self, samples: Floats) -> Floats:
        """A (frames, length) view of the samples, which must fill one frame."""
        return np.lib.stride_tricks.sliding_window_view(samples, self.length)[:: self.hop]

    def __call__(self, frames: Floats) -> Floats:
        """The (frames, bands) log powers."""
        window, filters = _transform(self)
        if not self.librosa:
            frames = frames - frames.mean(axis=1, keepdims=True)
        padded = np.zeros((len(frames), 2 * len(filters) - 2), dtype=np.float32)
        emphasised = padded[:, : self.length]
        emphasised[:, 0] = (1 - PRE_EMPHASIS) * frames[:, 0]
        emphasised[:, 1:] = frames[:, 1:] - PRE_EMPHASIS * frames[:, :-1]
        emphasised *= window
        # With the default norm, NumPy converts to float64 and back, which is several times slower.
        powers = np.abs(np.fft.rfft(padded, norm="ortho")) ** 2
        return np.log(np.maximum(powers @ filters, FLOOR))


@cache
def _transform(fbank: Fbank) -> tuple[Floats, Floats]:
    """The window, and the (bins, bands) filters for an orthonormal Fourier transform."""
    size = 1 << (fbank.length - 1).bit_length()
    hertz = np.fft.rfftfreq(size, 1 / fbank.rate)
    if fbank.librosa:  # triangles of equal area in hertz
        places = hertz
        edges = _slaney_edges(fbank.rate / 2, fbank.bands + 2)
        peaks = 2 / (edges[2:] - edges[:-2])
    else:  # triangles of equal height in mels
        places = np.log1p(hertz / 700)
        edges = np.linspace(np.log1p(LOWEST / 700), places[-1], fbank.bands + 2)
        peaks = np.ones(fbank.bands)
    filters = [np.interp(places, edges[b : b + 3], [0, peak, 0]) for b, peak in enumerate(peaks)]
    window = WINDOWS[fbank.window](fbank.length)
    return window.astype(np.float32), (size * np.transpose(filters)).astype(np.float32, order="C")


def _slaney_edges(highest: float, count: int) -> NDArray[np.float64]:
    """Frequencies evenly spaced on a scale with 15 steps to 1 kHz, then 27 to a factor of 6.4."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(highest / 1000) / step, count)
    return np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
