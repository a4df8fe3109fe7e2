"""Speaker signatures in two parts, each a GMIA vector.

The voice part says how the speaker utters each class of sounds, and survives a change of room and
microphone. The spectrum part is the paper's long-term spectrum, which is far sharper within one
recording session but says little across sessions. So a match of spectra adds to a score, and a
mismatch takes nothing away.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar

import msgspec
import numpy as np

from gmia_dist.frontends.base import FrontEnd
from gmia_dist.frontends.extraction import Source
from gmia_dist.frontends.speech.features import BINS, FRAMES, LONG_FRAME, RATE, spectra_of, to_rows
from gmia_dist.frontends.speech.presence import spoken
from gmia_dist.frontends.speech.sounds import Sounds, speech_frames
from gmia_dist.media.audio import read_audio
from gmia_dist.scoring.evidence import Evidence, Learned, Samples, Whiten
from gmia_dist.scoring.method import Background, Floats, Group, Model, unit_rows
from gmia_dist.scoring.whitening import label_means

ROWS = 128  # in a GMIA problem, about: more speech makes longer stretches
FAINT = 0.02  # of the largest share of speech in a row, below which a spectrum is a pause
EXCERPT = 16  # rows: longer recordings are learned from in parts of at most this many
EXCERPTS = 1200  # that are learned from
ENVELOPE = 40  # cosines that span a spectrum's smooth shape, which channels change


class Speech(FrontEnd, frozen=True, kw_only=True):
    """A segment holds the cepstra and the fine spectrum of half a second with speech in it."""

    classes: Annotated[int, msgspec.Meta(ge=2, le=256)] = 64  # of sounds
    spectrum_weight: Annotated[float, msgspec.Meta(ge=0, le=100)] = 1.0  # 0: the voice part alone
    whiten: bool = True  # by the within-speaker covariance
    cohort: bool = True  # normalise scores

    medium: ClassVar[str] = "audio"
    enroll_settings: ClassVar[tuple[str, ...]] = ("classes", "spectrum_weight", "whiten", "cohort")
    sample_bytes: ClassVar[int] = 96 << 20  # about 70 minutes
    label_bytes: ClassVar[int] = 64 << 20
    hertz: ClassVar[float | None] = RATE / 2

    @property
    def evidence(self) -> Sequence[Evidence]:
        rank, closest = 128 * self.whiten, 40 * self.cohort
        voice = Evidence(np.s_[:-BINS], whiten=Whiten(rank), spread=0.015, closest=closest)
        spectrum = Evidence(
            np.s_[-BINS:],
            whiten=Whiten(rank, shrinkage=0.25, prior=np.inf, what="rows"),
            spread=0.04,
            closest=closest,
            fusion="bonus",
            weight=self.spectrum_weight,
            offset=2,
        )
        return voice, spectrum

    def segments(self, source: Source) -> Iterator[Floats]:
        for samples in spoken(read_audio(source.file, source.view, RATE), RATE):
            yield to_rows(samples)

    def learn(self, background: Background) -> Learned:
        if len(background.groups) < 2:
            return Learned(Sounds.untrained(self.classes)._asdict())
        excerpts, labels = _excerpts(background.groups)
        frames = [speech_frames(rows) for rows in excerpts]
        sounds = Sounds.learn(frames, self.classes)
        sums = np.concatenate([sounds.sums(each, each.shape[1]) for each in frames])
        voices = Samples(unit_rows(sounds.offsets(sums, sums[..., -1])), labels)
        # Spectra change with the words far more than offsets do, and so need more samples.
        halves = [spectra_of(rows, -(-len(rows) // 2))[:, 1:] for rows in excerpts]
        spectra, owners = np.concatenate(halves), np.repeat(labels, list(map(len, halves)))
        usual = label_means(spectra, owners).mean(axis=0)
        model = sounds._asdict() | {"usual_spectrum": usual}
        return Learned(model, [voices, Samples(spectra - usual, owners)])

    def problems(self, group: Group, model: Model) -> list[Floats]:
        """A row for each half second, or for each longer stretch where there is much speech."""
        sounds, recordings = (
            Sounds(model["mixture"], model["whiteners"]),
            [r.segments for r in group],
        )
        pooled = -(-sum(map(len, recordings)) // ROWS)
        sums = np.concatenate([sounds.sums(speech_frames(r), pooled * FRAMES) for r in recordings])
        shares, spectra = np.hsplit(
            np.concatenate([spectra_of(r, pooled) for r in recordings]), [1]
        )
        if "usual_spectrum" in model:
            spectra -= model["usual_spectrum"]
        else:
            smooth = unit_rows(
                np.cos(np.outer(range(ENVELOPE), np.arange(BINS) + 0.5) * np.pi / BINS)
            )
            spectra -= spectra @ smooth.T @ smooth
        # A small lambda would blow the rows of pauses up again, so they count for nothing.
        spectra *= shares * (shares > FAINT * shares.max())
        return [sounds.offsets(sums, sums[..., -1].sum(axis=0)), spectra]

    def picture(self, signature: Floats, model: Model) -> Floats:
        """The spectrum part. It is zero above 4 kHz."""
        return np.pad(signature[-BINS:], (0, LONG_FRAME // 2 + 1 - BINS))


def _excerpts(groups: Sequence[Group]) -> tuple[list[Floats], np.typing.NDArray[np.intp]]:
    """The recordings in parts the length of a sentence, at least two a speaker, with labels."""
    excerpts, labels = [], []
    for label, group in enumerate(groups):
        for rows, *_ in group:
            count = min(len(rows), max(1 + (len(group) == 1), -(-len(rows) // EXCERPT)))
            excerpts += np.array_split(rows, count)
            labels += [label] * count
    return excerpts[:EXCERPTS], np.array(labels[:EXCERPTS])
