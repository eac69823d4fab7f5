"""Finding the header among a table's first rows."""

import re
from collections.abc import Sequence
from itertools import pairwise

from fmog_cli.errors import InputError
from fmog_cli.tables.csv.rows import Row
from fmog_cli.tables.csv.tokens import is_number, is_text

_MANGLED_NUMBER = re.compile(r"[-+]?[\d.,]+")
_MIN_ROWS_FOR_CONTRAST = 10


def find_header(rows: Sequence[Row], length: int, missing: Sequence[str], source: str) -> int:
    """The line above the data that has words where the data has numbers, or 0 if there is none.

    `length` is the number of cells in a row of data.
    """
    codes = set(filter(is_text, missing))
    rows = [row._replace(cells=["NA" if cell in codes else cell for cell in row.cells]) for row in rows]
    body = [row for row in rows if len(row.cells) == length]
    body = body[len(body) // 2 :]  # clear of titles and the header
    width = max(row.extent for row in body)
    numeric = [at for at in range(width) if _mostly_numbers([row.cells[at] for row in body])]
    full = [row for row in rows if _spans(row, width, length)]
    if not numeric:
        return max(full, key=lambda row: row.n_filled).line if full else 0

    if numeric == [0] and full and not full[0].cells[0] and all(row.cells[0].isdecimal() for row in full[1:]):
        return full[0].line  # the only numbers are a row index, which has no name

    candidates = []
    for row in full:
        cells = [row.cells[at] for at in numeric if at < len(row.cells)]
        numbers = [cell for cell in cells if is_number(cell) and not cell.isalpha()]  # `inf` may be a name
        if any(map(_is_word, cells)) and all(number.isdecimal() for number in numbers):
            candidates.append(row)
        elif numbers and len(row.cells) == length:
            if not candidates and _is_numbered_header(row, body, numeric):
                return row.line
            break
    return _wordiest(candidates, width, source).line if candidates else 0


def _mostly_numbers(cells: Sequence[str]) -> bool:
    return sum(map(is_number, cells)) >= max(1, sum(map(is_text, cells)))


def _is_word(cell: str) -> bool:
    return is_text(cell) and not _MANGLED_NUMBER.fullmatch(cell)


def _spans(row: Row, width: int, length: int) -> bool:
    """Whether the row reaches across the table, as a title does not. R's headers are one cell short."""
    shortest = width if row.is_comment else width - 1
    return len(row.cells) >= shortest and row.extent <= length and 2 * row.n_filled >= width


def _wordiest(candidates: Sequence[Row], width: int, source: str) -> Row:
    """The last of the rows with most words, unless the line above it has as many or is all but full."""

    def n_words(row: Row) -> int:
        return sum(map(_is_word, row.cells[:width]))

    header = max(reversed(candidates), key=lambda row: (n_words(row), not row.is_comment))
    for row in candidates:
        rivals = n_words(row) == n_words(header) or row.n_filled >= max(width - 1, 3)
        if row.line == header.line - 1 and rivals and not row.is_comment:
            raise InputError(
                f"{source}: line {row.line} ({row.excerpt}) and line {header.line} ({header.excerpt}) could "
                "each be the header. Delete any row of units, or give the header's line with --header."
            )
    return header


def _is_numbered_header(row: Row, body: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Whether the row is rising whole numbers above fractions: years, wavelengths or pandas' 0, 1, 2."""
    named = [at for at in numeric if at < len(row.cells) and row.cells[at]]
    if not all(row.cells[at].isdecimal() for at in named) or 2 * len(body) < _MIN_ROWS_FOR_CONTRAST:
        return False
    values = [float(row.cells[at]) for at in named]
    rising = len(values) >= 3 and all(left < right for left, right in pairwise(values))
    whole = [below.cells[at].lstrip("-").isdecimal() for below in body for at in named]
    return (rising or values == list(range(len(values)))) and sum(whole) < 0.1 * len(whole)
