"""Half a second of audio as one row: its cepstral frames, then its fine spectrum."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gmia_dist.frontends.speech.fourier import magnitude_spectra
from gmia_dist.scoring.method import Floats

RATE = 16000  # Hz
HOP = 160  # samples between frames
FRAME = 512  # samples in a frame
FRAMES = 50  # in a row
BANDS = 64  # mel bands
BAND_EDGES = (40, 7800)  # Hz
PRE_EMPHASIS = 0.97
CEPSTRA = 40  # kept of each frame. The first is its loudness
FLOOR = 1e-6  # added to band powers, as a fraction of their mean
QUIET = 1e-3  # a frame with less than this fraction of the mean power is not speech
SILENT = BANDS**0.5 * np.log(FLOOR) + 1  # the first cepstrum, below which a frame is all floor
NOISE_TAKEN = 2  # times a band's noise, which `denoised` subtracts
NOISE_LEFT = 0.1  # of a band's power that stays in any case
NOISE_FLOOR = 0.05  # of a band's mean level
WIDEBAND = (2, 5)  # log power of the top bands over the floor: none, and clearly some
TRAIT_ROWS = 64  # that are enough to tell a channel by

LONG_FRAME = 4096  # samples
LONG_FRAMES = 4  # averaged in a row
BINS = 1024  # kept of each long frame: up to 4 kHz, which narrowband audio has too
LONG_FLOOR = 1e-3  # added to magnitudes, as a fraction of their mean
LONG_QUIET = 3e-3  # as QUIET, for long frames
ECHO_BINS, ECHO_STEP = np.s_[80:900], 3  # a ripple this fine, 12 Hz, is a room's and no voice's

WIDTH = FRAMES * (1 + CEPSTRA) + 1 + BINS  # speech flags, cepstra, share of speech, spectrum


def to_rows(samples: Floats) -> Floats:
    """The (n, WIDTH) rows of a piece of audio that hold speech. Its level does not matter."""
    count = -(-len(samples) // (FRAMES * HOP))
    margin = LONG_FRAME // 2
    padded = np.zeros(count * FRAMES * HOP + 2 * margin, dtype=np.float32)
    sound = padded[margin : margin + len(samples)]
    np.subtract(samples, samples.mean(), out=sound)
    sound /= np.abs(sound).max()

    speaking, cepstra = _cepstra(padded[margin - FRAME // 2 :], count)
    weights, spectra = _fine_spectra(padded, count)
    rows = np.hstack([speaking, cepstra, weights, spectra], dtype=np.float32)
    return rows[speaking.any(axis=1)]


def mean_spectrum(samples: Floats) -> Floats:
    """The mean log spectrum of the speech in a piece of audio."""
    count = -(-len(samples) // (FRAMES * HOP))
    padded = np.pad(samples - samples.mean(), (LONG_FRAME // 2, LONG_FRAME // 2 + FRAMES * HOP))
    shares, spectra = _fine_spectra(padded, count)
    return shares[:, 0] @ spectra / shares.sum()


def cepstra_of(rows: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """Consecutive (frames, CEPSTRA) cepstra, and which of them are speech."""
    cepstra = rows[:, FRAMES : FRAMES * (1 + CEPSTRA)].reshape(-1, CEPSTRA)
    return cepstra, np.flatnonzero(rows[:, :FRAMES] > 0.5)


def denoised(cepstra: Floats) -> Floats:
    """Cepstra less each band's steady noise, and with a floor that hides what is left of it.

    Clean and noisy speech then look alike, at the cost of the detail in faint sounds.
    """
    cosines = _mel_transform()[1]
    bands = np.exp(cosines @ cepstra.T)
    heard = bands[:, cepstra[:, 0] > SILENT][:, ::3]  # digital silence says nothing of the noise
    noise = np.sort(heard, axis=1)[:, heard.shape[1] // 10, None]  # the lowest decile
    bands = np.maximum(bands - NOISE_TAKEN * noise, NOISE_LEFT * bands)
    bands += NOISE_FLOOR * np.sqrt(bands).mean(axis=1, keepdims=True) ** 2
    return (cosines.T @ np.log(bands, out=bands)).T


def traits_of(rows: Floats) -> Floats:
    """For each of 16 bands: its noise, its middle and its peak level, and how fast sounds end."""
    cepstra, _ = cepstra_of(rows[:: -(-len(rows) // TRAIT_ROWS)])
    cosines = _mel_transform()[1].reshape(16, -1, CEPSTRA).mean(axis=1)
    bands = cosines @ cepstra[cepstra[:, 0] > SILENT].T
    falls = np.minimum(np.diff(bands, prepend=bands[:, :1]), 0)
    levels = np.sort(bands)[:, bands.shape[1] * np.array([1, 5, 9]) // 10]
    return np.append(levels, np.log(np.sqrt(np.vecdot(falls, falls) / falls.shape[1]) + 0.02))


def echo_of(recordings: Sequence[Floats]) -> float:
    """In dB, the fine ripple that the rows of a recording share, plus its standard error.

    A room prints the same ripple on whoever speaks from the same place.
    """
    shared = pairs = power = weight = 0.0
    for rows in recordings:
        shares, spectra = rows[:TRAIT_ROWS, -BINS - 1], rows[:TRAIT_ROWS, -BINS:][:, ECHO_BINS]
        around = spectra[:, : -2 * ECHO_STEP] + spectra[:, 2 * ECHO_STEP :]
        ripples = (spectra[:, ECHO_STEP:-ECHO_STEP] - around / 2) * shares[:, None]
        own = float(np.square(ripples).mean(axis=1).sum())
        shared += float(np.square(ripples.sum(axis=0)).mean()) - own
        power, weight = power + own, weight + float(shares @ shares)
        pairs += float(shares.sum() ** 2 - shares @ shares)
    pairs = max(pairs, 0) + 0.1
    error = power / weight * (2 * ECHO_STEP / (pairs * ripples.shape[1])) ** 0.5
    return 20 / np.log(10) * (max(shared / pairs, 0) + error) ** 0.5


def wideband(rows: Floats) -> float:
    """1 if the speech has sound above the telephone's band, and 0 if it has none."""
    cepstra, speech = cepstra_of(rows)
    lift = (_mel_transform()[1][-10:] @ cepstra[speech].mean(axis=0)).mean() - np.log(FLOOR)
    return float(np.interp(lift, WIDEBAND, (0, 1)))


