"""Paths and URLs: their canonical form, and opening the files at them."""

import io
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias, Union

from gmia_dist.errors import GmiaError, InputError, import_extra

if TYPE_CHECKING:
    import pandas as pd

Location = str | os.PathLike[str]
Listed: TypeAlias = Union[Location, "pd.DataFrame"]  # recordings: where they are, or a manifest

URL = re.compile(r"[A-Za-z][\w+.:-]+://")
CREDENTIALS = re.compile(
    r"://[^/@:]*:(?!\d+/)[^@]*@"  # user:password@, where the password may hold a slash
    r"|^(?:s3a?|gc?s|https?)://[^/]*@"  # schemes in which a lone user is a key
    r"|\?.*=",  # a signed URL
    re.IGNORECASE,
)


def is_url(location: str) -> bool:
    """Whether fsspec is needed to reach this."""
    return "://" in location and bool(URL.match(location))


def locate(source: Location) -> str:
    """The canonical absolute path or URL of a corpus, list or file."""
    location = os.fspath(source).removeprefix("file://")
    if is_url(location):
        return checked_url(location).rstrip("/")
    if not location or "\0" in location:
        raise InputError(f"{location!r} is not a path")
    if re.search("[\ud800-\udfff]", location):
        raise InputError(f"{location!r}: the name is not UTF-8. Rename it.")
    path = Path(os.path.expanduser(location))  # noqa: PTH111 (Path's raises on an unknown user)
    # A manifest that is a link keeps its own folder, to which its paths are relative.
    if os.path.isfile(path):  # noqa: PTH113 (Path's raises on a folder that we may not read)
        return os.path.join(os.path.realpath(path.parent), path.name)  # noqa: PTH118
    return os.path.realpath(path)


def name_of(store: Location) -> str:
    """What files made from a store are named after: `calls` for `s3://bucket/calls.zarr`."""
    return PurePath(locate(store)).name.removesuffix(".zarr") or "store"


def checked_url(url: str) -> str:
    """Refuse a URL that must not be written to a store or a log, without repeating it."""
    if CREDENTIALS.search(url):
        raise InputError(
            "a URL carries credentials or a query, which would be written to the store. "
            "Give the plain URL, and put credentials in the environment, such as AWS_PROFILE."
        )
    if "::" in url.partition("[")[0]:
        raise InputError("chained URLs (with '::') are not supported. Give a plain URL.")
    return url


@contextmanager
def reading(location: str) -> Iterator[None]:
    """Report a failure of storage as an error that names the place."""
    try:
        yield
    except GmiaError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"no such file or folder: {location}") from error
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"cannot read {error.filename or location}: {cause}") from error
    except Exception as error:
        if not is_url(location):
            raise
        # Each remote file system has exceptions of its own, with no common base.
        raise InputError(f"cannot read {location}: {error}") from error


def filesystem_of(url: str, **options: Any) -> tuple[Any, str]:
    import fsspec

    if url.startswith(("s3://", "s3a://")):
        import_extra("s3fs", "s3")
    filesystem, path = fsspec.url_to_fs(url, **options)
    filesystem.invalidate_cache()  # an earlier listing in this process may be out of date
    return filesystem, path


def open_file(location: str) -> BinaryIO:
    if not is_url(location):
        return Path(location).open("rb")
    filesystem, path = filesystem_of(location)
    file: BinaryIO = filesystem.open(path, "rb")
    return file


def openers(locations: Sequence[str]) -> list[Callable[[], BinaryIO]]:
    """A way to open each file. Several remote ones are fetched now, at the same time."""
    remote = [url for url in dict.fromkeys(locations) if is_url(url)]
    fetched: dict[str, Callable[[], BinaryIO]] = {}
    if len(remote) > 1:
        # With no start, s3fs would first ask for each file's size.
        starts, ends = [0] * len(remote), [None] * len(remote)
        with reading(remote[0]):
            contents = filesystem_of(remote[0])[0].cat_ranges(remote, starts, ends)
        for url, content in zip(remote, contents, strict=True):
            if isinstance(content, bytes):  # else an error, which opening the file raises again
                fetched[url] = partial(io.BytesIO, content)
    return [fetched.get(each) or partial(open_file, each) for each in locations]


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A local file that takes the place of `path`, or of what it links to, once it is complete."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device
            with path.open("wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".{os.urandom(8).hex()}.partial")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
