"""A folder of recordings."""

import logging
import re
from itertools import filterfalse

import numpy as np
import pandas as pd

from gmia_dist.corpus import kinds, labels, listing
from gmia_dist.corpus.recordings import Corpus, Request
from gmia_dist.corpus.tables import some
from gmia_dist.errors import InputError
from gmia_dist.text import clean_label

log = logging.getLogger("gmia_dist")

UNDECODED = re.compile("[\ud800-\udfff]")


def read_folder(folder: str, request: Request) -> Corpus:
    """The recordings among a folder's files."""
    rows = listing.list_files(folder, request.excluded).sort_values("name", kind="stable")
    count, prefix = len(rows), folder.rstrip("/") + "/"
    if request.excluded:
        rows = rows.loc[[not request.excluded(name) for name in rows["name"]]]
    rows["url"] = prefix + rows["name"]
    media = kinds.media_of(rows["url"].to_numpy(), rows["size"].to_numpy())
    medium = request.medium or kinds.folder_medium(folder, rows["name"].tolist(), media)
    if not medium or medium not in media:
        raise InputError(_nothing(folder, count, media, request))
    rows = rows[np.array(media, dtype=object) == medium]
    _check_encoding(folder, rows["name"])

    found = _labels(folder, list(map(clean_label, rows["name"].tolist())), request)
    rows = rows.assign(label=found.labels, session=found.sessions)
    if request.needs_labels and (loose := rows["label"] == "").any():
        log.warning("Passed over, as in no label's folder: %s", some(rows["name"][loose].tolist()))
        rows = rows[~loose]
    return Corpus(medium, found.layout, count - len(rows), rows)


def _labels(folder: str, names: list[str], request: Request) -> labels.Labels:
    if request.pattern:
        return labels.by_pattern(folder, names, request.pattern, request.needs_labels)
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
            f"{folder} holds {media.count(other):,} {other} files, "
            f"but the preset is for {request.medium}. Choose another with --preset."
        )
    return (
        f"{folder} holds no audio, images or .npy vectors among its {count:,} files. "
        "If one of them is a manifest, give that as the source."
    )


def _check_encoding(folder: str, names: pd.Series) -> None:
    if name := next(filter(UNDECODED.search, filterfalse(str.isascii, names.tolist())), None):
        raise InputError(
            f"{folder}: the name {name!a} is not UTF-8. Rename it, or leave it out with --exclude."
        )
