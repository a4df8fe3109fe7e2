"""From whatever the user names as a source to a corpus."""

import os
from collections.abc import Sequence
from dataclasses import replace

from gmia_dist import locations
from gmia_dist.corpus import kinds, labels, listing
from gmia_dist.corpus.folders import read_folder
from gmia_dist.corpus.kaldi import read_kaldi
from gmia_dist.corpus.manifests import read_manifest, read_table
from gmia_dist.corpus.recordings import Corpus, Request, complete, exclusion
from gmia_dist.corpus.trials import apply_trials
from gmia_dist.errors import InputError


def read_corpus(
    source: str | os.PathLike[str],
    *,
    medium: str | None = None,
    label_pattern: str | None = None,
    exclude: Sequence[str] = (),
    trials: str | os.PathLike[str] | None = None,
    role: str | None = None,
) -> Corpus:
    """List the recordings of a folder, a manifest or a Kaldi data directory, without decoding.

    Parameters
    ----------
    source
        A path, or an fsspec URL.
    medium
        "audio", "image" or "vectors". By default, that of most of the files.
    label_pattern
        A regular expression whose group finds the label in each path.
    exclude
        Globs of paths to pass over.
    trials
        A trial list, which then sets the roles.
    role
        The role of every recording. From a manifest with roles, the rows that have this one.

    Raises
    ------
    InputError
        For every fault that can be seen without decoding.
    """
    location = locations.locate(source)
    request = Request(
        medium,
        labels.compile_pattern(label_pattern) if label_pattern else None,
        exclusion([exclude] if isinstance(exclude, str) else exclude),
        role,
        needs_labels=trials is None and role != "probe",
    )
    corpus = _read(location, request)
    rows = corpus.recordings.assign(role=role) if role else corpus.recordings
    corpus = replace(corpus, recordings=complete(rows))
    return corpus if trials is None else apply_trials(corpus, locations.locate(trials))


def _read(location: str, request: Request) -> Corpus:
    if location.endswith("/wav.scp"):
        return read_kaldi(listing.parent(location), request)
    if listing.is_file(location):
        if kinds.BY_EXTENSION.get(location.rpartition(".")[2].lower()):
            raise InputError(f"{location} is one recording. Give its folder, or a manifest.")
        return read_manifest(read_table(location), request)
    if listing.is_file(f"{location}/wav.scp"):
        return read_kaldi(location, request)
    if listing.is_file(common_voice := f"{location}/validated.tsv"):
        return _read(common_voice, request)
    return read_folder(location, request)
