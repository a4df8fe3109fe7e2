"""Whether audio holds any speech.

Speech keeps changing the shape of its spectrum, and spreads over many frequencies. Hiss, hum and
dither keep their shape, whatever their level does. Tones are narrow, and clicks are brief.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from gmia_dist.errors import UnusableError
from gmia_dist.frontends.speech.fourier import magnitude_spectra
from gmia_dist.scoring.method import Floats

SHORTEST = 0.1  # seconds, below which a recording is unusable
FRAME = 0.032  # seconds
STRETCH = 3  # seconds that are judged at a time
EDGES = np.array([4, 10, 16, 22, 29, 37, 47, 59, 73, 90, 108])  # of bands, in bins of 31.25 Hz
LOUD = 0.01  # of a stretch's peak power: the frames that are judged
SYLLABLE = (6, 32)  # loud frames, half a frame apart: fewer are a click, and more must change
PEAK_BINS = 8  # that two tones fill
OFF_PEAK = (0.035, 0.5)  # the share of power beside them: tones have less, and hiss has more
CHANGE = 0.06  # of log band powers. Hiss has under 0.04; speech in as loud a hiss has over 0.1


def spoken(pieces: Iterable[Floats], rate: int) -> Iterator[Floats]:
    """Those pieces of a recording that hold speech. Raises `UnusableError` if none does."""
    cause = f"silent, or shorter than {SHORTEST} s"
    for samples in pieces:
        if len(samples) < SHORTEST * rate or not np.ptp(samples):
            continue
        if _any_speech(samples, rate):
            cause = ""
            yield samples
        elif cause:
            cause = "no speech in it: only steady noise, hum, tones or clicks"
    if cause:
        raise UnusableError(cause)


def _any_speech(samples: Floats, rate: int) -> bool:
    middle = samples[max(0, len(samples) - rate) // 2 :][:rate]  # which settles most speech
    if _holds_speech(middle, rate, plainly=True):
        return True
    stretches = np.array_split(samples, -(-len(samples) // (STRETCH * rate)))
    return any(_holds_speech(stretch, rate) for stretch in stretches)


def _holds_speech(samples: Floats, rate: int, plainly: bool = False) -> bool:
    length = 8 * round(FRAME * rate / 8)  # a large prime factor would slow the transform
    slopes = np.diff(samples)  # which lifts the upper bands
    slopes /= np.abs(slopes).max() or 1
    frames = np.lib.stride_tricks.sliding_window_view(slopes, length)[:: length // 2]
    power = magnitude_spectra(frames, EDGES[-1])[:, EDGES[0] :] ** 2
    total = power.sum(axis=1)
    loud = total > LOUD * np.sort(total)[-3]
    if loud.sum() < SYLLABLE[0]:
        return False
    shares = power[loud] / total[loud, None]
    peaks = np.sort(shares, axis=1)[:, -PEAK_BINS:].sum(axis=1)
    weights = np.sqrt(total[loud])
    off_peak = 1 - peaks @ weights / weights.sum()
    shapes = np.log(np.add.reduceat(shares, EDGES[:-1] - EDGES[0], axis=1) + 1e-3)
    shapes -= shapes.sum(axis=1, keepdims=True) / shapes.shape[1]
    shapes -= shapes.sum(axis=0) / len(shapes)
    # Chance is not shared by frames that do not overlap.
    change = np.vdot(shapes[2:], shapes[:-2]) / shapes[2:].size
    one_vowel = len(shares) <= SYLLABLE[1] and off_peak < OFF_PEAK[1]
    if plainly:
        return bool(
            len(shares) > SYLLABLE[1] and off_peak > 2 * OFF_PEAK[0] and change > 5 * CHANGE
        )
    return bool(off_peak > OFF_PEAK[0] and (change > CHANGE or one_vowel))
