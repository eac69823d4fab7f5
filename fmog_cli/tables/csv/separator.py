"""Finding what separates a table's cells."""

from typing import NamedTuple

from fmog_cli.errors import InputError
from fmog_cli.tables.csv.rows import SPACES, sample_rows, usual_length
from fmog_cli.tables.csv.tokens import digits_of, is_text

_MARKS = ("\t", ";", ",", "|")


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
