"""What one cell of text holds: a blank, a number or words."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from fmog_cli.errors import InputError
from fmog_cli.tables.format import TableFormat

# Case matters: `NA` is a blank, and `Na` is sodium.
BLANKS = frozenset(
    {"", "?", ".", "-", "NA", "na", "N/A", "n/a", "#N/A", "<NA>"}
    | {"NaN", "nan", "NAN", "-nan", "NULL", "null", "None"}
)
WORD_BLANKS = ("None", "NA", "-")  # blanks among numbers, which may be categories among words

_SIGN = "[-+\N{MINUS SIGN}]?"
_NUMBER = re.compile(rf"{_SIGN}(?:(?:\d+(?:\.\d*|,\d+)?|\.\d+)(?:e{_SIGN}\d+)?|(?a:inf|infinity))", re.I)
_GROUPED = re.compile(rf"{_SIGN}[1-9]\d{{0,2}}([,.'\u2019\s])(?:\d{{2,3}}\1)*\d{{3}}(?:(?!\1)[.,]\d+)?")
_OTHER_MARK = {".": ",", ",": "."}


class Marks(NamedTuple):
    """How numbers are written."""

    decimal: str = "."
    thousands: str | None = None

    def plain(self, cell: str) -> str | None:
        """The cell with a decimal point and no groups of digits, or None if it is not a number."""
        if self.thousands and (grouped := _GROUPED.fullmatch(cell)):
            mark = " " if grouped[1].isspace() else grouped[1].replace("\u2019", "'")
            cell = cell.replace(grouped[1], "") if mark == self.thousands else cell
        if _OTHER_MARK[self.decimal] in cell or not _NUMBER.fullmatch(cell):
            return None
        return cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")

    def number(self, cell: str) -> float:
        return float(self.plain(cell) or math.nan)


def is_number(cell: str) -> bool:
    """Whether the cell is a number with some choice of marks."""
    return bool(_NUMBER.fullmatch(cell) or _GROUPED.fullmatch(cell))


def is_text(cell: str) -> bool:
    return cell not in BLANKS and not is_number(cell)


def find_marks(columns: Sequence[Sequence[str]], separator: str, given: TableFormat, source: str) -> Marks:
    """The decimal mark is the one that most numbers show. `1.303` shows none: it could be 1303."""
    if given.decimal or given.thousands in _OTHER_MARK:
        decimal = given.decimal or _OTHER_MARK[given.thousands or ""]
        return Marks(decimal, given.thousands or _OTHER_MARK[decimal])
    numbers = [[cell for cell in column if _NUMBER.fullmatch(cell)] for column in columns]
    shown = "".join(cell for column in numbers for cell in column if not _GROUPED.fullmatch(cell))
    if "." in shown or "," in shown:
        return Marks(max(".,", key=shown.count), given.thousands)
    for column in numbers:
        doubtful = next(filter(_GROUPED.fullmatch, column), "")
        has_hundreds = any(re.fullmatch(r"-?\d{3}", cell) for cell in column)
        if doubtful and not given.thousands and (has_hundreds or (separator == ";" and "." in doubtful)):
            mark = doubtful[-4]
            raise InputError(
                f"{source}: {doubtful!r} could be {doubtful.replace(mark, '')} or a fraction. Give "
                f"--thousands '{mark}' if the mark groups digits, or --decimal '{mark}' if it does not."
            )
    has_commas = any("," in cell for column in numbers for cell in column)
    return Marks("," if separator == ";" and has_commas else ".", given.thousands)


def shorten(text: str, most: int = 40) -> str:
    """The start of a cell or a row, for a message."""
    return text if len(text) <= most else text[: most - 3] + "..."
