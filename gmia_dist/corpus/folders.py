"""A folder of recordings."""

import logging
from collections import Counter

import pandas as pd

from gmia_dist.corpus import kinds, labels
from gmia_dist.corpus.listing import Version
from gmia_dist.corpus.recordings import Corpus, Request
from gmia_dist.corpus.tables import some
from gmia_dist.errors import InputError

log = logging.getLogger("gmia_dist")


def read_folder(folder: str, files: dict[str, Version], request: Request) -> Corpus:
    """The recordings among a folder's files."""
    names = sorted(files)
    if request.excluded:
        names = [name for name in names if not request.excluded(name)]
    prefix = folder.rstrip("/") + "/"
    media = kinds.media_of([prefix + name for name in names], [files[name][0] for name in names])
    medium = request.medium or kinds.commonest(media)
    names = [name for name, kind in zip(names, media, strict=True) if kind == medium]
    if not medium or not names:
        raise InputError(_nothing(folder, len(files), media, request))
    _check_encoding(folder, names)

    found = _labels(folder, names, request)
    rows = pd.DataFrame([files[name] for name in names], columns=["size", "stamp"]).assign(
        name=names,
        url=[prefix + name for name in names],
        label=found.labels,
        session=found.sessions,
    )
    if request.needs_labels and (loose := rows["label"] == "").any():
        log.warning("Passed over, as in no label's folder: %s", some(rows["name"][loose].tolist()))
        rows = rows[~loose]
    return Corpus(medium, found.layout, len(files) - len(rows), rows)


def _labels(folder: str, names: list[str], request: Request) -> labels.Labels:
    if request.pattern:
        found = labels.by_pattern(names, request.pattern)
        if request.needs_labels or not any(found.labels):
            labels.check_matched(folder, names, found.labels)
        return found
    try:
        return labels.by_folders(folder, names)
    except InputError:
        if request.needs_labels:
            raise
        return labels.Labels([""] * len(names), [""] * len(names), "files without labels")


def _nothing(folder: str, count: int, media: list[str], request: Request) -> str:
    if not count:
        return f"{folder} holds no files. If it is a mount point, is the disk mounted?"
    if not media:
        return f"--exclude leaves none of the {count:,} files in {folder}"
    if other := kinds.commonest(media):
        return (
            f"{folder} holds {Counter(media)[other]:,} {other} files, "
            f"but the preset is for {request.medium}. Choose another with --preset."
        )
    return (
        f"{folder} holds no audio, images or .npy vectors among its {count:,} files. "
        "If one of them is a manifest, give that as the source."
    )


def _check_encoding(folder: str, names: list[str]) -> None:
    text = "\0".join(names)
    try:
        text.encode()
    except UnicodeEncodeError as error:
        name = names[text.count("\0", 0, error.start)]
        raise InputError(
            f"{folder}: the name {name!a} is not UTF-8. Rename it, or leave it out with --exclude."
        ) from error
