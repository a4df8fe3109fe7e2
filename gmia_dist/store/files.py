"""The files under a folder or a URL. An outage is an error, and never an absent file."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from gmia_dist.errors import GmiaError, StoreError
from gmia_dist.locations import Location, filesystem_of, is_url, locate

T = TypeVar("T")

REQUESTS_AT_ONCE = 10  # to a remote store: as many as botocore keeps connections for
_ABSENT = (FileNotFoundError, NotADirectoryError, IsADirectoryError)


class DamagedError(StoreError):
    """The store answered, and part of an object is missing or wrong."""


class Files:
    """An address, cheap to send to a worker. Paths are relative to it."""

    def __init__(self, location: Location) -> None:
        self.url = locate(location)
        self.local = not is_url(self.url)

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.url,)

    @cached_property
    def fs(self) -> Any:
        options: dict[str, Any] = {"use_listings_cache": False}  # other processes write here too
        if self.url.startswith("s3://"):
            options["max_concurrency"] = 1  # or s3fs asks for each file's size before reading it
        with self.failing("read"):
            return filesystem_of("/" if self.local else self.url, **options)[0]

    def each(self, request: Callable[[str], T], paths: Iterable[str]) -> Sequence[T]:
        """The answers, in order. A remote store is asked for several at a time."""
        if self.local:
            return [request(path) for path in paths]
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            return list(pool.map(request, paths))

    def read(self, path: str, start: int | None = None, end: int | None = None) -> bytes | None:
        """A file's content, or None if there is no such file."""
        with self.failing("read"), suppress(*_ABSENT):
            return bytes(self.fs.cat_file(f"{self.url}/{path}", start, end))
        return None

    def read_written(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        """The content of a file that must be there."""
        if not (content := self.read(path, start, end)):
            for folder in reversed(Path(path).parents):  # NFS then forgets what it found absent
                self.list("/".join(folder.parts))
            content = self.read(path, start, end)
        if not content:
            raise self.damaged(path, "it is missing or empty")
        return content

    def write(self, path: str, content: bytes | memoryview) -> None:
        """Replace a file in one step."""
        with self.failing("write"):
            if not self.local:
                self.fs.pipe_file(f"{self.url}/{path}", bytes(content))
                return
            draft = Path(self.url, f"{path}.{os.urandom(8).hex()}.partial")
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(content)
            draft.replace(f"{self.url}/{path}")

    def list(self, folder: str) -> Sequence[str]:
        """The names in a folder. S3 lists an empty folder's marker too, which is left out."""
        with self.failing("read"), suppress(*_ABSENT):
            found = self.fs.ls(f"{self.url}/{folder}", detail=False)
            return sorted(url.rpartition("/")[2] for url in found if not url.endswith("/"))
        return []

    def remove_file(self, path: str) -> None:
        with self.failing("write"), suppress(*_ABSENT):
            self.fs.rm_file(f"{self.url}/{path}")

    def remove_folder(self, path: str) -> None:
        with self.failing("write"), suppress(*_ABSENT):
            if self.local:
                shutil.rmtree(f"{self.url}/{path}")
            else:  # `rm` would take a [, * or ? in the address for a pattern
                self.each(self.fs.rm_file, self.fs.find(f"{self.url}/{path}"))

    def damaged(self, path: str, cause: object) -> DamagedError:
        return DamagedError(
            f"{self.url}: cannot read {path}: {cause}\nUnless a newer result has just replaced it, "
            "the store is damaged: run `gmia-dist check --repair` on it, then `run` again."
        )

    @contextmanager
    def failing(self, action: str) -> Iterator[None]:
        """Report a failure of storage as an error that names the store."""
        try:
            yield
        except (GmiaError, MemoryError):
            raise
        except Exception as error:  # each remote file system raises its own kinds
            cause = getattr(error, "strerror", None) or error
            advice = " Nothing is lost: mend that, and run the same command." * (action == "write")
            raise StoreError(f"cannot {action} {self.url}: {cause}.{advice}") from error
