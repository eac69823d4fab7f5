"""Splitting text into rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from fmog_cli.errors import InputError
from fmog_cli.tables.csv.tokens import is_number, shorten

SPACES = " "  # stands for any run of spaces and tabs
SAMPLE_ROWS = 200


class Row(NamedTuple):
    line: int  # where it starts in the file, from 1
    last_line: int
    cells: list[str]  # without quotes or padding
    padded: Sequence[str] = ()
    text: str = ""  # its first line

    @property
    def starts_quoted(self) -> bool:
        return self.text.startswith('"')

    @property
    def n_filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def extent(self) -> int:
        """The number of cells up to the last that is not empty."""
        extent = len(self.cells)
        while extent and not self.cells[extent - 1]:
            extent -= 1
        return extent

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
