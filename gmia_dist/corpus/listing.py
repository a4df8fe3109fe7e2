"""Finding a corpus's files and their versions, in batches."""

import errno
import logging
import os
import posixpath
import re
import stat
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import filterfalse
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from gmia_dist.errors import InputError
from gmia_dist.locations import URL, filesystem_of, is_url, locate, open_file, reading

log = logging.getLogger("gmia_dist")

T = TypeVar("T")
# A file's size in bytes, and a stamp that changes whenever it does, or "" if there is no telling.
Version = tuple[int, str]
ABSENT: Version = (-1, "")

HIDDEN = re.compile(
    r"\..*|.*\.zarr|__MACOSX|@eaDir|lost\+found|\$RECYCLE\.BIN|System Volume Information"
    r"|.*_\$folder\$|",
    re.DOTALL,
)
NOT_THERE = {errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG}
STAMP_FIELDS = (
    "ETag",
    "etag",
    "mtime",
    "LastModified",
    "Last-Modified",
    "last_modified",
    "created",
)
OBJECT_STORES = ("s3:", "s3a:", "gs:", "gcs:", "az:", "abfs:")  # that list a whole tree at once
CONCURRENT_REQUESTS = 32


def parent(location: str) -> str:
    """The folder that holds a located file or folder."""
    return location.rpartition("/")[0] if is_url(location) else str(Path(location).parent)


def above(folder: str) -> list[str]:
    """A folder, those above it and the current one, where a toolkit's recipe may have run."""
    if is_url(folder):
        return [folder]
    return list(map(str, [Path(folder), *Path(folder).parents, Path.cwd()]))


def is_relative(path: str) -> bool:
    return not (path.startswith(("/", "\\")) or path[1:3] in (":/", ":\\") or is_url(path))


def resolve(folder: str, paths: Sequence[str]) -> list[str]:
    """Where each path points, if written on any system in a list that lies in `folder`."""
    scheme = match[0] if (match := URL.match(folder)) else ""
    prefix = folder.removeprefix(scheme).rstrip("/") + "/"
    normalise = posixpath.normpath if scheme else os.path.normpath

    def one(path: str) -> str:
        if is_url(path):
            return locate(path)
        path = path.replace("\\", "/")
        if path.startswith("~/"):
            path = str(Path(path).expanduser())
        return scheme + normalise(prefix + path) if is_relative(path) else os.path.normpath(path)

    return [one(path) for path in paths]


def read_heads(locations: Sequence[str], size: int) -> list[bytes]:
    """The first bytes of each file."""

    def head(location: str) -> bytes:
        with reading(location):
            if is_url(location):
                filesystem, path = filesystem_of(location)
                return filesystem.cat_file(path, start=0, end=size)
            with open_file(location) as file:
                return file.read(size)

    return for_each(head, locations)


def for_each(request: Callable[[str], T], locations: Sequence[str]) -> list[T]:
    """Ask about each file, and about remote ones at the same time."""
    if not any(map(is_url, locations)):
        return list(map(request, locations))
    with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
        return list(pool.map(request, locations))


def _table(column: str, files: Iterable[tuple[str, int, str]]) -> pd.DataFrame:
    rows = np.fromiter(files, [(column, object), ("size", np.int64), ("stamp", object)])
    columns = {
        name: pd.Series(rows[name], dtype=rows[name].dtype) for name in (column, "size", "stamp")
    }
    return pd.DataFrame(columns, copy=False)


def list_files(folder: str, excluded: Callable[[str], object] | None) -> pd.DataFrame:
    """The relative `name`, `size` and `stamp` of every file under a folder that is not hidden.

    What cannot be listed is an error, unless it is excluded.
    """
    with reading(folder):
        if not is_url(folder):
            return _table("name", _walk(folder, excluded))
        found = _find(folder).items()
        shown = (each for each in found if not any(map(HIDDEN.fullmatch, each[0].split("/"))))
        return _table("name", ((name, *version) for name, version in shown))


