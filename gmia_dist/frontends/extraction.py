"""The first half of a front end: how recordings become segments."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import BinaryIO, ClassVar, NamedTuple

import msgspec

from gmia_dist.media.view import Box, View
from gmia_dist.scoring.method import Floats


class Source(NamedTuple):
    """A recording to read."""

    file: BinaryIO
    view: View = View()
    copy: str = ""  # the kind of channel copy to make of it, as `Extraction.copies` named it
    seed: int = 0  # from the file's bytes and the view, for whatever a copy draws at random
    main_only: bool = False  # of several faces, only the main one will be used


class Network(NamedTuple):
    """Where a pretrained network comes from: a file that the user named, or else the hub."""

    path: str
    repository: str = ""
    name: str = ""
    revision: str = "main"
    sha256: str = ""


# The blocks of each source, in order. Reading one's blocks may raise `UnusableError`.
Extractor = Callable[[Sequence[Source]], Iterable[Iterable[Floats]]]


class Extraction(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Fields are settings. Those that name a network enter keys as the hash of its file."""

    medium: ClassVar[str]  # "audio", "image" or "vectors"
    version: ClassVar[int] = 1  # raise it whenever the same file would give other segments
    several: ClassVar[bool] = False  # whether a recording may show several faces

    def segments(self, source: Source) -> Iterable[Floats]:
        """A recording's segments, in (n, D) blocks of bounded size.

        Raises `UnusableError`, perhaps after some blocks, if the recording cannot be used.
        """
        raise NotImplementedError

    def networks(self) -> dict[str, Network]:
        """The networks that it needs, by the names of their settings."""
        return {}

    def extractor(self, networks: Mapping[str, bytes]) -> Extractor:
        """Load what is heavy, once for each process. The result must be safe for threads."""
        return lambda sources: map(self.segments, sources)

    def copies(self, segments: Sequence[int]) -> list[tuple[int, str]]:
        """The channel copies to make for a label whose recordings have so many segments.

        Each is the position of a recording, and a kind that comes back as `Source.copy`. If there
        are none for a lone segment, no label is asked about.
        """
        return []

    def faces(self, segments: Floats) -> Sequence[tuple[Box | None, Floats]]:
        """Each one that a recording shows, the main one first, as the segments of a probe."""
        return [(None, segments)]
