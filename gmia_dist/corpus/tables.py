"""Tables and lists, as tools and spreadsheets save them. Rows are indexed by line number."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, product, takewhile
from typing import Any, BinaryIO, TextIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gmia_dist.corpus.kinds import what_is
from gmia_dist.errors import InputError
from gmia_dist.locations import open_file, reading
from gmia_dist.text import clean_label, some

MAX_LINE = 65_536  # bytes
HEADER_LINES = 50  # within which the header lies, below any titles
SEPARATORS = ("\t", ",", ";", "|", " ")  # a space stands for any run of white space
MAX_COLUMNS = 4096
CHUNK_CELLS = 1 << 20  # parsed at a time
TARGETS = (
    dict.fromkeys(["1", "1.0", "true", "target", "tgt", "yes", "genuine", "same"], 1)
    | dict.fromkeys(["0", "0.0", "false", "nontarget", "non-target", "imp", "impostor", "no"], 0)
    | {"imposter": 0, "different": 0, "": -1}
)
LIST_PREAMBLE = re.compile(r"\s*|sep=.|#.*")
EXTRA = "extra:"  # before the heading of each further column
SAVE_AS = "Save it as CSV in UTF-8."


def refuse(location: str, cells: pd.Series, problem: str, advice: str) -> None:
    """Raise an error about these cells, if there are any. `problem` has {} for the first."""
    if len(cells):
        lines, unit = cells.index.unique(), cells.index.name or "line"
        others = f" The same goes for {unit} {some(lines[1:])}."
        raise InputError(
            f"{location}, {unit} {lines[0]}: {problem.format(cells.iloc[0])}\n"
            f"{advice}{others if len(lines) > 1 else ''}"
        )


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


def _first_lines(location: str) -> list[str]:
    with open_text(location) as text:
        lines = [line.rstrip("\n") for line in islice(text, HEADER_LINES)]
    if not any(map(str.strip, lines)):
        raise InputError(f"{location} is empty")
    return lines


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def column_name(heading: str) -> str:
    """A heading in the form in which columns are known: `Left eye X` is `left_eye_x`."""
    return re.sub(r"[\s_-]+", "_", heading.lstrip("#").strip().lower())


def name_columns(headings: Sequence[str], known: Mapping[str, Sequence[str]]) -> list[str]:
    """Our name for each column. `known` gives the headings that each goes by, best first.

    Any other is a further column. One with no heading of its own is named by its place.
    """
    plain = [column_name(heading) for heading in headings]
    places = {heading: place for place, heading in reversed(list(enumerate(plain))) if heading}
    names = {place: EXTRA + clean_label(headings[place]).lower() for place in places.values()}
    for name, aliases in known.items():
        if alias := next((alias for alias in aliases if alias in places), None):
            names[places.pop(alias)] = name
    return [names.get(place, f"#{place}") for place in range(len(headings))]


def as_cells(frame: pd.DataFrame, known: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """A table of any values as `Table.read` would give it."""

    def text(value: Any) -> str:
        if isinstance(value, float) and value.is_integer():  # as whole numbers beside a NaN are
            return str(int(value))
        if isinstance(value, str) and value.isascii():
            return value.strip()
        encoded = value if isinstance(value, bytes) else str(value).encode(errors="replace")
        return encoded.decode(errors="replace").strip()

    columns = {}
    for place, name in enumerate(name_columns(list(map(str, frame.columns)), known)):
        if not name.startswith("#"):
            column = frame.iloc[:, place].astype(object)
            columns[name] = [text(each) for each in column.where(column.notna(), "").tolist()]
    return pd.DataFrame(columns, frame.index, dtype=object)


@dataclass(frozen=True)
class Table:
    """A table whose layout is known, and whose rows are yet to be read."""

    location: str
    separator: str
    skipped: int  # lines above the first row
    headings: list[str]
    names: list[str]  # ours, for each column
    sample: list[str]  # the lines of its first rows

    @property
    def commas(self) -> bool:
        """Whether a comma may be a decimal mark."""
        return self.separator != ","

    def first_rows(self) -> list[list[str]]:
        return [_split(line, self.separator) for line in self.sample]

    def read(self, *, quoted: bool = True) -> pd.DataFrame:
        """The named columns as text without surrounding space, less the blank rows."""
        cells = pd.concat(self.chunks(self.names, quoted=quoted))
        named = [name for name in self.names if not name.startswith("#")]
        columns = {name: [cell.strip() for cell in cells[name].tolist()] for name in named}
        rows = pd.DataFrame(columns, index=self._lines(cells), dtype=object)
        return rows[rows.to_numpy().any(axis=1).astype(bool)]

    def chunks(
        self, text: Sequence[str], *, number: str | None = None, quoted: bool = True
    ) -> Iterator[pd.DataFrame]:
        """Some columns, with a row for every line, blank or not.

        The column `number` comes as numbers wherever a chunk of it holds nothing else.
        """
        # Spare columns catch a cell too many, which pandas would drop or take for an index.
        width, spaced = len(self.names), self.separator == " "
        sample = self.first_rows()
        widest = min(max([width, *map(len, sample)]), width + MAX_COLUMNS)
        spares = [f"#{place}" for place in range(width, widest + 1)]
        names = self.names + spares
        first = (dict(zip(names, row, strict=False)).get(number or "", "") for row in sample)
        decimal = "," if self.commas and "," in "".join(first) else "."
        # One byte is all but nothing of a column that is not wanted.
        dtypes = {name: "object" if name in text else "S1" for name in names if name != number}
        if number and "target" in text:
            dtypes["target"] = "category"  # quicker, but not for ids: 007 and 7 would become one
        # Looking for a quote after a space takes a fifth of the time of a table of numbers.
        padded = not number or f"{self.separator} " in "".join(self.sample)
        with open_text(self.location) as file:
            for _ in range(self.skipped):
                file.readline()
            try:
                for rows in pd.read_csv(
                    file,
                    sep=r"\s+" if spaced else self.separator,
                    names=names,
                    dtype=dtypes,
                    decimal=decimal,
                    na_filter=False,
                    skip_blank_lines=False,
                    skipinitialspace=padded and not spaced,
                    quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
                    chunksize=CHUNK_CELLS // len(names),
                    low_memory=False,
                ):
                    if not isinstance(rows.index, pd.RangeIndex):  # made from surplus cells
                        raise self._too_wide(1)
                    for spare in spares:
                        if len(surplus := rows.index[rows[spare].to_numpy() != b""]):
                            raise self._too_wide(surplus[0] + 1)
                    rows.index += self.skipped + 1
                    yield rows[[*text, number] if number else text]
            except pd.errors.ParserError as error:
                raise self._malformed(str(error)) from error

    def _lines(self, cells: pd.DataFrame) -> pd.Index:
        """The line on which each row starts, given that a quoted cell may hold several."""
        breaks = pd.Series(0, index=cells.index)
        for _, column in cells.items():
            if "\n" in "".join(column.tolist()):
                breaks += column.str.count("\n")
                parted = column.str.count(re.escape(self.separator)) >= len(self.names) - 1
                refuse(
                    self.location,
                    column[parted & column.str.contains("\n")],
                    "a double quote opens a cell that swallows the rows below it",
                    "Close the quote, or remove it.",
                )
        return cells.index + (breaks.cumsum() - breaks).to_numpy()

    def _too_wide(self, row: int) -> InputError:
        return InputError(
            f"{self.location}, line {self.skipped + row}: more than {len(self.names)} cells\n"
            f"Put double quotes around a value that holds {self.separator!r}."
        )

    def _malformed(self, message: str) -> InputError:
        if match := re.search(r"fields in line (\d+)", message):
            return self._too_wide(int(match[1]))
        if match := re.search(r"string starting at row (\d+)", message):
            line = self.skipped + int(match[1]) + 1
            return InputError(f"{self.location}, line {line}: a double quote is never closed")
        return InputError(f"{self.location} cannot be read as a table. {SAVE_AS}")


def numbers(location: str, cells: pd.Series, commas: bool = False) -> pd.Series:
    """A column as finite numbers, and NaN where it is empty.

    With `commas`, those are the decimal marks of a column that has no points.
    """
    if cells.dtype.kind in "fiu":
        values, given = cells.astype(np.float64), cells.notna()
    else:
        texts = [str(cell).strip().replace("\N{MINUS SIGN}", "-") for cell in cells.tolist()]
        if commas and "." not in "".join(texts):
            texts = [text.replace(",", ".") for text in texts]
        text = pd.Series(texts, index=cells.index, dtype=object)
        values, given = pd.to_numeric(text, errors="coerce").astype(np.float64), text != ""
    refuse(
        location,
        cells[given & ~np.isfinite(values)],
        f"the {cells.name} '{{}}' is not a finite number",
        "Write it like 1234.5, with no unit and no thousands separator.",
    )
    return values


def find_table(location: str, known: Mapping[str, Sequence[str]], required: Sequence[str]) -> Table:
    """The layout of a table that must have a header."""
    if table := find_header(location, known, required):
        return table
    if kind := what_is(location):
        raise InputError(f"{location} is no manifest. It is {kind}.")
    raise InputError(
        f"{location} has no header line that names {' and '.join(map(repr, required))}.\n"
        f"Its first line should be like: {','.join(list(known)[:3])}"
    )


def find_header(
    location: str, known: Mapping[str, Sequence[str]], required: Sequence[str]
) -> Table | None:
    """Look for the first line that, split in some way, has the required columns."""
    lines = _first_lines(location)
    for (number, line), separator in product(enumerate(lines, 1), SEPARATORS):
        written = _split(line, separator)
        headings, names = list(map(column_name, written)), name_columns(written, known)
        # A title may hold a column's name too, but has not the shape of the rows below it.
        if set(names) >= set(required) and _heads(lines[number - 1 :], separator):
            where = f"{location}, line {number}"
            used = [each for each, name in zip(headings, names, strict=True) if name in known]
            if twice := [heading for heading in used if headings.count(heading) > 1]:
                raise InputError(f"{where}: two columns are named {twice[0]!r}. Rename one.")
            if len(headings) > MAX_COLUMNS:
                raise InputError(f"{where}: more columns than the limit of {MAX_COLUMNS:,}")
            return Table(location, separator, number, headings, names, lines[number:])
    return None


def _heads(lines: Sequence[str], separator: str) -> bool:
    header, *rows = (_split(line, separator) for line in lines if line.strip())
    if separator == " ":
        return not rows or len(rows[0]) in (len(header), len(header) - 1)
    if len(header) > 1:
        return True
    # One column has no separator, and is read with the first that is tried: a tab.
    return separator == SEPARATORS[0] and not any(len(row) > 1 for row in rows)


def find_list(location: str) -> Table:
    """The layout of a list with no header. Its columns are named "0", "1" and so on."""
    lines = _first_lines(location)
    skipped = len(list(takewhile(LIST_PREAMBLE.fullmatch, lines)))

    def fit(sample: list[list[str]]) -> tuple[int, int]:
        rows = [cells for row in sample if len(cells := [c.lower() for c in row if c]) > 1]
        return sum(not TARGETS.keys().isdisjoint(row) for row in rows), len(rows)

    samples = {sep: [_split(line, sep) for line in lines[skipped:]] for sep in SEPARATORS}
    separator = max(SEPARATORS, key=lambda separator: fit(samples[separator]))
    filled = (place for row in samples[separator] for place, cell in enumerate(row) if cell)
    names = list(map(str, range(min(max(filled, default=0) + 1, MAX_COLUMNS))))
    return Table(location, separator, skipped, names, names, lines[skipped:])


def distinct(cells: pd.Series) -> tuple[NDArray[np.intp], list[str]]:
    """A code for each cell, and the text of each code. A text may have several.

    pandas gives equal cells one object, and addresses are five times as quick to hash as text.
    """
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return cells.cat.codes.to_numpy(), list(map(str, cells.cat.categories))
    objects = cells.to_numpy(object)
    codes, addresses = pd.factorize(np.frombuffer(objects.tobytes(), np.intp), size_hint=1024)
    examples = np.empty(len(addresses), dtype=np.intp)
    examples[codes] = np.arange(len(codes))
    return codes, objects[examples].tolist()


def read_targets(location: str, cells: pd.Series) -> NDArray[np.int8]:
    """A column of target flags as 1, 0, or -1 where it is empty."""
    codes, words = distinct(cells)
    meanings = [TARGETS.get(word.strip().lower().replace(",", "."), -2) for word in words]
    targets = np.array(meanings, dtype=np.int8)[codes]
    refuse(
        location,
        cells[targets == -2],
        "'{}' does not say whether the trial is a target",
        "Write 1 or 0, true or false, or target or nontarget.",
    )
    return targets
