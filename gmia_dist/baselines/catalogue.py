"""The methods that `compare` runs on a store, by name."""

from typing import Any, NamedTuple

from msgspec.structs import replace

from gmia_dist.baselines.base import SAMPLE_BYTES
from gmia_dist.baselines.embeddings import AsNorm, Cosine, Plda
from gmia_dist.baselines.gmm import GmmUbm
from gmia_dist.baselines.projections import Ica, KernelPca, Lda, Pca, RankedPca
from gmia_dist.baselines.samples import Embeddings, Means, Pixels, Segments, TanTriggs
from gmia_dist.errors import import_extra
from gmia_dist.frontends.base import FrontEnd
from gmia_dist.frontends.faces.grid import FaceGrid
from gmia_dist.frontends.faces.photos import Photos
from gmia_dist.frontends.faces.rows import OTHERS
from gmia_dist.frontends.speech.features import BINS
from gmia_dist.frontends.speech.neural import NeuralSpeech
from gmia_dist.frontends.speech.preset import Speech
from gmia_dist.scoring.method import Method

SAMPLE_SEGMENTS = 20_000  # that a subspace is learned from, however short they are
EXEMPLARS = 32  # images of a label that are kept apart; more are averaged into so many


class Entry(NamedTuple):
    description: str
    method: Method | None
    objection: str = ""  # why there is no method


def catalogue(front_end: FrontEnd, width: int, largest: int) -> dict[str, Entry]:
    """The methods for segments of this `width`, where no label has more than `largest`."""
    mean = replace(front_end, lam="inf").backend()
    medium, framed = front_end.medium, isinstance(front_end, Speech)
    gridded = isinstance(front_end, FaceGrid)
    samples = Pixels() if gridded else Means(mean) if framed else Segments()
    if isinstance(front_end, NeuralSpeech):
        samples = Embeddings(width - BINS)
    elif isinstance(front_end, Photos):
        samples = Embeddings(width - OTHERS, rows=1)
    common: dict[str, Any] = {
        "samples": samples,
        "sample_bytes": min(SAMPLE_BYTES, SAMPLE_SEGMENTS * width * 4),
        "exemplars": min(EXEMPLARS, largest) if medium == "image" else 1,
    }
    entries = {
        "gmia": Entry(f"GMIA at the store's lambda, {front_end.lam}", front_end.backend()),
        "gmia-0": Entry("GMIA at lambda 0", replace(front_end, lam=0.0).backend()),
        "mean": Entry("the mean: GMIA at infinite lambda", mean),
        "pca": Entry(f"PCA of {samples.name}", Pca(**common)),
        "pca-3": Entry("PCA without its first 3 components", Pca(**common, dropped=3)),
        "pca-ranked": Entry("whitened PCA, by discriminability", RankedPca(**common)),
        "kernel-pca": Entry("PCA under a Gaussian kernel", KernelPca(**common)),
        "lda": Entry(f"LDA of {samples.name}", Lda(**common)),
        "ica": Entry("ICA, by discriminability", Ica(**common)),
    }
    if isinstance(samples, Embeddings) or medium == "vectors":
        embedded = samples if isinstance(samples, Embeddings) else Embeddings(width)
        entries["cosine"] = Entry("the cosine of mean embeddings", Cosine(samples=embedded))
        entries["as-norm"] = Entry("that cosine, with adaptive S-norm", AsNorm(samples=embedded))
        entries["plda"] = Entry("two-covariance PLDA of embeddings", Plda(samples=embedded))
    if gridded:
        common["samples"] = TanTriggs()
        entries["pca-tt"] = Entry(f"PCA of {TanTriggs.name}", Pca(**common))
        entries["lda-tt"] = Entry(f"LDA of {TanTriggs.name}", Lda(**common))
    if medium == "audio":
        entries["gmm-ubm"] = (
            Entry("GMM-UBM of cepstral frames", GmmUbm())
            if framed
            else Entry("GMM-UBM", None, "needs cepstral frames, which the preset `speech` stores")
        )
    return entries


def load_libraries() -> None:
    """Import what the baselines use, so that the first of them is not timed with the imports."""
    for module in ("decomposition", "discriminant_analysis", "kernel_approximation", "mixture"):
        import_extra(f"sklearn.{module}", "sklearn")
