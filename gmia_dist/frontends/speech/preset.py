"""Speaker signatures: a voice part for each kind of channel, and a spectrum part.

A voice part says how the speaker utters each class of sounds. The first is made of the recordings
as they are, and the others of what they have in common with their copies over a line or in a room.
A probe meets the part that is made for its own channel.

The spectrum part is the paper's long-term spectrum, which is far sharper within one recording
session but says little across sessions. So a match adds to a score, and a mismatch costs nothing.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from gmia_dist.frontends.base import FrontEnd, segments_of
from gmia_dist.frontends.extraction import Source
from gmia_dist.frontends.speech import voices
from gmia_dist.frontends.speech.features import (
    BINS,
    FRAMES,
    HOP,
    LONG_FRAME,
    RATE,
    echo_of,
    spectra_of,
    to_rows,
    traits_of,
    wideband,
)
from gmia_dist.frontends.speech.presence import spoken
from gmia_dist.frontends.speech.sounds import DIMENSIONS
from gmia_dist.frontends.speech.voices import CHANNELS
from gmia_dist.media.audio import read_audio
from gmia_dist.scoring.conditions import UNIQUE, channel_of
from gmia_dist.scoring.evidence import Evidence, Expected, Learned, Samples, Whiten
from gmia_dist.scoring.method import Background, Floats, Group, Model, originals_of, unit_rows
from gmia_dist.scoring.whitening import label_means
from gmia_dist.synthetic.channels import simulate

# What a copy passes through, by its channel. The seed chooses among the chains.
CHAINS = {
    "line": ("line", "line", "line", "line codec", "codec"),
    "room": ("room", "room", "room noise"),
}
# How far each voice part, and the spectrum, counts for a probe from each channel.
VOICE_SHARES, SPECTRUM_SHARES = ((0.6, 0, 0.35), (0.2, 1, 0), (0.3, 0, 0.75)), (1.5, 0, 0)
WIDEBAND_OFFSET = 1.7  # the voice parts of wideband audio are so sure that a spectrum needs more
COPIED = 60  # segments of a label that are copied through each channel
ROWS = 128  # in the problem of the spectrum, about: more speech makes longer stretches
FAINT = 0.02  # of the largest share of speech in a row, below which a spectrum is a pause
EXCERPT = 16  # rows: longer recordings are learned from in parts of at most this many
EXCERPTS = 800  # of each channel that are learned from
ECHO = 0.7  # dB of ripple above the usual, from which a room is novel
ECHOED = 4  # recordings that are enough to tell it by
ENVELOPE = 40  # cosines that span a spectrum's smooth shape, which channels change


class Speech(FrontEnd, frozen=True, kw_only=True):
    """A segment holds the cepstra and the fine spectrum of half a second with speech in it."""

    classes: Annotated[int, msgspec.Meta(ge=2, le=256)] = 64  # of sounds
    spectrum_weight: Annotated[float, msgspec.Meta(ge=0, le=100)] = 1.0  # 0: the voice part alone
    whiten: bool = True  # by the within-speaker covariance
    cohort: bool = True  # normalise scores

    medium: ClassVar[str] = "audio"
    enroll_settings: ClassVar[tuple[str, ...]] = ("classes", "spectrum_weight", "whiten", "cohort")
    sample_bytes: ClassVar[int] = 192 << 20  # about 140 minutes, copies included
    label_bytes: ClassVar[int] = 64 << 20
    turn_rows: ClassVar[int] = 12
    hertz: ClassVar[float | None] = RATE / 2

    @property
    def evidence(self) -> Sequence[Evidence]:
        rank, width = 128 * self.whiten, self.classes * DIMENSIONS
        voice = Evidence(
            whiten=Whiten(rank), spread=0.03, closest=20 * self.cohort, probe_side=0.65
        )
        parts = [
            voice._replace(columns=np.s_[at * width : (at + 1) * width], by_channel=shares)
            for at, shares in enumerate(VOICE_SHARES)
        ]
        spectrum = voice._replace(
            columns=np.s_[-BINS:],
            whiten=Whiten(rank, shrinkage=0.25, prior=np.inf, what="rows"),
            spread=0.08,
            closest=60 * self.cohort,
            fusion="bonus",
            weight=self.spectrum_weight,
            offset=1.3,
            by_channel=SPECTRUM_SHARES,
        )
        return *parts, spectrum

    def segments(self, source: Source) -> Iterator[Floats]:
        for samples in spoken(read_audio(source.file, source.view, RATE), RATE):
            if source.copy:  # of the first speech alone, however long the recording is
                yield to_rows(_copied(samples[: COPIED * FRAMES * HOP], source.copy, source.seed))
                return
            yield to_rows(samples)

    def copies(self, segments: Sequence[int]) -> list[tuple[int, str]]:
        count = np.searchsorted(np.cumsum(segments), COPIED) + 1
        return [(at, channel) for at in range(len(segments))[:count] for channel in CHANNELS[1:]]

    def learn(self, background: Background) -> Learned:
        if len(background.groups) < 2:
            return Learned(voices.untrained(self.classes))
        excerpts, labels, channels = _excerpts(background.groups)
        model, samples = voices.learn(excerpts, labels, channels, self.classes)
        # Spectra change with the words far more than offsets do, and so need more samples.
        own = np.flatnonzero(channels == 0)
        halves = [spectra_of(excerpts[at], -(-len(excerpts[at]) // 2))[:, 1:] for at in own]
        spectra, owners = np.concatenate(halves), np.repeat(labels[own], list(map(len, halves)))
        model["usual_spectrum"] = label_means(spectra, owners).mean(axis=0)
        model["usual_echo"] = np.median([_echo(each) for each in background.groups], keepdims=True)
        samples.append(Samples(spectra - model["usual_spectrum"], owners))
        wide = np.mean([wideband(excerpts[at]) for at in own[:: -(-len(own) // 64)]])
        return Learned(model, samples, [0] * len(CHANNELS) + [WIDEBAND_OFFSET * wide])

    def problems(self, group: Group, model: Model) -> list[Floats]:
        heard = [[r.segments for r in group if channel_of(r) == name] for name in CHANNELS]
        return [*voices.problems(heard, model, self.classes), _spectra(heard[0], model)]

    def expected(self, model: Model) -> Expected:
        """Strangers' scores have a wider and heavier tail where the spectrum counts more."""
        wide = float(model["offsets"][-1]) / WIDEBAND_OFFSET if "offsets" in model else 0
        return Expected(drift=0.75, spread=1.8 - 0.3 * wide, bend=0.88 - 0.16 * wide)

    def traits(self, groups: Sequence[Group]) -> Floats:
        return np.stack([traits_of(segments_of(group)) for group in groups])

    def novelty(self, group: Group, model: Model) -> float:
        """A room that rings more than most. All who speak in it have much the same spectrum."""
        [usual] = model.get("usual_echo", [np.inf])
        return UNIQUE if _echo(group) > usual + max(ECHO, usual) else -np.inf

    def picture(self, signature: Floats, model: Model) -> Floats:
        """The spectrum part. It is zero above 4 kHz."""
        return np.pad(signature[-BINS:], (0, LONG_FRAME // 2 + 1 - BINS))


def _copied(samples: Floats, channel: str, seed: int) -> Floats:
    rng = np.random.default_rng([seed, CHANNELS.index(channel)])
    for kind in rng.choice(CHAINS[channel]).split():
        samples = simulate(samples, RATE, kind, int(rng.integers(2**63)))
    return samples


def _echo(group: Group) -> float:
    return echo_of([each.segments for each in originals_of(group)[:ECHOED]])


def _spectra(recordings: Sequence[Floats], model: Model) -> Floats:
    """The problem of the spectrum part: what is unusual in each stretch's spectrum."""
    pooled = -(-sum(map(len, recordings)) // ROWS)
    shares, spectra = np.hsplit(np.concatenate([spectra_of(r, pooled) for r in recordings]), [1])
    if "usual_spectrum" in model:
        spectra -= model["usual_spectrum"]
    else:
        smooth = unit_rows(np.cos(np.outer(range(ENVELOPE), np.arange(BINS) + 0.5) * np.pi / BINS))
        spectra -= spectra @ smooth.T @ smooth
    # A small lambda would blow the rows of pauses up again, so they count for nothing.
    return spectra * (shares * (shares > FAINT * shares.max()))


def _excerpts(groups: Sequence[Group]) -> tuple[list[Floats], NDArray[np.intp], NDArray[np.intp]]:
    """The recordings in parts the length of a sentence, with their labels and channels."""
    excerpts: list[Floats] = []
    marks: list[tuple[int, int]] = []
    for label, group in enumerate(groups):
        least = 1 + (sum(not recording.copy for recording in group) == 1)  # to see some variation
        for recording in group:
            rows = recording.segments
            count = min(len(rows), max(least, -(-len(rows) // EXCERPT)))
            excerpts += np.array_split(rows, count)
            marks += [(label, CHANNELS.index(channel_of(recording)))] * count
        if sum(channel == 0 for _, channel in marks) >= EXCERPTS:
            break
    labels, channels = np.array(marks).T
    return excerpts, labels, channels