def _walk(root: str, excluded: Callable[[str], object] | None) -> Iterator[tuple[str, int, str]]:
    # Links are followed last, and never into a folder already read or one above the root.
    seen = {(s.st_dev, s.st_ino) for s in map(Path.stat, Path(root).parents)}
    folders = deque([("", Path(root).stat())])
    while folders:
        prefix, folder = folders.pop()
        if (folder.st_dev, folder.st_ino) in seen:
            continue
        seen.add((folder.st_dev, folder.st_ino))
        try:
            names = os.listdir(f"{root}/{prefix}")  # noqa: PTH208
            for name in sorted(filterfalse(HIDDEN.fullmatch, names)):
                if not (status := _status(path := f"{root}/{prefix}{name}")):
                    log.warning("Passed over a link that leads nowhere: %s", path)
                elif stat.S_ISREG(status.st_mode):
                    yield prefix + name, *_stamped(status)
                elif stat.S_ISDIR(status.st_mode):
                    add = folders.appendleft if Path(path).is_symlink() else folders.append
                    add((f"{prefix}{name}/", status))
        except (OSError, InputError):
            if not (prefix and excluded and excluded(prefix)):
                raise


def _status(path: str) -> os.stat_result | None:
    """None only if nothing is there. What cannot be read has not thereby gone."""
    try:
        return os.stat(path)  # noqa: PTH116 (a Path for each file doubles the time)
    except ValueError:  # no file has such a name
        return None
    except OSError as error:
        if error.errno in NOT_THERE:
            return None
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _find(folder: str) -> dict[str, Version]:
    filesystem, path = filesystem_of(folder)
    if folder.startswith(OBJECT_STORES):
        entries = list(filesystem.find(path, detail=True).values())
    else:  # where `find` would pass over a folder that it may not list
        entries = list(filesystem.ls(path, detail=True))
        for entry in entries:
            if entry["type"] == "directory":
                entries += filesystem.ls(entry["name"], detail=True)
    prefix = path.rstrip("/") + "/"
    # Some tools mark a folder with an empty object of its name.
    folders = {entry["name"].rpartition("/")[0] for entry in entries}
    return {
        entry["name"].removeprefix(prefix): _remote_stamped(entry)
        for entry in entries
        if entry["type"] == "file" and entry["name"].startswith(prefix)
        if entry["size"] or entry["name"].rstrip("/") not in folders
    }


def versions(locations: Sequence[str]) -> pd.DataFrame:
    """The `url`, `size` and `stamp` of each file. The size is -1 where there is no such file."""
    found: dict[str, Version] = {}
    by_host = defaultdict(list)
    for url in filter(is_url, locations):
        by_host[tuple(url.split("/", 3)[:3])].append(url)
    for (scheme, *_), urls in by_host.items():
        # A web server has no listing, and a few files are not worth one of unknown size.
        if scheme.startswith("http") or len(urls) <= CONCURRENT_REQUESTS:
            found.update(zip(urls, for_each(version, urls), strict=True))
        else:
            folder = os.path.commonprefix(urls).rpartition("/")[0]  # noqa: RUF071 (cut at a slash)
            with reading(folder):
                listed = _find(folder)
            found.update((url, listed.get(url[len(folder) + 1 :], ABSENT)) for url in urls)
    return _table("url", ((each, *(found.get(each) or version(each))) for each in locations))


def is_file(location: str) -> bool:
    return version(location) != ABSENT


def version(location: str) -> Version:
    if not is_url(location):
        status = _status(location)
        return _stamped(status) if status and stat.S_ISREG(status.st_mode) else ABSENT
    with reading(location):
        filesystem, path = filesystem_of(location)
        try:
            details = filesystem.info(path)
        except FileNotFoundError as error:
            # Over HTTP, fsspec reports every failure so.
            code = getattr(error.__cause__, "status", 0)
            if location.startswith("http") and code not in (404, 410):
                raise InputError(f"cannot read {location}: {error.__cause__}") from error
            return ABSENT
        is_marker = details["size"] == 0 and location.startswith(OBJECT_STORES) and _find(location)
    return _remote_stamped(details) if details["type"] == "file" and not is_marker else ABSENT


def _stamped(status: os.stat_result) -> Version:
    return status.st_size, f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _remote_stamped(details: dict[str, Any]) -> Version:
    size = details.get("size") or 0
    mark = next((details[field] for field in STAMP_FIELDS if details.get(field)), "")
    # One file system gives the same time as a datetime or as a number, depending on the call.
    return size, mark and f"{size}:{mark.timestamp() if hasattr(mark, 'timestamp') else mark}"
