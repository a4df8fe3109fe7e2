"""Finding a corpus's files and their versions, in batches."""

import logging
import os
import posixpath
import re
import stat
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from gmia_dist.errors import InputError
from gmia_dist.locations import URL, filesystem_of, is_url, locate, reading

log = logging.getLogger("gmia_dist")

T = TypeVar("T")
Version = tuple[int, str]  # a file's size in bytes, and a stamp that changes whenever it does

HIDDEN = re.compile(
    r"\..*|.*\.zarr|__MACOSX|@eaDir|lost\+found|\$RECYCLE\.BIN|System Volume Information", re.DOTALL
)
STAMP_FIELDS = ("ETag", "etag", "mtime", "LastModified", "last_modified", "created")
CONCURRENT_REQUESTS = 32


def parent(location: str) -> str:
    """The folder that holds a located file or folder."""
    return location.rpartition("/")[0] if is_url(location) else str(Path(location).parent)


def resolve(folder: str, paths: Sequence[str]) -> list[str]:
    """Where each path points, if written on any system in a list that lies in `folder`."""
    scheme = match[0] if (match := URL.match(folder)) else ""
    prefix = folder.removeprefix(scheme).rstrip("/") + "/"
    normalise = posixpath.normpath if scheme else os.path.normpath

    def one(path: str) -> str:
        if is_url(path):
            return locate(path)
        path = path.replace("\\", "/")
        if path.startswith("/") or path[1:3] == ":/":
            return os.path.normpath(path)
        return scheme + normalise(prefix + path)

    return [one(path) for path in paths]


def read_heads(locations: Sequence[str], size: int) -> list[bytes]:
    """The first bytes of each file."""

    def head(location: str) -> bytes:
        with reading(location):
            if is_url(location):
                filesystem, path = filesystem_of(location)
                return filesystem.cat_file(path, start=0, end=size)
            with Path(location).open("rb") as file:
                return file.read(size)

    remote = any(map(is_url, locations))
    return _concurrently(head, locations) if remote else [head(each) for each in locations]


def _concurrently(request: Callable[[str], T], urls: Sequence[str]) -> list[T]:
    with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
        return list(pool.map(request, urls))


def list_files(folder: str) -> dict[str, Version]:
    """Every file under a folder that is not hidden, by its relative path."""
    with reading(folder):
        if not is_url(folder):
            return _walk(folder)
        return {
            name: version
            for name, version in _find(folder).items()
            if not any(map(HIDDEN.fullmatch, name.split("/")))
        }


def _walk(root: str) -> dict[str, Version]:
    files = {}
    # Links are followed last, and never into a folder already read or one above the root.
    seen = {(s.st_dev, s.st_ino) for s in map(Path.stat, Path(root).parents)}
    folders = deque([(root, "", Path(root).stat())])
    while folders:
        folder, prefix, status = folders.pop()
        if (status.st_dev, status.st_ino) in seen:
            continue
        seen.add((status.st_dev, status.st_ino))
        with os.scandir(folder) as entries:
            visible = [entry for entry in entries if not HIDDEN.fullmatch(entry.name)]
        for entry in sorted(visible, key=lambda entry: entry.name):
            try:
                status = os.stat(entry.path)  # noqa: PTH116 (a Path for each file doubles the time)
            except OSError:
                if not entry.is_symlink():
                    raise
                log.warning("Passed over a link that leads nowhere: %s", entry.path)
                continue
            if stat.S_ISREG(status.st_mode):
                files[prefix + entry.name] = _stamped(status)
            elif stat.S_ISDIR(status.st_mode):
                add = folders.appendleft if entry.is_symlink() else folders.append
                add((entry.path, f"{prefix}{entry.name}/", status))
    return files


def _find(folder: str) -> dict[str, Version]:
    filesystem, path = filesystem_of(folder)
    prefix = path.rstrip("/") + "/"
    return {
        name.removeprefix(prefix): _remote_stamped(details)
        for name, details in filesystem.find(path, detail=True).items()
        if name.startswith(prefix) and details["type"] == "file" and not name.endswith("/")
    }


def versions(locations: Sequence[str]) -> list[Version | None]:
    """The version of each file, or None where there is no such file."""
    found: dict[str, Version | None] = {}
    by_host = defaultdict(list)
    for location in dict.fromkeys(locations):
        if is_url(location):
            by_host[tuple(location.split("/", 3)[:3])].append(location)
        else:
            found[location] = local_version(location)
    for (scheme, *_), urls in by_host.items():
        # A web server has no listing, and a few files are not worth one of unknown size.
        if scheme.startswith("http") or len(urls) <= CONCURRENT_REQUESTS:
            found.update(zip(urls, _concurrently(_remote_version, urls), strict=True))
        else:
            folder = os.path.commonprefix(urls).rpartition("/")[0]  # noqa: RUF071 (cut at a slash)
            with reading(folder):
                listed = _find(folder)
            found.update((url, listed.get(url[len(folder) + 1 :])) for url in urls)
    return [found[location] for location in locations]


def local_version(path: str | Path) -> Version | None:
    """The version of a regular file, or None if there is none there."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except PermissionError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (OSError, ValueError):
        return None
    return _stamped(status) if stat.S_ISREG(status.st_mode) else None


def _remote_version(url: str) -> Version | None:
    with reading(url):
        filesystem, path = filesystem_of(url)
        try:
            details = filesystem.info(path)
        except FileNotFoundError:
            return None
    return _remote_stamped(details) if details["type"] == "file" else None


def _stamped(status: os.stat_result) -> Version:
    return status.st_size, f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _remote_stamped(details: dict[str, Any]) -> Version:
    size = details.get("size") or 0
    mark = next((details[field] for field in STAMP_FIELDS if details.get(field)), "")
    # One file system gives the same time as a datetime or as a number, depending on the call.
    return size, f"{size}:{mark.timestamp() if hasattr(mark, 'timestamp') else mark}"
