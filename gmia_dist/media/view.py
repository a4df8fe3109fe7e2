"""Which part of a file is the recording."""

from typing import NamedTuple

Box = tuple[float, float, float, float]  # pixels: left, top, right, bottom
Eyes = tuple[float, float, float, float]  # pixels: x, y of each, leftmost first

# The columns of a table of recordings that hold a view. A number that is not given is NaN, but
# for `channel`, where it is -1.
EYES = ["left_eye_x", "left_eye_y", "right_eye_x", "right_eye_y"]
BOX = ["left", "top", "right", "bottom"]
COLUMNS = ["start", "end", "channel", *EYES, *BOX]


class View(NamedTuple):
    """A manifest's optional columns for one recording. `None` means not given."""

    start: float | None = None  # seconds; of vectors, the first row
    end: float | None = None  # seconds; of vectors, the row after the last
    channel: int | None = None  # counted from 0
    eyes: Eyes | None = None
    box: Box | None = None  # of one face among several
