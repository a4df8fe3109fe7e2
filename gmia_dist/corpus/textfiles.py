"""Opening the text files that describe a corpus."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, TextIO

from gmia_dist.corpus.kinds import what_is
from gmia_dist.errors import InputError
from gmia_dist.locations import open_file, reading

MAX_LINE = 65_536  # bytes
SAVE_AS = "Save it as CSV in UTF-8."


class _Checked(io.RawIOBase):
    """Passes a file on, but stops at a NUL byte, which pandas would cut a cell at, or at a line
    past the limit, which it would hold whole."""

    def __init__(self, file: BinaryIO, location: str) -> None:
        self.file, self.location = file, location
        self.run = 0  # bytes since the last line break

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self.file.read(min(len(buffer), MAX_LINE))
        if b"\0" in chunk:
            raise _not_text(self.location, "")
        breaks = [at for at in (chunk.find(b"\n"), chunk.find(b"\r")) if at >= 0]
        self.run += min(breaks, default=len(chunk))
        if self.run > MAX_LINE:
            raise InputError(
                f"{self.location} has a line longer than the limit of {MAX_LINE:,} bytes"
            )
        if breaks:
            self.run = len(chunk) - 1 - max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
        buffer[: len(chunk)] = chunk
        return len(chunk)


@contextmanager
def open_text(location: str, long_lines: bool = False) -> Iterator[TextIO]:
    """Open a text file, whatever ends its lines. One named `.gz` is unpacked."""
    with reading(location), open_file(location) as stored:
        file: Any = gzip.GzipFile(fileobj=stored) if location.endswith(".gz") else stored
        try:
            checked = file if long_lines else io.BufferedReader(_Checked(file, location), MAX_LINE)
            yield io.TextIOWrapper(checked, encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            near = error.object[max(error.start - 20, 0) : error.end].splitlines()[-1]
            raise _not_text(location, f", at {near!r}") from error
        except (EOFError, zlib.error) as error:
            raise InputError(f"{location} is damaged: {error}") from error


def _not_text(location: str, where: str) -> InputError:
    if kind := what_is(location):
        return InputError(f"{location} is no table or list. It is {kind}.")
    return InputError(f"{location} is not UTF-8 text{where}. {SAVE_AS}")
