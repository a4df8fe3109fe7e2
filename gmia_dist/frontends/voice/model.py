"""The background model of the `speech` preset."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmia_dist.frontends.base import Background, Floats, Model, unit_rows
from gmia_dist.frontends.voice.features import BINS, spectra_of
from gmia_dist.frontends.voice.nuisance import Nuisance
from gmia_dist.frontends.voice.sounds import DIMENSIONS, Sounds, speech_frames

EXCERPT = 16  # rows: longer recordings are learned from in parts of at most this many
EXCERPTS = 1200  # that are learned from: whitening costs the cube of their number
RANK = 128  # directions of within-speaker variation that are damped
VOICE_SHRINKAGE, SPECTRUM_SHRINKAGE = 1.0, 0.25  # see Nuisance.learn
COHORT = 256  # the most speakers in the cohort
ENVELOPE = 40  # cosines that span a spectrum's smooth shape, which channels change


class SpeechModel(NamedTuple):
    """Sound classes, the whitening of each part of a signature, and the cohort's signatures."""

    sounds: Sounds
    voice: Nuisance
    spectrum: Nuisance
    cohort: Floats

    @classmethod
    def learn(cls, background: Background, classes: int, whiten: bool) -> "SpeechModel":
        if len(np.unique(background.labels)) < 2:
            return cls.untrained(classes)
        excerpts, labels = _excerpts(background)
        frames = [speech_frames(rows) for rows in excerpts]
        sounds = Sounds.learn(frames, classes)
        sums = np.concatenate([sounds.sums(each, each.shape[1]) for each in frames])
        offsets = unit_rows(sounds.offsets(sums, sums[..., -1]))
        # Spectra change with the words far more than offsets do, and so need more samples.
        halves = [spectra_of([rows], -(-len(rows) // 2))[0] for rows in excerpts]
        spectra, owners = np.concatenate(halves), np.repeat(labels, [len(each) for each in halves])

        rank = RANK if whiten else 0
        voice, voices = Nuisance.learn(offsets, labels, VOICE_SHRINKAGE, rank)
        spectrum, means = Nuisance.learn(spectra, owners, SPECTRUM_SHRINKAGE, rank)
        cohort = join(voice.whiten(unit_rows(voices[:COHORT])), spectrum.whiten(means[:COHORT]))
        return cls(sounds, voice, spectrum, cohort)

    @classmethod
    def untrained(cls, classes: int) -> "SpeechModel":
        """What stands in when there are no two speakers to learn from."""
        zeros = np.zeros((1, classes * DIMENSIONS), dtype=np.float32)
        envelope = np.cos(np.outer(np.arange(ENVELOPE), np.arange(BINS) + 0.5) * np.pi / BINS)
        spectrum = Nuisance(np.zeros(BINS, dtype=np.float32), unit_rows(envelope))
        cohort = np.empty((0, zeros.size + BINS), dtype=np.float32)
        return cls(Sounds.untrained(classes), Nuisance(zeros[0], zeros), spectrum, cohort)

    @classmethod
    def from_arrays(cls, model: Model) -> "SpeechModel":
        arrays = {name: array.astype(np.float32, copy=False) for name, array in model.items()}
        return cls(
            Sounds(arrays["mixture"], arrays["whiteners"]),
            Nuisance(arrays["voice_centre"], arrays["voice_basis"]),
            Nuisance(arrays["spectrum_centre"], arrays["spectrum_basis"]),
            arrays["cohort"],
        )

    def to_arrays(self) -> Model:
        return {
            "mixture": self.sounds.mixture,
            "whiteners": self.sounds.whiteners,
            "voice_centre": self.voice.centre,
            "voice_basis": self.voice.basis,
            "spectrum_centre": self.spectrum.centre,
            "spectrum_basis": self.spectrum.basis,
            "cohort": self.cohort,
        }


def join(voices: Floats, spectra: Floats) -> Floats:
    """Signatures of length 1, in which both parts are equally long."""
    return unit_rows(np.hstack([unit_rows(voices), unit_rows(spectra)]))


def _excerpts(background: Background) -> tuple[list[Floats], NDArray[np.intp]]:
    """The recordings in parts the length of a sentence, at least two a speaker, with labels."""
    alone = np.bincount(background.labels) == 1
    parts = [
        np.array_split(rows, min(len(rows), max(1 + alone[label], -(-len(rows) // EXCERPT))))
        for rows, label in zip(background.recordings, background.labels, strict=True)
    ]
    labels = np.repeat(background.labels, [len(each) for each in parts])
    return [rows for each in parts for rows in each][:EXCERPTS], labels[:EXCERPTS]
