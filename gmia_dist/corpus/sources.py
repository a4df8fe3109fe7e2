"""From whatever the user names as a source to a corpus."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from gmia_dist import locations
from gmia_dist.corpus import embeddings, kaldi, kinds, listing, toolkits
from gmia_dist.corpus.folders import read_folder
from gmia_dist.corpus.labels import compile_pattern
from gmia_dist.corpus.manifests import Manifest, read_manifest
from gmia_dist.corpus.recordings import Corpus, Request, complete, exclusion
from gmia_dist.corpus.trials import apply_trials
from gmia_dist.errors import InputError
from gmia_dist.media.kinds import HEAD_BYTES
from gmia_dist.media.vectors import format_of

# Files that stand for the folder that they are in, best first.
AUDIO_LISTS = ["wav.scp", "validated.tsv"]
SPONTANEOUS = re.compile(r"ss-corpus-[\w-]+\.tsv")  # Common Voice's, named for its language
VECTOR_LISTS = ["xvector.scp", "ivector.scp", "embedding.scp"]
JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:\{\s*\"|\[\s*\{)")


def read_corpus(
    source: str | os.PathLike[str] | pd.DataFrame,
    *,
    medium: str | None = None,
    label_pattern: str | None = None,
    labels: str | os.PathLike[str] | None = None,
    exclude: Sequence[str] = (),
    trials: str | os.PathLike[str] | None = None,
    role: str | None = None,
    needs_labels: bool = True,
) -> Corpus:
    """List the recordings of a folder, a manifest or a file of vectors, without decoding.

    Parameters
    ----------
    source
        A path, an fsspec URL, or a manifest whose paths are relative to the current folder.
    medium
        "audio", "image" or "vectors". By default, that of most of the files.
    label_pattern
        A regular expression whose group finds the label in each path.
    labels
        A list of the labels of a file of vectors. By default, one that lies beside it.
    exclude
        Globs of paths to pass over.
    trials
        A trial list, which then sets the roles.
    role
        The role of every recording. From a manifest with roles, the rows that have this one.
    needs_labels
        Whether recordings that are to be enrolled must have one.

    Raises
    ------
    InputError
        For every fault that can be seen without decoding.
    """
    request = Request(
        medium,
        compile_pattern(label_pattern) if label_pattern else None,
        exclusion([exclude] if isinstance(exclude, str) else exclude),
        role,
        needs_labels=needs_labels and trials is None and role != "probe",
    )
    if isinstance(source, pd.DataFrame):
        found: Manifest | Corpus = toolkits.read_frame(source)
    else:
        found = _read(locations.locate(source), request)
    if isinstance(found, Manifest) and found.in_bulk:
        found = embeddings.with_labels(found, locations.locate(labels) if labels else None, request)
    elif labels:
        raise InputError("--labels is for a file of many vectors, and the source is not one")
    corpus = read_manifest(found, request) if isinstance(found, Manifest) else found
    del found
    rows = corpus.recordings.assign(role=role) if role else corpus.recordings
    corpus = replace(corpus, recordings=complete(rows))
    return corpus if trials is None else apply_trials(corpus, locations.locate(trials))


def _read(location: str, request: Request) -> Manifest | Corpus:
    if location.endswith("/wav.scp"):
        return kaldi.read_directory(listing.parent(location), request)
    if listing.is_file(location):
        return _read_file(location)
    for name in AUDIO_LISTS if request.medium != "vectors" else []:
        if listing.is_file(index := f"{location}/{name}"):
            return _read(index, request)
    files = listing.list_files(location, request.excluded).sort_values("name", kind="stable")
    spontaneous = [name for name in files["name"].tolist() if SPONTANEOUS.fullmatch(name)]
    if len(spontaneous) == 1 and request.medium != "vectors":
        return toolkits.read_table(f"{location}/{spontaneous[0]}")
    scripts = files["name"][files["name"].isin(VECTOR_LISTS)].tolist()
    if scripts and request.medium in (None, "vectors"):
        return kaldi.read_script(f"{location}/{min(scripts, key=VECTOR_LISTS.index)}")
    # A table in parts, as Dask and Spark write one, beside which lie only files like _SUCCESS.
    if all(name.endswith(".parquet") or name[0] == "_" for name in files["name"]):
        parts = [name for name in files["name"][request.kept(files)] if name.endswith(".parquet")]
        if parts:
            return embeddings.read_embeddings(location, parts, "parquet")
    return read_folder(location, files, request)


def _read_file(location: str) -> Manifest:
    ending = location.removesuffix(".gz").rpartition(".")[2].lower()
    head = listing.read_heads([location], HEAD_BYTES)[0]
    kind = "ark" if location.endswith(".ark") else format_of(head)
    if kind and (kind != "npz" or ending == "npz"):  # a spreadsheet is a ZIP archive too
        folder, _, name = location.rpartition("/")
        return replace(embeddings.read_embeddings(folder, [name], kind), location=location)
    if kinds.BY_EXTENSION.get(ending):
        raise InputError(f"{location} is one recording. Give its folder, or a manifest.")
    if ending == "scp":
        return kaldi.read_script(location)
    if ending in ("json", "jsonl") or JSON.match(head):
        return toolkits.read_json(location)
    return toolkits.read_table(location)
