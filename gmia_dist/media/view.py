"""Which part of a file is the recording."""

from typing import NamedTuple


class View(NamedTuple):
    """A manifest's optional columns for one recording. `None` means not given."""

    start: float | None = None  # seconds
    end: float | None = None  # seconds
    channel: int | None = None  # counted from 0
    eyes: tuple[float, float, float, float] | None = None  # pixels: x, y of each, leftmost first
