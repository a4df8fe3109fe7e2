"""Users' text: as a label, and on a terminal."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

# Soft hyphens, zero-width spaces and marks of direction. Joiners spell words, and so stay.
INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
ODD_SPACE = re.compile(r"[^\S\x00-\x7f]")


def clean_label(text: str) -> str:
    """The one spelling of labels that look alike: composed, with plain spaces and none around."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", ODD_SPACE.sub(" ", INVISIBLE.sub("", text)))
    return text.strip()


def some(items: Sequence[object], most: int = 5) -> str:
    """The first few items, for a message."""
    listed = ", ".join(map(str, items[:most]))
    return listed if len(items) <= most else f"{listed} and {len(items) - most:,} more"


def once_each(messages: Iterable[tuple[str, str]]) -> list[str]:
    """A line for each file and its message, but only one for a message that many files share."""
    sharing = defaultdict(list)
    for name, message in messages:
        sharing[message].append(name)
    return [
        f"{name}: {message}"
        for message, names in sharing.items()
        for name in (names if len(names) <= 5 else [f"{len(names):,} files ({some(names, 3)})"])
    ]


def aligned(rows: Iterable[Sequence[str]]) -> list[str]:
    """The lines of a table, with names to the left and figures to the right."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
        for name, *figures in cells
    ]


def printable(text: str) -> str:
    """The text with its control characters spelled out, so that a terminal only shows it."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
