"""Which stretch and channel of an audio file a row means, whatever its headings and units."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gmia_dist.corpus.cells import numbers, refuse
from gmia_dist.corpus.listing import for_each
from gmia_dist.corpus.tables import EXTRA, column_name
from gmia_dist.errors import InputError
from gmia_dist.locations import open_file, reading
from gmia_dist.media.sound import MAX_CHANNELS

PER_SECOND = {"s|secs?|seconds?": 1, "ms|msecs?|millis|milliseconds?": 1000, "min|minutes?": 1 / 60}
HEADING = re.compile(
    r"(?:(?:seg|segment|utt|turn|time|t)_?)?(?:(?P<before>sample|frame)_)?"
    r"(?:(?P<start>start|beg|begin|onset)|(?P<end>end|stop)|(?P<offset>offset)"
    rf"|(?P<duration>dur|duration|length))(?:_?time)?[_(\[]*(?:in_)?"
    rf"(?P<unit>{'|'.join(PER_SECOND)}|samples?|frames?)?[)\]]?"
)
CLOCK = r"^(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)$"
SIDES = {"a": 0, "b": 1, "left": 0, "right": 1, "l": 0, "r": 1}
SAMPLED = 8  # files whose lengths show whether the times can be seconds
COVERED = 50  # times over that a file's spans may add up to its length
UNITS = "For other units than seconds, head the columns like start_ms or start_sample."


def read_spans(location: str, cells: pd.DataFrame, urls: pd.Series, commas: bool) -> pd.DataFrame:
    """The `start` and `end` in seconds and the `channel` of each row, or NaN."""
    columns = _columns(location, cells)
    times = {
        part: _seconds(location, cells[name].rename(name.removeprefix(EXTRA)), unit, urls, commas)
        for part, (name, unit) in columns.items()
    }
    absent = pd.Series(np.nan, index=cells.index)
    start, end = times.get("start", absent), times.get("end", absent)
    if {"start", "duration"} <= times.keys():
        end = end.fillna((start.fillna(0) + times["duration"]).round(9))
    rows = pd.DataFrame(
        {"start": start, "end": end, "channel": _channels(location, cells, urls)}, copy=False
    )
    check_spans(location, rows)
    if times.keys() == {"duration"}:
        _check_whole(location, times["duration"], urls)
    elif any(cells[name].dtype.kind != "f" for name, _ in columns.values()):  # no tool's own
        _check_units(location, rows, urls)
    return rows


def _columns(location: str, cells: pd.DataFrame) -> Mapping[str, tuple[str, str]]:
    """The column and unit of whichever of the start, end and duration a table gives."""
    found: dict[str, tuple[str, str]] = {}
    # Our own headings come first, and then those that count no frames.
    for name in sorted(cells, key=lambda name: (name.startswith(EXTRA), "frame" in name)):
        if match := HEADING.fullmatch(column_name(name.removeprefix(EXTRA))):
            part = next(part for part in ("start", "end", "offset", "duration") if match[part])
            found.setdefault(part, (name, match["unit"] or match["before"] or "s"))
    if offset := found.pop("offset", None):
        if found.keys() == {"start"} and "onset" not in found["start"][0]:
            raise InputError(f"{location} has a start and an offset, but no end. Rename one.")
        found.setdefault("end" if "start" in found else "start", offset)
    if "duration" in found and "start" not in found:
        name, unit = found["duration"]
        if "end" in found or unit.startswith(("frame", "sample")) or not _is_numeric(cells[name]):
            del found["duration"]  # it only describes the recording
    return found


def _is_numeric(cells: pd.Series) -> bool:
    """Whether most of the first values that are given begin as numbers do, and end so."""
    given = cells[cells != ""].head(1000).astype(str)
    return bool(2 * given.str.fullmatch(r"-?[\d.,:]+").sum() > len(given))


def _seconds(
    location: str, cells: pd.Series, unit: str, urls: pd.Series, commas: bool
) -> pd.Series:
    if cells.dtype.kind != "f" and ":" in "".join(cells.tolist()):
        clock = cells.str.extract(CLOCK).dropna(subset=1).fillna("0")
        seconds = clock.map(lambda text: float(text.replace(",", "."))) @ [3600, 60, 1]
        others = numbers(location, cells.drop(clock.index), commas)
        return others.combine_first(seconds.astype(np.float64).round(9))
    values = numbers(location, cells, commas)
    given = values.dropna()
    if unit.startswith("frame"):
        refuse(location, given, f"{cells.name} counts frames, whose length is unknown", UNITS)
    if unit.startswith("sample"):
        rates = urls.map(_headers(urls[given.index].unique())["rate"])
        problem = f"{cells.name} counts samples, but the sample rate of {{}} cannot be read"
        refuse(location, urls[values.notna() & rates.isna()], problem, "Give seconds.")
        return values / rates
    return values / next((n for units, n in PER_SECOND.items() if re.fullmatch(units, unit)), 1)


def _headers(urls: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(for_each(_header, urls), urls, ["rate", "seconds"], np.float64)


def _header(url: str) -> tuple[float, float]:
    """The sample rate and the seconds of a file, or NaN if its header does not say."""
    import soundfile

    with reading(url), open_file(url) as file:
        try:
            with soundfile.SoundFile(file) as sound:
                return sound.samplerate, sound.frames / sound.samplerate or np.nan
        except soundfile.SoundFileError:
            return np.nan, np.nan


def _lengths(urls: pd.Series) -> pd.Series:
    """The seconds of each row's file, for the rows of a few files."""
    files = urls.unique()
    return urls.map(_headers(files[:: len(files) // SAMPLED + 1])["seconds"]).dropna()


def _check_units(location: str, rows: pd.DataFrame, urls: pd.Series) -> None:
    lengths = _lengths(urls[rows["start"].notna() | rows["end"].notna()])
    start, end = rows["start"][lengths.index].fillna(0), rows["end"][lengths.index]
    end = end.mask(np.log10(end + 1) % 1 == 0)  # 9999 is a way to say "to the end"
    covered = (end - start).groupby(urls[lengths.index]).transform("sum")
    beyond = (start >= lengths) | (covered > COVERED * lengths)
    if beyond.sum() > max(len(beyond) - (start == 0).sum(), len(beyond) / 2) / 2:
        problem = "read as seconds, the span runs far past the end of its file, which lasts {:g} s"
        advice = f"{UNITS} If the files are already cut, rename the columns."
        refuse(location, lengths[beyond], problem, advice)


def _check_whole(location: str, durations: pd.Series, urls: pd.Series) -> None:
    lengths = _lengths(urls[durations.notna()])
    durations = durations[lengths.index]
    if (short := durations < 0.9 * lengths - 0.5).mean() > 0.5:
        problem = "the duration, {:g} s, is less than the file's, and no start is given"
        advice = "To use that much, add a column `start` of zeros. To use all, rename the column."
        refuse(location, durations[short], problem, advice)


def _channels(location: str, cells: pd.DataFrame, urls: pd.Series) -> pd.Series | float:
    """Channels by number, or as the sides of a call. Other words describe the recording."""
    if "channel" in cells:
        return cells["channel"]
    if EXTRA + "channel" in cells and _is_numeric(cells[EXTRA + "channel"]):
        return numbers(location, cells[EXTRA + "channel"].rename("channel"))
    for name in cells.columns.intersection([EXTRA + "channel", EXTRA + "side"]):
        sides = cells[name].str.lower().map(SIDES)
        if (sides.notna() == (cells[name] != "")).all():
            # A and B may as well be two telephones, unless the files are calls.
            calls = urls.str.lower().str.endswith(".sph").all() or name.endswith("side")
            if calls or sides.groupby(urls).nunique().max() > 1:
                return sides
    return np.nan


def check_spans(location: str, rows: pd.DataFrame) -> None:
    """Refuse a `start`, `end` or `channel` that no file could have."""
    start, end, channel = rows["start"], rows["end"], rows["channel"]
    advice = "Both count from the beginning of the file."
    refuse(location, start[start < 0], "the start, {:g}, is negative", advice)
    refuse(location, end[end <= start.fillna(0)], "the end, {:g}, is not after the start", advice)
    refuse(
        location,
        channel[channel.notna() & ~channel.isin(range(MAX_CHANNELS))],
        "there is no channel {:g}",
        f"Channels are counted from 0 to {MAX_CHANNELS - 1}.",
    )
