"""Tables and lists, as tools and spreadsheets save them. Rows are indexed by line number."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product, takewhile
from typing import Any

import pandas as pd

from gmia_dist.corpus.cells import TARGETS, refuse
from gmia_dist.corpus.kinds import what_is
from gmia_dist.corpus.textfiles import SAVE_AS, open_text
from gmia_dist.errors import InputError
from gmia_dist.text import clean_label

HEADER_LINES = 50  # within which the header lies, below any titles
SEPARATORS = ("\t", ",", ";", "|", " ")  # a space stands for any run of white space
MAX_COLUMNS = 4096
CHUNK_CELLS = 1 << 20  # parsed at a time
LIST_PREAMBLE = re.compile(r"\s*|sep=.|#.*")
EXTRA = "extra:"  # before the heading of each further column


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
