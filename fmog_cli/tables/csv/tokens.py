"""What one cell of text holds: a blank, a number or words."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fmog_cli.arrays import Vector
from fmog_cli.errors import InputError
from fmog_cli.tables.format import TableFormat

# Case matters: `NA` is a blank, and `Na` is sodium.
BLANKS = frozenset(
    {"", "?", ".", "-", "NA", "na", "N/A", "n/a", "#N/A", "<NA>"}
    | {"NaN", "nan", "NAN", "-nan", "NULL", "null", "None"}
)
WORD_BLANKS = ("None", "NA", "-")  # blanks among numbers, which may be categories among words
QUOTABLE = frozenset({"NA", "na", "N/A", "n/a", "NAN", "NULL", "null", "None"})  # text, if quotes say so

_SIGN = "[-+\N{MINUS SIGN}]?"
_NUMBER = re.compile(rf"{_SIGN}(?:(?:\d+(?:\.\d*|,\d+)?|\.\d+)(?:e{_SIGN}\d+)?|(?a:inf|infinity))", re.I)
_GROUPED = re.compile(rf"{_SIGN}[1-9]\d{{0,2}}([,.'\u2019\s])(?:\d{{2,3}}\1)*\d{{3}}(?:(?!\1)[.,]\d+)?")
_OTHER_MARK = {".": ",", ",": "."}
_FULL_WIDTH = {ord(mark) + 0xFEE0: mark for mark in "0123456789.,+-"}
_UNIT = "[A-Z]{0,2}[$]|[%£¥\u20a0-\u20bf]|USD|EUR|GBP|CHF|JPY|zł|Kč|kr"
_AMOUNT = re.compile(  # what is before the digits, the digits, and what is after them
    rf"((?:[-+\N{{MINUS SIGN}}(]\s*)?(?:(?:{_UNIT})\s*[-\N{{MINUS SIGN}}(]?)?)"
    rf"(\.?\d(?:[\d.,'\u2019\s]*\d)?)((?:\)|(?<=[.,]\d\d)-|(?<=[.,]\d)-)?\s*(?:{_UNIT})?\)?)"
)
_DOLLAR_GROUPS = re.compile(r"(?<![A-Z])[$£¥₹]\W*\d+(?:,\d\d)*,\d{3}\b")
_NEGATIVE = re.compile("[-\N{MINUS SIGN}(]")


class Marks(NamedTuple):
    """How numbers are written."""

    decimal: str = "."
    thousands: str | None = None

    def plain(self, cell: str) -> str | None:
        """The cell with a decimal point and no groups of digits, or None if it is not a number."""
        cell = cell if cell.isascii() else cell.translate(_FULL_WIDTH)
        if self.thousands and (grouped := _GROUPED.fullmatch(cell)):
            mark = " " if grouped[1].isspace() else grouped[1].replace("\u2019", "'")
            cell = cell.replace(grouped[1], "") if mark == self.thousands else cell
        if _OTHER_MARK[self.decimal] in cell or not _NUMBER.fullmatch(cell):
            return None
        return cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")

    def number(self, cell: str) -> float:
        return float(self.plain(cell) or math.nan)


class AmountStyle(NamedTuple):
    """How a column writes numbers that have a unit, or brackets for a minus: `12%`, `3,50 €`, `($1,200)`."""

    positive: str  # with {} for the digits
    negative: str
    marks: Marks
    n_decimals: int

    def spelt(self, fill: float | str) -> str:
        """A number is rounded as the column's are. A category keeps all its digits."""
        n_decimals = max(self.n_decimals, len(fill.partition(".")[2]) if isinstance(fill, str) else 0)
        number = round(float(fill), n_decimals)
        marks = {ord("."): self.marks.decimal, ord(","): self.marks.thousands}
        digits = f"{abs(number):,.{n_decimals}f}".translate(marks)
        return (self.negative if number < 0 else self.positive).format(digits)


def read_amounts(
    cells: Iterable[str], bare: Vector, decimal: str
) -> tuple[dict[str, float], AmountStyle | None]:
    """The value of each of a column's `cells` that is an amount, unless they leave its unit in doubt.

    `bare` are its other numbers. `decimal` is the file's mark, which holds unless the other reads more cells.
    """
    parts = {cell: match for cell in cells if (match := _amount(cell))}
    units = {unit for cell in parts for unit in re.findall(_UNIT, cell)}
    if not parts or len(units) > 1 or (any(bare > 0) if "%" in units else not (units or bare.size)):
        return {}, None
    if any(map(_DOLLAR_GROUPS.search, parts)):
        decimal = "."
    readings = {
        mark: {cell: size for cell, match in parts.items() if (size := _ungrouped(match[2], mark))}
        for mark in (decimal, _OTHER_MARK[decimal])
    }
    decimal, sizes = max(readings.items(), key=lambda reading: len(reading[1]))
    forms = {bool(_NEGATIVE.search(cell)): parts[cell].expand(r"\1{}\3") for cell in reversed(sizes)}
    positive = forms.get(False) or re.sub(f"{_NEGATIVE.pattern}|[)]", "", forms.get(True, "{}"))
    groups = (match[1] for cell in sizes if (match := _GROUPED.fullmatch(parts[cell][2])))
    marks = Marks(decimal, next((mark for mark in groups if mark != decimal), None))
    n_decimals = max((len(size.partition(".")[2]) for size in sizes.values()), default=0)
    values = {cell: -float(size) if _NEGATIVE.search(cell) else float(size) for cell, size in sizes.items()}
    return values, AmountStyle(positive, forms.get(True, "-" + positive), marks, n_decimals)


def _amount(cell: str) -> re.Match[str] | None:
    match = _AMOUNT.fullmatch(cell)
    is_marked = match and (match[3] or re.search(_UNIT, match[1])) and cell.count("(") == cell.count(")")
    return match if is_marked else None


def _ungrouped(digits: str, decimal: str) -> str | None:
    grouped = _GROUPED.fullmatch(digits)
    mark = grouped[1] if grouped and grouped[1] != decimal else ""
    return Marks(decimal).plain(digits.replace(mark, ""))


def digits_of(cell: str) -> str:
    """The cell without any unit, and without commas that can only group digits."""
    match = _amount(cell)
    return cell if not match else match[2].replace(",", "") if _DOLLAR_GROUPS.search(cell) else match[2]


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
    for cells in (columns, (map(digits_of, column) for column in columns)):  # bare numbers count first
        numbers = [[cell for cell in column if _NUMBER.fullmatch(cell)] for column in cells]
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
