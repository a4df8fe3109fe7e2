"""Which part of a file is the recording."""

from typing import NamedTuple

EYES = ["left_eye_x", "left_eye_y", "right_eye_x", "right_eye_y"]  # the columns of `View.eyes`


class View(NamedTuple):
    """A manifest's optional columns for one recording. `None` means not given."""

    start: float | None = None  # seconds
    end: float | None = None  # seconds
    channel: int | None = None  # counted from 0
    eyes: tuple[float, float, float, float] | None = None  # pixels: x, y of each, leftmost first
