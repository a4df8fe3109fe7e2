"""Speaker signatures on a pretrained network's embeddings.

The voice part is what the embeddings of a speaker's recordings have in common with those of their
copies over a line and in a room. Networks are weakest on the telephone, and there a second part
helps: the fine spectrum, which is sharp within one session. It can only add to a score, and only
a little, since it would match as well for a stranger at the same telephone.
"""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Annotated, ClassVar

import msgspec
import numpy as np

from gmia_dist.frontends.base import FrontEnd, segments_of
from gmia_dist.frontends.extraction import Extractor, Network
from gmia_dist.frontends.speech.embedding import COPY_ROWS, embed_sources
from gmia_dist.frontends.speech.features import BINS
from gmia_dist.frontends.speech.speaker_network import Precision, SpeakerNetwork
from gmia_dist.frontends.vectors import EMBEDDINGS
from gmia_dist.scoring.cohort import MIN_COHORT
from gmia_dist.scoring.evidence import Evidence, Expected, Learned, Samples, Whiten
from gmia_dist.scoring.method import Background, Floats, Group, Model, unit_rows
from gmia_dist.scoring.whitening import label_means

CAM_PLUS_PLUS = Network(
    path="",
    repository="csukuangfj/speaker-embedding-models",
    name="3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
    revision="0743f301363dec56491a490f6d6cbc9d67f9a3bf",
    sha256="aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
)
VOICE, SPECTRUM = np.s_[:-BINS], np.s_[-BINS:]  # columns of a segment, and of a signature
COPIED = {"line": 3, "room": 4}  # about so many of a label's rows go through each kind of channel
ROWS = 24  # of a label's own in a GMIA problem, about: with many more it would fit their noise
SAMPLES = 12  # rows of each label that the whitening learns from, besides those of copies
CALLERS = 30  # in the background. With half as many, a spectrum must match one deviation better
UNMET = 2  # the novelty of a call, where the background has too few
TILT = 8  # cosines that span the part of a spectrum which a line changes most


