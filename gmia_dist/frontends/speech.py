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
from gmia_dist.frontends.voice.model import SpeechModel, join
from gmia_dist.frontends.voice.sounds import speech_frames
from gmia_dist.media.audio import read_audio
from gmia_dist.media.view import View
from gmia_dist.scoring.cohort import MIN_COHORT, cohort_statistics, normalise
from gmia_dist.solvers import Solution

SHORTEST = 0.1  # seconds, below which a recording is unusable
ROWS = 128  # in a GMIA problem, about: more speech makes longer stretches
FAINT = 0.02  # of the largest share of speech in a row, below which a spectrum is a pause
CLOSEST = 40  # speakers of the cohort that normalise a score
USUAL_NORMS = np.array([0, 0.015, 0, 0.04], dtype=np.float32)  # where there is no cohort
SPECTRUM_MATCH = 2  # cohort standard deviations, from which a spectrum score counts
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
    spectrum_weight: Annotated[float, msgspec.Meta(ge=0, le=100)] = 1.0  # 0: the voice part alone
    whiten: bool = True  # by the within-speaker covariance
    cohort: bool = True  # normalise scores

    sample_bytes: ClassVar[int] = 96 * 2**20  # about 70 minutes

    def learn(self, background: Background) -> Model:
        learned = SpeechModel.learn(background, self.classes, self.whiten)
        return learned._replace(cohort=learned.cohort[: None if self.cohort else 0]).to_arrays()

    def problems(self, group: Group, model: Model) -> list[Floats]:
        """A row for each half second, or for each longer stretch where there is much speech."""
        sounds, _, spectrum, _ = SpeechModel.from_arrays(model)
        pooled = -(-sum(map(len, group)) // ROWS)
        sums = np.concatenate([sounds.sums(speech_frames(rows), pooled * FRAMES) for rows in group])
        spectra, shares = spectra_of(group, pooled)
        # A small lambda would blow the rows of pauses up again, so they count for nothing.
        shares = shares * (shares > FAINT * shares.max())
        return [sounds.offsets(sums, sums[..., -1].sum(axis=0)), spectrum.whiten(spectra) * shares]

    def assemble(self, solved: Sequence[Sequence[Solution]], model: Model) -> Signatures:
        voices = unit_rows(np.stack([voice.vector for voice, _ in solved]))
        spectra = np.stack([spectrum.vector for _, spectrum in solved])
        whitened = SpeechModel.from_arrays(model).voice.whiten(voices)
        return Signatures(join(whitened, spectra), np.array([voice.lam for voice, _ in solved]))

    def norms(self, signatures: Floats, model: Model) -> Floats:
        """The cohort's mean and spread for the voice, then for the spectrum."""
        cohort = SpeechModel.from_arrays(model).cohort
        if len(cohort) <= MIN_COHORT:
            return np.tile(USUAL_NORMS, (len(signatures), 1))
        # The closest speaker is left out, for it may be the same one.
        others = [np.sort(signatures[part] @ cohort[part].T)[:, :-1] for part in PARTS]
        return np.hstack([cohort_statistics(scores, CLOSEST) for scores in others])

    def probes(self, groups: Sequence[Group], model: Model) -> Floats:
        """Each probe's norms, then its signature."""
        signatures = self.signatures(groups, model).signature
        return np.hstack([self.norms(signatures, model), signatures])

    def score(self, probes: Floats, signatures: Floats, norms: Floats, model: Model) -> Floats:
        probe_norms, probes = np.hsplit(probes, [len(USUAL_NORMS)])
        voice, spectrum = (
            normalise(probes[part] @ signatures[part].T, probe_norms[:, own], norms[:, own])
            for part, own in zip(PARTS, (np.s_[0:2], np.s_[2:4]), strict=True)
        )
        spectrum -= SPECTRUM_MATCH
        # log(1 + e^x), in a form that cannot overflow, and several times as fast as logaddexp
        match = np.maximum(spectrum, 0) + np.log(1 + np.exp(-np.abs(spectrum)))
        voice += self.spectrum_weight * match
        return voice

    def frames(self, segments: Floats) -> Floats:
        """A recording's speech frames: cepstra and their derivatives, less their mean."""
        return speech_frames(segments).T

    def picture(self, signature: Floats, model: Model) -> Floats:
        """The spectrum part, from 0 Hz to half the rate. It is zero above 4 kHz."""
        return np.pad(signature[-BINS:], (0, features.LONG_FRAME // 2 + 1 - BINS))
