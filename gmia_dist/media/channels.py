"""Mixing channels down to one, unless they hold different speakers."""

import numpy as np

from gmia_dist.errors import UnusableError
from gmia_dist.media.sound import Samples

FRAME = 0.05  # seconds over which loudness is measured: longer than a delay between microphones
SAME_WAVEFORM = 0.9  # correlation, of either sign, above which two channels are one sound
SAME_LOUDNESS = 0.7  # the same for their loudness over time, which survives delay and echo
CHANCE_FRAMES = 5  # over the count of frames, is added to that, since a few agree by chance
DEAD_POWER = 1e-4  # of the loudest channel's, below which a channel is unused
HISS_POWER = 0.1  # the same, for a channel whose loudness is steady
STEADY = 0.25  # standard deviation of loudness over its mean; speech has about 1


class Mixer:
    """Mixes the blocks of one recording, and keeps the statistics that tell stereo from a call."""

    def __init__(self, channels: int, rate: int) -> None:
        self.frame = round(FRAME * rate)
        self.waveform = np.zeros((channels, channels))  # sums of products of samples
        self.loudness = np.zeros((channels + 1, channels + 1))  # the same, of [1, RMS of a frame]

    def mix(self, block: Samples) -> Samples:
        """The mean of the channels in use, with any of inverted polarity put right."""
        rows = np.ascontiguousarray(block.T)
        rows = rows - rows.mean(axis=1, keepdims=True)
        self.waveform += rows @ rows.T
        count = len(block) // self.frame
        frames = rows[:, : count * self.frame].reshape(len(rows), count, self.frame)
        rms = np.sqrt(np.einsum("cfs,cfs->fc", frames, frames), dtype=np.float64)
        rms = np.column_stack([np.ones(count), rms])
        self.loudness += rms.T @ rms

        live, loudest = self._live()
        inverted = _correlations(self.waveform, loudest) < -SAME_WAVEFORM / 2
        weights = np.where(inverted, -1, 1) * live / live.sum()
        return block @ weights.astype(np.float32)

    def check(self) -> None:
        """Refuse the recording if, over all its blocks, its channels were not alike."""
        live, loudest = self._live()
        alike = np.abs(_correlations(self.waveform, loudest)) > SAME_WAVEFORM
        needed = SAME_LOUDNESS + CHANCE_FRAMES / max(self.loudness[0, 0], 1)
        alike |= _correlations(self._loudness_moments()[1], loudest) > needed
        alike[loudest] = True
        if (live & ~alike).any():
            raise UnusableError(
                f"its {len(live)} channels differ, as in a call with a speaker on each. "
                "Name one, from 0: in a manifest's `channel` column, or for a decision by --channel"
            )

    def _loudness_moments(self) -> tuple[np.ndarray, np.ndarray]:
        moments = self.loudness / max(self.loudness[0, 0], 1)
        mean = moments[0, 1:]
        return mean, moments[1:, 1:] - np.outer(mean, mean)

    def _live(self) -> tuple[np.ndarray, int]:
        power = self.waveform.diagonal()
        mean, covariance = self._loudness_moments()
        steady = covariance.diagonal() < (STEADY * mean) ** 2
        return power >= np.where(steady, HISS_POWER, DEAD_POWER) * power.max(), int(power.argmax())


def _correlations(covariance: np.ndarray, channel: int) -> np.ndarray:
    scale = np.sqrt(np.abs(covariance.diagonal() * covariance[channel, channel]))
    return covariance[channel] / np.where(scale > 0, scale, 1)