class NeuralSpeech(FrontEnd, frozen=True, kw_only=True):
    """A segment is the embedding of up to 6 s of speech, and their spectrum if narrowband."""

    lam: float | str = "relative:0.5"
    network: str = ""  # an ONNX file, in place of the default
    precision: Precision = "auto"  # int8 for CAM++, and float32 for any other network
    channel_copies: bool = True
    spectrum_weight: Annotated[float, msgspec.Meta(ge=0, le=100)] = 1.0  # 0: the voice part alone
    whiten: bool = True  # the voice part

    medium: ClassVar[str] = "audio"
    enroll_settings: ClassVar[tuple[str, ...]] = ("spectrum_weight", "whiten")
    sample_bytes: ClassVar[int] = 32 << 20
    turn_rows: ClassVar[int] = 1
    label_bytes: ClassVar[int] = 16 << 20  # about five hours

    @property
    def evidence(self) -> Sequence[Evidence]:
        voice = Evidence(VOICE, whiten=EMBEDDINGS if self.whiten else None, spread=0.07)
        spectrum = Evidence(
            SPECTRUM,
            whiten=Whiten(rank=256, shrinkage=0.25, prior=np.inf, what="rows"),
            spread=0.04,
            closest=40,
            fusion="capped",
            weight=4 * self.spectrum_weight,
            offset=2.5,
        )
        return voice, spectrum

    def networks(self) -> dict[str, Network]:
        return {"network": CAM_PLUS_PLUS._replace(path=self.network)}

    def extractor(self, networks: Mapping[str, bytes]) -> Extractor:
        name = self.network or CAM_PLUS_PLUS.name
        return partial(embed_sources, SpeakerNetwork(networks["network"], name, self.precision))

    def copies(self, segments: Sequence[int]) -> list[tuple[int, str]]:
        rows = np.minimum(segments, COPY_ROWS)
        before = np.cumsum(rows) - rows
        return [
            (position, kind)
            for kind, most in (COPIED if self.channel_copies else {}).items()
            for position in np.flatnonzero(before < most).tolist()
        ]

    def learn(self, background: Background) -> Learned:
        if len(background.groups) < 2:
            return Learned({})
        voices, spectra = [], []
        for group in background.groups:
            own = _own(group, SAMPLES)
            rows = np.concatenate([own, *(each.segments for each in group if each.copy)])
            voices.append(rows[:, VOICE])
            # No copies: beside simulated calls, any two real ones would seem to match.
            spectra.append(_spectra(own))
        voice, spectrum = (
            Samples(np.concatenate(kind), np.repeat(range(len(kind)), list(map(len, kind))))
            for kind in (voices, spectra)
        )
        means = label_means(spectrum.rows, spectrum.labels)
        callers = int(means.any(axis=1).sum())
        model = {"callers": np.array([callers, len(means)])}
        if callers > MIN_COHORT:
            model["usual_spectrum"] = usual = means.sum(axis=0) / np.float32(callers)
            spectrum.rows[spectrum.rows.any(axis=1)] -= usual
        return Learned(model, [voice, spectrum], [0, max(0, CALLERS / max(callers, 1) - 1)])

    def problems(self, group: Group, model: Model) -> list[Floats]:
        """A degraded row is noisier than a clean one, so the copies of a kind are averaged."""
        own = _own(group, ROWS)
        kinds = ([each for each in group if each.copy == kind] for kind in COPIED)
        voices = np.concatenate([own, *(_averaged(segments_of(k), 1) for k in kinds if k)])
        spectra = _spectra(own)
        if spectra.any() and "usual_spectrum" in model:
            return [voices[:, VOICE], spectra - model["usual_spectrum"]]
        return [voices[:, VOICE], np.zeros((1, BINS), np.float32)]

    def similarity(self, kind: int, probes: Floats, signatures: Floats) -> Floats:
        """Cosines whatever the parts' lengths, since a wideband voice has no spectrum part."""
        return unit_rows(probes) @ unit_rows(signatures).T

    def expected(self, model: Model) -> Expected:
        return Expected(drift=0.5, bend=0.95)

    def traits(self, groups: Sequence[Group]) -> Floats:
        return unit_rows(super().traits(groups)[:, VOICE])

    def novelty(self, group: Group, model: Model) -> float:
        """A call among wideband voices. Real callers share more than simulated copies show."""
        callers, people = model.get("callers", (0, 0))
        if callers > MIN_COHORT or 2 * callers >= people:
            return -np.inf
        calls = all(each.segments[:, SPECTRUM].any() for each in group if not each.copy)
        return UNMET if calls else -np.inf


def _own(group: Group, most: int) -> Floats:
    """The segments of a label's originals, averaged down to about `most` rows."""
    recordings = [each.segments for each in group if not each.copy] or [segments_of(group)]
    # Within recordings first, so that a short one keeps a row of its own beside a long one.
    pooled = -(-sum(map(len, recordings)) // most)
    rows = [_averaged(each, -(-len(each) // pooled)) for each in recordings]
    return _averaged(np.concatenate(rows), 2 * most)


def _averaged(rows: Floats, count: int) -> Floats:
    """At most `count` rows, each the mean of some neighbours."""
    if len(rows) <= count:
        return rows
    return np.stack([run.mean(axis=0) for run in np.array_split(rows, count)])


def _spectra(rows: Floats) -> Floats:
    """The spectra of those segments that have one, less their tilt, or else a row of zeros."""
    spectra = rows[rows[:, SPECTRUM].any(axis=1), SPECTRUM]
    if not len(spectra):
        return np.zeros((1, BINS), np.float32)
    return spectra - spectra @ _tilts().T @ _tilts()


@cache
def _tilts() -> Floats:
    return unit_rows(np.cos(np.outer(range(TILT), np.arange(BINS) + 0.5) * np.pi / BINS))
