"""A folder of recordings."""

import logging
import re
from itertools import filterfalse

import numpy as np
import pandas as pd

from gmia_dist.corpus import kinds, labels
from gmia_dist.corpus.recordings import Corpus, Request
from gmia_dist.errors import InputError
from gmia_dist.text import clean_label, some

log = logging.getLogger("gmia_dist")

UNDECODED = re.compile("[\ud800-\udfff]")


def read_folder(folder: str, rows: pd.DataFrame, request: Request) -> Corpus:
    """The recordings among a folder's files."""
    count, prefix = len(rows), folder.rstrip("/") + "/"
    if request.excluded:
        rows = rows.loc[[not request.excluded(name) for name in rows["name"]]]
    rows = rows.assign(url=prefix + rows["name"])
    media = kinds.media_of(rows["url"].to_numpy(), rows["size"].to_numpy())
    medium = request.medium or kinds.folder_medium(folder, rows["name"].tolist(), media)
    if not medium or medium not in media:
        raise InputError(_nothing(folder, count, rows["name"], media, request))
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
    except InputError as error:
        if not request.needs_labels:
            return labels.Labels([""] * len(names), [""] * len(names), "files without labels")
        advice = "If nobody has labelled them, `gmia-dist group` sorts them by person."
        if len(names) < 3 and names[0].endswith(".npy"):
            advice = "If a file holds many people's vectors, give it as the source."
        raise InputError(f"{error}\n{advice}") from error


def _nothing(folder: str, count: int, names: pd.Series, media: list[str], request: Request) -> str:
    if not count:
        return f"{folder} holds no files. If it is a mount point, is the disk mounted?"
    if not media:
        return f"--exclude leaves none of the {count:,} files in {folder}"
    if other := kinds.commonest(media):
        return (
            f"{folder} holds {media.count(other):,} {other} files, "
            f"but the preset is for {request.medium}. Choose another with --preset."
        )
    endings = names.str.extract(r"(\.\w+)$", expand=False).value_counts().index
    listed = names[
        names.str.contains(r"\.(?:csv|tsv|jsonl?|jsonl\.gz|scp|ark|npz|parquet)$")
    ].tolist()
    kind = None if listed else kinds.what_is(f"{folder}/{names.iloc[0]}")
    return (
        f"{folder} holds no audio, images or .npy vectors among its {count:,} files, which end in "
        f"{some(endings) or 'no extension'}."
        + (f" To read one of {some(listed)}, give it as the source." if listed else "")
        + (f" {names.iloc[0]} is {kind}." if kind else "")
    )


def _check_encoding(folder: str, names: pd.Series) -> None:
    if name := next(filter(UNDECODED.search, filterfalse(str.isascii, names.tolist())), None):
        raise InputError(
            f"{folder}: the name {name!a} is not UTF-8. Rename it, or leave it out with --exclude."
        )
