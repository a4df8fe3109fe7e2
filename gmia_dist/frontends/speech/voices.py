"""The voice parts of a signature: a speaker's offsets from classes of sounds, for each channel.

The first part is made of the recordings as they are. Each other one is what they have in common
with their copies through one kind of channel, once all are denoised.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gmia_dist.frontends.speech.features import FRAMES
from gmia_dist.frontends.speech.sounds import DIMENSIONS, Sounds, class_mixing, speech_frames
from gmia_dist.scoring.evidence import Samples
from gmia_dist.scoring.method import Floats, Model, unit_rows

Numbers = NDArray[np.intp]

CHANNELS = ("", "line", "room")  # of the parts
LINE, ROOM = 1, 2
ROWS = 48  # of each channel in a GMIA problem, about: more speech makes longer stretches
DENOISED = 240  # segments of the originals that join the copies, about


def learn(
    excerpts: Sequence[Floats], labels: Numbers, channels: Numbers, classes: int
) -> tuple[Model, list[Samples]]:
    """The sound classes, plain and denoised, and each part's samples."""

    def offsets(chosen: NDArray[np.bool_], denoise: bool, classes: int) -> tuple[Sounds, Floats]:
        frames = [speech_frames(excerpts[at], denoise) for at in np.flatnonzero(chosen).tolist()]
        teaching = np.flatnonzero(channels[chosen] < (ROOM if denoise else LINE))
        sounds = Sounds.learn([frames[at] for at in teaching], classes)
        sums = np.concatenate([sounds.sums(each, each.shape[1]) for each in frames])
        return sounds, sounds.offsets(sums, sums[..., -1])

    # The first part is whitened with rooms too, which stand in for the sessions yet to come.
    chosen = np.isin(channels, (0, ROOM))
    plain, rows = offsets(chosen, False, classes)
    samples = [Samples(unit_rows(_flat(rows, classes)), labels[chosen], channels[chosen])]
    denoised, rows = offsets(channels >= 0, True, len(plain.mixture))
    rows = unit_rows(rows.reshape(len(rows), -1)).reshape(rows.shape)
    mixings = []
    for channel in range(1, len(CHANNELS)):
        chosen = np.isin(channels, (0, channel))
        mixings.append(class_mixing(rows[chosen], labels[chosen]))
        samples.append(
            Samples(unit_rows(_flat(mixings[-1] @ rows[chosen], classes)), labels[chosen])
        )
    return _model(plain, denoised, mixings), samples


def untrained(classes: int) -> Model:
    """What stands in when there are no two speakers to learn from."""
    sounds = Sounds.untrained(classes)
    return _model(sounds, sounds, [np.eye(classes, dtype=np.float32)] * (len(CHANNELS) - 1))


def problems(heard: Sequence[Sequence[Floats]], model: Model, classes: int) -> list[Floats]:
    """Each part's GMIA problem, given the recordings of each channel."""

    def offsets(recordings: Sequence[Floats], denoise: bool) -> Floats:
        sounds = Sounds(model["mixtures"][int(denoise)], model["whiteners"][int(denoise)])
        stretch = FRAMES * -(-sum(map(len, recordings)) // ROWS)
        sums = np.concatenate([sounds.sums(speech_frames(r, denoise), stretch) for r in recordings])
        return sounds.offsets(sums, sums[..., -1].sum(axis=0))

    originals, *copies = heard
    count = int(np.searchsorted(np.cumsum(list(map(len, originals))), DENOISED)) + 1
    common = offsets([rows[:DENOISED] for rows in originals[:count]], denoise=True)
    parts = [offsets(originals, denoise=False)]
    for mixing, recordings in zip(model["mixings"], copies, strict=True):
        rows = np.vstack([common, offsets(recordings, denoise=True)]) if recordings else common
        parts.append(mixing @ rows)
    return [_flat(rows, classes) for rows in parts]


def _model(plain: Sounds, denoised: Sounds, mixings: Sequence[Floats]) -> Model:
    mixtures, whiteners = map(np.stack, zip(plain, denoised, strict=True))
    return {"mixtures": mixtures, "whiteners": whiteners, "mixings": np.stack(mixings)}


def _flat(offsets: Floats, classes: int) -> Floats:
    """Offsets end to end, with zeros for the classes that too little speech left out."""
    rows = np.zeros((len(offsets), classes, DIMENSIONS), dtype=np.float32)
    rows[:, : offsets.shape[1]] = offsets
    return rows.reshape(len(rows), -1)
