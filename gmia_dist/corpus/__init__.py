"""Folders, manifests, Kaldi directories and trial lists, as tables of recordings."""

from gmia_dist.corpus.recordings import Corpus
from gmia_dist.corpus.sources import read_corpus

__all__ = ["Corpus", "read_corpus"]
