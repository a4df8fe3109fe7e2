"""Where the speaker may change, from the sound alone: where its cepstra change their normal law."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from gmia_dist.frontends.speech.fbank import Fbank
from gmia_dist.mining.voicing import voiced
from gmia_dist.scoring.method import Floats
from gmia_dist.solvers.blocks import cut

Cepstra = NDArray[np.float64]
Frames = tuple[int, int]  # the first, and the one after the last

FBANK = Fbank(bands=64)
FRAME_RATE = 1000 // FBANK.hop_ms
CEPSTRA = 32

SYLLABLE = 15  # frames over which power is smoothed
AROUND = 2 * FRAME_RATE  # frames each way, over which a speaker's level is taken
FAINT = (1e-3, 1e-5)  # of that level's power, and of the mean: a frame below either is a pause
UNVOICED = 50  # frames that speech may lie from a voiced one. Any other sound is a rustle
VOWELS, STRONG = np.s_[5:42], 0.3  # bands; with this share of a usual vowel's power, a creak counts
GAP = 25  # frames of pause that end a piece

STEP = 10  # frames between the places where a piece may end
PIECE = (8, 30)  # steps: at least, at most
COARSE = 20  # of the cepstra, which are all that a piece has frames enough for
SPLIT_COST = 1.2  # nats for each parameter of a further piece
SHRINK = (20, 60)  # frames of the overall covariance that are added to a piece's, and to a turn's
REACH = 70  # frames that a change may move from the end of a piece
SURE = 10  # nats: the most that one frame counts for
QUIET, QUIET_SHRINK = 0.15, 4  # the share of a turn that shows its room's own sound; its shrinkage


class Sound:
    """Some minutes of audio that is not all silence. Positions are in frames."""

    def __init__(self, samples: Floats) -> None:
        frames = FBANK.frames(np.pad(samples, (0, FBANK.length)) * (2**15 / np.abs(samples).max()))
        frames = frames[: max(1, len(samples) // FBANK.hop)]
        logs = np.concatenate([FBANK(frames[run]) for run in cut(len(frames), 2000)], dtype=float)
        bands = np.exp(logs)
        power = uniform_filter1d(bands.sum(axis=1), SYLLABLE)
        level = maximum_filter1d(uniform_filter1d(power, 3 * SYLLABLE), 2 * AROUND)
        loud = np.flatnonzero(power > np.maximum(FAINT[0] * level, FAINT[1] * power.mean()))
        vocal = voiced(samples, len(logs))
        if vocal.any():
            vowels = uniform_filter1d(bands[:, VOWELS].sum(axis=1), SYLLABLE)
            vocal |= vowels > STRONG * np.median(vowels[vocal])
        self.speech = loud[maximum_filter1d(vocal, 2 * UNVOICED + 1)[loud]]
        cepstra = dct(logs, norm="ortho")[:, :CEPSTRA]
        cepstra -= cepstra[loud].mean(axis=0)
        covariance = cepstra[loud].T @ cepstra[loud] / len(loud)
        self.cepstra = (
            cepstra @ np.linalg.inv(np.linalg.cholesky(covariance + 1e-3 * np.eye(CEPSTRA))).T
        )

    def pieces(self) -> list[Frames]:
        """The speech in pieces of one voice each, as far as can be told."""
        found = []
        for run in filter(
            len, np.split(self.speech, np.flatnonzero(np.diff(self.speech) > GAP) + 1)
        ):
            parts = np.split(run, [STEP * step for step in _cuts(self.cepstra[run, :COARSE])])
            found += [(int(part[0]), int(part[-1]) + 1) for part in parts]
        return found

    def change(self, one: Frames, other: Frames, doubts: Sequence[float]) -> list[Frames]:
        """Between which frames one turn gives way to the next, for each doubt in nats.

        The frames in doubt teach neither turn's law, or each would stay with the turn that has it.
        """
        first, last, pause = one[0], other[1], other[0] - one[1]
        middle = one[1] + pause // 2
        reach = pause // 2 + min(REACH, (min(middle - first, last - middle) - pause // 2) // 2)
        before, near, after = np.split(
            self.cepstra[first:last], middle - first + np.array([-reach, reach])
        )
        leads = np.clip(_fit(near, before) - _fit(near, after), -SURE, SURE)
        totals = np.cumsum(np.r_[0, leads])
        likely = (middle - reach + np.flatnonzero(totals >= totals.max() - each) for each in doubts)
        return [(int(frames[0]), int(frames[-1])) for frames in likely]


def _cuts(cepstra: Cepstra) -> list[int]:
    """The steps at which to cut so that the pieces' likelihood, less their cost, is greatest."""
    if (count := len(cepstra) // STEP) < 2 * PIECE[0]:
        return []
    rows = np.pad(cepstra[: count * STEP], ((0, 0), (1, 0)), constant_values=1)
    steps = rows.reshape(count, STEP, -1)
    moments = np.cumsum(np.pad(steps.mT @ steps, ((1, 0), (0, 0), (0, 0))), axis=0)
    prior, cost = np.diag([0] + [SHRINK[0]] * COARSE), SPLIT_COST * COARSE * (COARSE + 3) / 2
    best, start = np.r_[0, np.full(count, np.inf)], np.zeros(count + 1, int)
    for end in range(PIECE[0], count + 1):
        starts = np.arange(max(0, end - PIECE[1]), end - PIECE[0] + 1)
        frames = (end - starts) * STEP
        # With a leading 1 in each of n rows, the moments' determinant is n times the scatter's.
        volume = np.linalg.slogdet(moments[end] - moments[starts] + prior)[1] - np.log(frames)
        weight = frames + SHRINK[0]
        totals = best[starts] + weight / 2 * (volume - COARSE * np.log(weight))
        best[end], start[end] = totals.min() + cost, starts[totals.argmin()]
    cuts = [count]
    while start[cuts[-1]]:
        cuts.append(start[cuts[-1]])
    return cuts[:0:-1]


def _fit(rows: Cepstra, turn: Cepstra) -> Cepstra:
    """The log density of each row, as one of this turn's sounds or as one of its pauses."""
    quiet = turn[np.argsort(turn[:, 0])[: max(4, int(QUIET * len(turn)))]]
    return np.logaddexp(_normal(rows, turn, SHRINK[1]), _normal(rows, quiet, QUIET_SHRINK))


def _normal(rows: Cepstra, like: Cepstra, shrink: int) -> Cepstra:
    rows, like = rows - like.mean(axis=0), like - like.mean(axis=0)
    covariance = (like.T @ like + shrink * np.eye(CEPSTRA)) / (len(like) + shrink)
    distances = np.vecdot(rows, np.linalg.solve(covariance, rows.T).T)
    return -(distances + np.linalg.slogdet(covariance)[1]) / 2
