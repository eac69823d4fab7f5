"""Finding what separates cells, and splitting text into rows of them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from fmog_cli.errors import InputError
from fmog_cli.tables.csv.tokens import digits_of, is_number, is_text, shorten

SPACES = " "  # stands for any run of spaces and tabs
SAMPLE_ROWS = 200

_MARKS = ("\t", ";", ",", "|")


class Row(NamedTuple):
    line: int  # where it starts in the file, from 1
    last_line: int
    cells: list[str]  # without quotes or padding
    padded: Sequence[str] = ()
    text: str = ""  # its first line

    @property
    def n_filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def extent(self) -> int:
        """The number of cells up to the last that is not empty."""
        return next((at for at in range(len(self.cells), 0, -1) if self.cells[at - 1]), 0)

    @property
    def is_comment(self) -> bool:
        """Whether it starts with `#`, and is not a row of numbers that starts with a cell such as `#N/A`."""
        first, *rest = self.cells
        return first.startswith("#") and not first.isupper() and not (rest and all(map(is_number, rest)))

    @property
    def excerpt(self) -> str:
        return repr(shorten(", ".join(filter(None, self.cells))))


def split_rows(
    text: bytes, separator: str, source: str, *, start: int = 1, strict: bool = True
) -> Iterator[Row]:
    """The rows of text that begins on line `start`. `strict` refuses an open quote, which swallows rows."""
    lines: list[str] = []  # of the row being read

    def feed() -> Iterator[str]:
        for line in _unpadded_lines(text, separator):
            lines.append(line)
            yield line

    try:
        for padded in csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=strict):
            cells = [cell.strip() for cell in padded]
            yield Row(start, start + len(lines) - 1, cells, padded, lines[0])
            start += len(lines)
            lines.clear()
    except csv.Error as error:
        raise InputError(
            f"{source}, line {start}: cannot split the row into cells ({error}). "
            "Check that each quote is closed at the end of its cell, and that no cell is huge."
        ) from None


def sample_rows(text: bytes, separator: str, source: str, *, strict: bool = True) -> list[Row]:
    """The first rows that are not empty."""
    rows = split_rows(text, separator, source, strict=strict)
    return list(islice((row for row in rows if any(row.cells)), SAMPLE_ROWS))


def usual_length(rows: Sequence[Row]) -> int:
    """The commonest number of cells among the rows that hold numbers, and then among all."""
    numeric = Counter(len(row.cells) for row in rows if any(map(is_number, row.cells)))
    every = Counter(len(row.cells) for row in rows)
    return max(every, key=lambda length: (numeric[length], every[length]))


def _unpadded_lines(text: bytes, separator: str) -> Iterator[str]:
    """The lines, without the padding that the csv module would trip on."""
    padded_quote = re.compile(rf'" +(?={re.escape(separator)}|$)')
    for line in map(bytes.decode, io.BytesIO(text)):
        if separator == SPACES:
            if line.startswith("# "):  # NumPy's header, whose names may have commas between them
                line = "#" + line[2:].replace(",", " ").lstrip()
            yield " ".join(line.split()) + "\n"
        else:
            yield padded_quote.sub('"', line) if '"' in line else line


class _Merit(NamedTuple):
    """How well a separator splits the first rows. Earlier fields count for more."""

    n_numbers: int = 0
    n_digits: int = 0  # `1,5;2,5` holds two numbers either way, but longer ones at the semicolon
    regularity: float = 0.0  # the share of rows that have the usual length
    length: int = 1
    n_texts: int = 0


def find_separator(text: bytes, thousands: str | None) -> str:
    """The separator that sets free the most numbers.

    Spaces also occur inside cells (`12 May 2020`), so against a mark that works they must give tidier
    rows as well as more numbers.
    """
    merits = {separator: _merit(text, separator) for separator in (*_MARKS, SPACES)}
    best = max(_MARKS, key=merits.__getitem__)
    mark, spaces = merits[best], merits[SPACES]
    works = mark.length > 1 and mark.n_numbers > 0
    more = (spaces.n_numbers, spaces.n_digits) > (mark.n_numbers, mark.n_digits)
    tidier = (spaces.regularity, -spaces.n_texts) > (mark.regularity, -mark.n_texts)
    return SPACES if more and (tidier or not works) and thousands != " " else best


def _merit(text: bytes, separator: str) -> _Merit:
    try:
        rows = sample_rows(text, separator, source="", strict=False)
    except InputError:
        rows = []
    if not rows:
        return _Merit()
    body = rows[len(rows) // 2 :]  # clear of titles, which may hold numbers too
    length = usual_length(body)
    regularity = sum(len(row.cells) == length for row in rows) / len(rows)
    cells = [cell for row in body if len(row.cells) == length for cell in row.cells if cell]
    numbers = [cell for cell in cells if not is_text(digits_of(cell))]
    n_digits = sum(map(len, numbers))
    return _Merit(len(numbers), n_digits, regularity, length, len(cells) - len(numbers))
