"""Speaker signatures in two parts, each a GMIA vector.

The voice part says how the speaker utters each class of sounds, and survives a change of room and
microphone. The spectrum part is the paper's long-term spectrum, which is far sharper within one
recording session but says little across sessions. So a match of spectra adds to a score, and a
mismatch takes nothing away.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, BinaryIO, ClassVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from gmia_dist.errors import UnusableError
from gmia_dist.frontends.base import (
    Background,
    Extractor,
    Floats,
    Group,
    Method,
    Model,
    Signatures,
    unit_rows,
)
from gmia_dist.frontends.voice import features
from gmia_dist.frontends.voice.features import BINS, FRAMES, spectra_of
from gmia_dist.frontends.voice.nuisance import Nuisance
from gmia_dist.frontends.voice.sounds import DIMENSIONS, Sounds, speech_frames
from gmia_dist.media.audio import read_audio
from gmia_dist.media.view import View
from gmia_dist.scoring.cohort import MIN_COHORT, cohort_statistics, normalise
from gmia_dist.solvers import Solution

SHORTEST = 0.1  # seconds, below which a recording is unusable
EXCERPT = 16  # rows: longer recordings are learned from in parts of at most this many
ROWS = 128  # in a GMIA problem, about: more speech makes longer stretches
RANK = 128  # directions of within-speaker variation that are damped
COHORT = 256  # the most speakers in the cohort
CLOSEST = 40  # of them, that normalise a score
VOICE_SHRINKAGE, SPECTRUM_SHRINKAGE = 1.0, 0.25  # see Nuisance.learn
SPECTRUM_MATCH = 3  # cohort standard deviations, from which a spectrum score counts
ENVELOPE = 40  # cosines that span a spectrum's smooth shape, which channels change
USUAL_NORMS = np.array([0, 0.015, 0, 0.04], dtype=np.float32)  # where there is no cohort
PARTS = (np.s_[:, :-BINS], np.s_[:, -BINS:])  # of signatures: voice, spectrum


class SpeechFeatures(Extractor, frozen=True, kw_only=True):
    """The cepstra and the fine spectrum of each half second that holds speech."""

    medium: ClassVar[str] = "audio"
    rate: ClassVar[int] = features.RATE

    def extract(self, file: BinaryIO, view: View) -> Iterator[Floats]:
        usable = False
        for samples in read_audio(file, view, self.rate):
            if len(samples) >= SHORTEST * self.rate and len(rows := features.to_rows(samples)):
                usable = True
                yield rows
        if not usable:
            raise UnusableError(f"silent, or shorter than {SHORTEST} s")


class Speech(Method, frozen=True, kw_only=True):
    """GMIA on whitened sound offsets and on whitened spectra, with cohort-normalised scores."""

    classes: Annotated[int, msgspec.Meta(ge=2, le=256)] = 64  # of sounds
    spectrum_weight: Annotated[float, msgspec.Meta(ge=0, le=100)] = 1.5  # 0: the voice part alone
    whiten: bool = True  # by the within-speaker covariance
    cohort: bool = True  # normalise scores

    sample_bytes: ClassVar[int] = 96 * 2**20  # about 70 minutes
    wants_mean: ClassVar[bool] = False

    def learn(self, background: Background) -> Model:
        if len(np.unique(background.labels)) < 2:
            return _untrained_model(self.classes)
        excerpts, labels = _excerpts(background)
        frames = [speech_frames(rows) for rows in excerpts]
        sounds = Sounds.learn(frames, self.classes)
        sums = np.concatenate([sounds.sums(each, each.shape[1]) for each in frames])
        offsets = unit_rows(sounds.offsets(sums, sums[..., -1]))
        # Spectra change with the words far more than offsets do, and so need more samples.
        halves = [spectra_of(rows, -(-len(rows) // 2))[0] for rows in excerpts]
        spectra, owners = np.concatenate(halves), np.repeat(labels, [len(each) for each in halves])

        rank = RANK if self.whiten else 0
        voice, voices = Nuisance.learn(offsets, labels, VOICE_SHRINKAGE, rank)
        spectrum, means = Nuisance.learn(spectra, owners, SPECTRUM_SHRINKAGE, rank)
        cohort = _join(voice.whiten(unit_rows(voices)), spectrum.whiten(means))
        return _model(sounds, voice, spectrum, cohort[: COHORT if self.cohort else 0])

    def problems(self, group: Group, model: Model) -> list[Floats]:
        """A row for each half second, or for each longer stretch where there is much speech."""
        pooled = -(-sum(map(len, group)) // ROWS)
        sounds = Sounds(_floats(model, "mixture"), _floats(model, "whiteners"))
        sums = np.concatenate([sounds.sums(speech_frames(rows), pooled * FRAMES) for rows in group])
        spectra, shares = map(
            np.concatenate, zip(*(spectra_of(rows, pooled) for rows in group), strict=True)
        )
        return [
            sounds.offsets(sums, sums[..., -1].sum(axis=0)),
            _nuisance("spectrum", model).whiten(spectra) * shares,
        ]

    def assemble(self, solved: Sequence[Sequence[Solution]], model: Model) -> Signatures:
        voices = unit_rows(np.stack([voice.vector for voice, _ in solved]))
        spectra = np.stack([spectrum.vector for _, spectrum in solved])
        lams = np.array([voice.lam for voice, _ in solved])
        return Signatures(_join(_nuisance("voice", model).whiten(voices), spectra), lams)

    def norms(self, signatures: Floats, model: Model) -> Floats:
        """The cohort's mean and spread for the voice, then for the spectrum."""
        cohort = _floats(model, "cohort")
        # The closest speaker is left out, for it may be the same one.
        others = [np.sort(signatures[part] @ cohort[part].T)[:, :-1] for part in PARTS]
        if len(cohort) <= MIN_COHORT:
            return np.tile(USUAL_NORMS, (len(signatures), 1))
        return np.hstack([cohort_statistics(scores, CLOSEST) for scores in others])

    def probes(self, groups: Sequence[Group], model: Model) -> Floats:
        """Each probe's norms, then its signature."""
        signatures = self.signatures(groups, model).signature
        return np.hstack([self.norms(signatures, model), signatures])

    def score(self, probes: Floats, signatures: Floats, norms: Floats, model: Model) -> Floats:
        voice, spectrum = (
            normalise(probes[:, 4:][part] @ signatures[part].T, probes[:, own], norms[:, own])
            for part, own in zip(PARTS, (np.s_[0:2], np.s_[2:4]), strict=True)
        )
        return voice + self.spectrum_weight * np.logaddexp(spectrum - SPECTRUM_MATCH, 0)

    def frames(self, segments: Floats) -> Floats:
        """A recording's speech frames: cepstra and their derivatives, less their mean."""
        return speech_frames(segments).T

    def picture(self, signature: Floats, model: Model) -> Floats:
        """The spectrum part, from 0 Hz to half the rate. It is zero above 4 kHz."""
        return np.pad(signature[-BINS:], (0, features.LONG_FRAME // 2 + 1 - BINS))


def _model(sounds: Sounds, voice: Nuisance, spectrum: Nuisance, cohort: Floats) -> Model:
    return {
        **sounds._asdict(),
        "voice_centre": voice.centre,
        "voice_basis": voice.basis,
        "spectrum_centre": spectrum.centre,
        "spectrum_basis": spectrum.basis,
        "cohort": cohort,
    }


def _untrained_model(classes: int) -> Model:
    """What stands in when there are no two speakers to learn from."""
    sounds = Sounds.untrained(classes)
    nothing = np.zeros((1, classes * DIMENSIONS), dtype=np.float32)
    envelope = np.cos(np.outer(np.arange(ENVELOPE), np.arange(BINS) + 0.5) * np.pi / BINS)
    spectrum = Nuisance(np.zeros(BINS, dtype=np.float32), unit_rows(envelope))
    cohort = np.empty((0, nothing.size + BINS), dtype=np.float32)
    return _model(sounds, Nuisance(nothing[0], nothing), spectrum, cohort)


def _excerpts(background: Background) -> tuple[list[Floats], NDArray[np.intp]]:
    """The recordings in parts the length of a sentence, at least two a speaker, with labels."""
    alone = np.bincount(background.labels) == 1
    parts = [
        np.array_split(rows, min(len(rows), max(1 + alone[label], -(-len(rows) // EXCERPT))))
        for rows, label in zip(background.recordings, background.labels, strict=True)
    ]
    labels = np.repeat(background.labels, [len(each) for each in parts])
    return [rows for each in parts for rows in each], labels


def _join(voices: Floats, spectra: Floats) -> Floats:
    return np.hstack([unit_rows(voices), unit_rows(spectra)]) * np.float32(0.5**0.5)


def _floats(model: Model, name: str) -> Floats:
    return model[name].astype(np.float32, copy=False)


def _nuisance(part: str, model: Model) -> Nuisance:
    return Nuisance(_floats(model, f"{part}_centre"), _floats(model, f"{part}_basis"))