def spectra_of(rows: Floats, pooled: int) -> Floats:
    """For about every `pooled` rows: their share of speech, then their mean log spectrum."""
    tails = rows[:, -BINS - 1 :]
    if pooled == 1:
        return tails
    count = max(1, round(len(tails) / pooled))
    starts = np.arange(count) * len(tails) // count
    shares = np.add.reduceat(tails[:, :1], starts)
    spectra = np.add.reduceat(tails[:, 1:] * tails[:, :1], starts) / shares
    return np.hstack([shares / pooled, spectra])


def _cepstra(samples: Floats, rows: int) -> tuple[NDArray[np.bool_], Floats]:
    filters, cosines = _mel_transform()
    magnitudes = _magnitudes(samples, rows * FRAMES, HOP, FRAME, FRAME // 2 + 1)
    bands = np.square(magnitudes, out=magnitudes) @ filters
    power = bands.mean(axis=1)
    level = _level(power)
    bands /= level
    bands += FLOOR
    cepstra = np.log(bands, out=bands) @ cosines
    return (power > QUIET * level).reshape(rows, -1), cepstra.reshape(rows, -1)


def _fine_spectra(samples: Floats, rows: int) -> tuple[Floats, Floats]:
    hop = FRAMES * HOP // LONG_FRAMES
    magnitudes = _magnitudes(samples[hop // 2 :], rows * LONG_FRAMES, hop, LONG_FRAME, BINS)
    power = np.einsum("ij,ij->i", magnitudes, magnitudes)
    loud = power > LONG_QUIET * _level(power)
    magnitudes += LONG_FLOOR * magnitudes[loud].mean()
    weights = np.maximum(loud, np.float32(LONG_QUIET)).reshape(rows, 1, LONG_FRAMES) / LONG_FRAMES
    logs = np.log(magnitudes, out=magnitudes).reshape(rows, LONG_FRAMES, BINS)
    shares = weights.sum(axis=2)
    spectra = (weights @ logs)[:, 0] / shares
    return shares, spectra - spectra.mean(axis=1, keepdims=True)


def _level(power: Floats) -> np.float32:
    """The mean power of the frames that are not silent, however many are."""
    return power[power > QUIET * power.mean()].mean()


def _magnitudes(samples: Floats, count: int, hop: int, length: int, bins: int) -> Floats:
    frames = np.lib.stride_tricks.sliding_window_view(samples, length)[: count * hop : hop]
    return magnitude_spectra(frames, bins)


@cache
def _mel_transform() -> tuple[Floats, Floats]:
    """Triangular mel filters with pre-emphasis, and the orthonormal cosine transform."""
    frequencies = np.fft.rfftfreq(FRAME, 1 / RATE)
    low, high = np.log1p(np.array(BAND_EDGES) / 700)
    edges = 700 * np.expm1(np.linspace(low, high, BANDS + 2))
    filters = np.array([np.interp(frequencies, edges[b : b + 3], [0, 1, 0]) for b in range(BANDS)])
    emphasis = np.abs(1 - PRE_EMPHASIS * np.exp(-2j * np.pi * frequencies / RATE)) ** 2
    filters *= emphasis / filters.sum(axis=1, keepdims=True)
    cosines = np.cos(np.outer(np.arange(BANDS) + 0.5, np.arange(CEPSTRA)) * np.pi / BANDS)
    cosines /= np.linalg.norm(cosines, axis=0)
    return filters.T.astype(np.float32, order="C"), cosines.astype(np.float32)
