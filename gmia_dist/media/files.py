"""Opening recordings, on a disk or at any fsspec location."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

import fsspec


def open_file(url: str) -> BinaryIO:
    if "://" not in url:
        return Path(url).open("rb")
    fs, path = fsspec.url_to_fs(url)
    file: BinaryIO = fs.open(path, "rb")
    return file


def openers(urls: Sequence[str]) -> list[Callable[[], BinaryIO]]:
    """A way to open each file. Several remote ones are fetched now, at the same time."""
    remote = [url for url in dict.fromkeys(urls) if "://" in url]
    fetched: dict[str, Callable[[], BinaryIO]] = {}
    if len(remote) > 1:
        # With no start, s3fs would first ask for each file's size.
        starts, ends = [0] * len(remote), [None] * len(remote)
        contents = fsspec.url_to_fs(remote[0])[0].cat_ranges(remote, starts, ends)
        for url, content in zip(remote, contents, strict=True):
            if isinstance(content, bytes):  # else an error, which opening the file raises again
                fetched[url] = partial(io.BytesIO, content)
    return [fetched.get(url) or partial(open_file, url) for url in urls]
