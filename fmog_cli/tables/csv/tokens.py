"""What one cell holds: a blank, a number or text."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache

# Case matters: `NA` is a blank, and `Na` is sodium.
BLANKS = frozenset(
    {"", "?", ".", "-", "NA", "na", "N/A", "n/a", "#N/A", "<NA>"}
    | {"NaN", "nan", "NAN", "-nan", "NULL", "null", "None"}
)

_NUMBER = {
    mark: re.compile(rf"[-+]?(?:(?:{digits})(?:e[-+]?\d+)?|(?a:inf|infinity))", re.IGNORECASE)
    for mark, digits in {".": r"\d+(?:\.\d*)?|\.\d+", ",": r"\d+(?:,\d+)?"}.items()
}
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:[,.'\s]\d{3})+(?:[.,]\d+)?")


def to_number(cell: str, decimal: str) -> float:
    """The cell's value, or NaN for a blank or text."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    return float(cell.replace(",", ".")) if _NUMBER[decimal].fullmatch(cell) else math.nan


@lru_cache(maxsize=2**14)  # finding a dialect asks about each cell several times
def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return not math.isnan(to_number(cell, "," if "," in cell else "."))


def is_text(cell: str) -> bool:
    return cell not in BLANKS and not is_number(cell)


def may_group_thousands(cell: str) -> bool:
    """Whether the cell could be a number with its thousands marked off, such as `1,234`."""
    return bool(_THOUSANDS.fullmatch(cell))


def decimal_mark(cells: Iterable[str], separator: str) -> str:
    """The mark that most numbers use. `1,234` counts for the comma only between semicolons."""
    numbers = [cell for cell in cells if is_number(cell)]
    commas = [cell for cell in numbers if "," in cell]
    unambiguous = separator == ";" or not all(map(may_group_thousands, commas))
    return "," if unambiguous and len(commas) > sum("." in cell for cell in numbers) else "."


def shorten(text: str, most: int = 40) -> str:
    """The start of a cell or a row, for a message."""
    return text if len(text) <= most else text[: most - 3] + "..."
