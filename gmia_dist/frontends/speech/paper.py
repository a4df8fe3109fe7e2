"""The speech front end of Claussen, Rosca and Damper (2011), section 6.2."""

from collections.abc import Iterator
from functools import cache
from typing import Annotated, ClassVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from gmia_dist.frontends.base import FrontEnd, segments_of
from gmia_dist.frontends.extraction import Source
from gmia_dist.frontends.speech.fourier import magnitude_spectra
from gmia_dist.frontends.speech.presence import SHORTEST, spoken
from gmia_dist.media.audio import read_audio
from gmia_dist.scoring.evidence import Learned
from gmia_dist.scoring.method import Background, Floats, Group, Model, unit_rows

RATE = 6800  # Hz
HOP = 68  # samples: half of a 20 ms interval
SPLIT = 680  # Hz: a voiced interval has more energy below this than above
SILENCE = -30.0  # dB: the kurtosis of a silent interval, relative to the piece's mean power
OFFSET = 0.003  # added to magnitudes before the logarithm, as a fraction of their mean
FADE = np.exp(np.linspace(0, -4, HOP), dtype=np.float32)  # over the 10 ms before a cut
GAINS = np.stack([np.ones_like(FADE), FADE, FADE[::-1]])  # of a hop: as it is, out (1), in (-1)


class PaperSpeech(FrontEnd, frozen=True, kw_only=True):
    """GMIA on log spectra of voiced speech, decorrelated from the mean of all speakers."""

    lam: float | str = "positive"
    window: Annotated[float, msgspec.Meta(ge=0.01, le=2)] = 0.25  # seconds in a segment
    voiced_only: bool = True  # false keeps unvoiced speech too

    medium: ClassVar[str] = "audio"
    wants_mean: ClassVar[bool] = True
    gives_llr: ClassVar[bool] = False
    hertz: ClassVar[float | None] = RATE / 2

    def segments(self, source: Source) -> Iterator[Floats]:
        length = 2 * round(self.window * RATE / 2)
        for samples in spoken(read_audio(source.file, source.view, RATE), RATE):
            if len(speech := select_speech(samples, self.voiced_only, wanted=length)):
                yield log_spectra(cut_segments(speech, length))

    def learn(self, background: Background) -> Learned:
        return Learned({"common": unit_rows(background.mean)})

    def problems(self, group: Group, model: Model) -> list[Floats]:
        spectra, common = segments_of(group), model["common"]
        return [spectra - np.outer(spectra @ common, common)]

    def similarity(self, kind: int, probes: Floats, signatures: Floats) -> Floats:
        scores = (2 * probes) @ signatures.T
        scores -= 2  # -|p - s|^2 = 2 p.s - 2 for unit vectors
        return scores


def select_speech(samples: Floats, voiced_only: bool, wanted: int) -> Floats:
    """The samples without silence and, if asked, without unvoiced sounds (section 6.2.1).

    Unvoiced sounds stay where the voiced ones alone would be fewer than `wanted` samples.
    The result has an arbitrary level, and is empty if there is next to no sound.
    """
    hops = samples[: len(samples) // HOP * HOP].reshape(-1, HOP)
    if hops.size < SHORTEST * RATE or not (peak := np.abs(hops).max()):
        return samples[:0]
    hops = hops / peak  # fourth powers stay within float32 at any level
    squares = hops * hops
    moments, low_band = _interval_weights()
    halves = moments @ squares.T
    power, windowed = halves[:2, :-1] + halves[2:, 1:]
    fourth = np.einsum("ij,ij->i", squares, squares)
    # The fourth cumulant, E x^4 - 3 (E x^2)^2, vanishes for Gaussian noise and for silence.
    kurtosis = np.abs((fourth[:-1] + fourth[1:]) / (2 * HOP) - 3 * power * power)
    keep = kurtosis > (10 ** (SILENCE / 10) * power.sum() / len(power)) ** 2
    if voiced_only:
        # The transform of the MSTAC is the power spectrum of the Hann-windowed interval, so the
        # bins below the split and Parseval's theorem give both energies.
        first, second = (low_band @ hops.T).reshape(2, -1, len(hops))
        low = first[:, :-1] + second[:, 1:]
        voiced = keep & (np.einsum("ij,ij->j", low, low) > windowed / 2)
        if np.count_nonzero(voiced) * HOP >= wanted:
            keep = voiced
    return join_intervals(hops, keep)


def join_intervals(hops: Floats, keep: NDArray[np.bool_]) -> Floats:
    """Cut each run of more than two unwanted intervals, fading its first and last one.

    Interval i is made of hops i and i + 1.
    """
    padded = np.zeros(len(keep) + 4, dtype=bool)
    padded[2:-2] = keep
    covered = padded[1:-2] | padded[2:-1]
    before, after = padded[:-3] & ~covered, padded[3:] & ~covered
    kept = covered | before | after
    fades = np.subtract(before, after, dtype=np.intp)[kept]
    joined = hops.compress(kept, axis=0)
    joined *= GAINS.take(fades, axis=0)
    return joined.ravel()


def cut_segments(speech: Floats, length: int) -> Floats:
    """Consecutive segments. A remainder of over half a segment makes one more, and all overlap."""
    if len(speech) < length:
        return np.pad(speech, (length - len(speech) + 1) // 2)[None, :length]
    count, remainder = divmod(len(speech), length)
    if 2 * remainder <= length:
        return speech[: count * length].reshape(count, length)
    step = (len(speech) - length) // count
    return np.lib.stride_tricks.sliding_window_view(speech, length)[::step][: count + 1]


def log_spectra(segments: Floats) -> Floats:
    """Magnitude, maximum over neighbouring bins, offset and logarithm (section 6.2.2).

    Each spectrum is centred, which removes the level and makes inner products correlations.
    """
    magnitudes = magnitude_spectra(segments)
    spectra = magnitudes.copy()
    np.maximum(spectra[:, 1:], magnitudes[:, :-1], out=spectra[:, 1:])
    np.maximum(spectra[:, :-1], magnitudes[:, 1:], out=spectra[:, :-1])
    spectra += OFFSET * spectra.sum() / spectra.size + 1e-30
    np.log(spectra, out=spectra)
    spectra -= spectra.sum(axis=1, keepdims=True) / spectra.shape[1]
    return spectra


@cache
def _interval_weights() -> tuple[Floats, Floats]:
    """What an interval's two halves are multiplied by.

    For squares, the mean and the squared window. For samples, an orthonormal Fourier basis below
    the split, windowed. Each has its rows for the first half, and then those for the second.
    """
    window = np.hanning(2 * HOP)
    moments = np.stack([np.full(2 * HOP, 1 / (2 * HOP)), window**2])
    bins = np.arange(int(SPLIT * 2 * HOP / RATE) + 1)
    phase = np.pi * np.outer(bins, np.arange(2 * HOP)) / HOP
    basis = unit_rows(np.vstack([np.cos(phase), np.sin(phase[1:])])) * window
    return (
        np.vstack(np.hsplit(moments, 2), dtype=np.float32),
        np.vstack(np.hsplit(basis, 2), dtype=np.float32),
    )
