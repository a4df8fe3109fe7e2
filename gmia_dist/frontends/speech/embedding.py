"""Recordings as rows of a few seconds of speech: an embedding, then a telephone call's spectrum."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from gmia_dist.frontends.extraction import Source
from gmia_dist.frontends.speech.features import BINS, RATE, mean_spectrum
from gmia_dist.frontends.speech.presence import spoken
from gmia_dist.frontends.speech.speaker_network import SpeakerNetwork
from gmia_dist.media.audio import read_audio
from gmia_dist.scoring.method import Floats
from gmia_dist.synthetic.channels import simulate

ROW_FRAMES = 600  # the most frames of speech in a row
STEP_FRAMES = 50  # a row has a multiple of this, so that many rows have the same shape
PAUSE = 1e-3  # of the mean power, below which frames are a pause
PAUSE_FRAMES = 15  # over which power is smoothed, so that the edges of words stay
COPY_ROWS = 2  # of a recording that go into a channel copy
HELD_FRAMES = 40_000  # that wait for the network, at most, besides those of one piece
NARROW = (4400, 1e-4)  # narrowband audio has above so many Hz under this share of its bands' power


class Piece(NamedTuple):
    """Up to a minute of a recording, ready for the network."""

    features: list[Floats]  # of each row
    spectra: Floats  # (rows, BINS)


def embed_sources(network: SpeakerNetwork, sources: Sequence[Source]) -> Iterator[Iterator[Floats]]:
    """The blocks of each source, to be read in turn. The network takes several sources at once."""
    for _, outcomes in groupby(_embedded(network, _pieces(network, sources)), itemgetter(0)):
        yield _blocks(outcome for _, outcome in outcomes)


def speech_rows(frames: Floats) -> NDArray[np.intp]:
    """The frames of each row, as a (rows, length) array of positions. Pauses are left out."""
    power, window = frames.var(axis=1), np.hanning(PAUSE_FRAMES + 2)[1:-1]
    level = power[power >= PAUSE * power.mean()].mean()
    around = np.convolve(power, window / window.sum())[PAUSE_FRAMES // 2 :][: len(power)]
    loud = max(1, int((around > PAUSE * level).sum()))
    count = -(-loud // ROW_FRAMES)
    length = STEP_FRAMES * max(1, round(loud / count / STEP_FRAMES))
    # Rounding the length takes in or leaves out the quietest. Too few frames are repeated.
    return np.resize(np.sort(np.argsort(-around, stable=True)[: count * length]), (count, length))


def _blocks(outcomes: Iterable[Floats | Exception]) -> Iterator[Floats]:
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
        yield outcome


def _embedded(
    network: SpeakerNetwork, pieces: Iterator[tuple[int, Piece | Exception]]
) -> Iterator[tuple[int, Floats | Exception]]:
    while True:
        held, rows = [], []
        for number, piece in pieces:
            held.append((number, piece))
            rows += piece.features if isinstance(piece, Piece) else []
            if sum(map(len, rows)) >= HELD_FRAMES:
                break
        if not held:
            return
        embeddings = iter(network.embed(rows))
        for number, piece in held:
            if isinstance(piece, Piece):
                yield number, np.hstack([[next(embeddings) for _ in piece.features], piece.spectra])
            else:
                yield number, piece


def _pieces(
    network: SpeakerNetwork, sources: Sequence[Source]
) -> Iterator[tuple[int, Piece | Exception]]:
    """At least one piece or error for each source. An error waits for its own source's turn."""
    fbank = network.fbank
    for number, source in enumerate(sources):
        try:
            for samples in spoken(read_audio(source.file, source.view, fbank.rate), fbank.rate):
                if not source.copy:
                    yield number, _piece(network, samples)
                    continue
                rows = speech_rows(fbank.frames(samples))[:COPY_ROWS]
                seed = source.seed ^ int.from_bytes(source.copy.encode())
                heard = simulate(samples[fbank.span(rows)], fbank.rate, source.copy, seed)
                yield number, _piece(network, heard)
                break
        except Exception as error:
            yield number, error


def _piece(network: SpeakerNetwork, samples: Floats) -> Piece:
    fbank = network.fbank
    frames = fbank.frames(samples)
    rows = speech_rows(frames)
    piece = Piece([network.features(frames[at]) for at in rows], np.zeros((len(rows), BINS), "f4"))
    for at, features, spectrum in zip(rows, piece.features, piece.spectra, strict=True):
        power = np.exp(features).sum(axis=0)
        if power[fbank.centres > NARROW[0]].sum() < NARROW[1] * power.sum():
            spectrum[:] = mean_spectrum(soxr.resample(samples[fbank.span(at)], fbank.rate, RATE))
    return piece
