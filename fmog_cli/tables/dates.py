"""Dates, in words or digits, and the order that they give a table's rows."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from fmog_cli.arrays import Vector
from fmog_cli.tables.table import MIN_DISTINCT, Column

TIME_NAME = re.compile(  # in snake case
    r"t|(.*_)?(date|datetime|timestamp|time|period|wave|visit|year|yr|quarter|month|week|day|hour|minute)s?(_.*)?"
)

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"({'|'.join(_MONTHS)})(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_YEAR, _MM, _DD = r"(1[89]|20)\d\d", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_IN_WORDS = re.compile(
    rf"\d{{1,4}}([-/.])\w{{1,3}}\1\d{{1,4}}(?![-/.\d])|\d{{1,2}}:[0-5]\d(?!\d)|\d+年"
    rf"|(\w+,? )?{_MONTH}\W+\d|(\w+,? )?\d+(st|nd|rd|th)?\W*{_MONTH}(\b|\d)|\d\d?\.? [^\d]+ {_YEAR}$"
    rf"|{_YEAR}([-/]\d\d?|\W?[qmw]\d\d?)$|(\d\d?[-/]|q\d\W?){_YEAR}$",
    re.IGNORECASE,
)
# Each spelling, after the fewest distinct numbers that chance would not all give it. A time's name needs two.
_IN_DIGITS = {
    rf"{_YEAR}{_MM}({_DD}(\d{{4}}|\d{{6}})?)?": 3,
    rf"(0?[1-9]|[12]\d|3[01]){_DD}{_YEAR}": 5,
    rf"(0?[1-9]|1[0-2]){_YEAR}": 5,
    rf"{_YEAR}[0-5]?\d|1\d{{9}}(\d{{3}})?|\d\d?{_MM}{_DD}|[0-3]?\d{_DD}\d\d": np.inf,
}
_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d[-+:.\dZ]*)?|\d\d:\d\d(?::\d\d)?"
_TWELVE_HOUR = re.compile(r"\b(\d\d?)((?::\d\d)*) ?([ap])\.?m\b")
_ORDERS = ((2, 1, 0), (2, 0, 1), (0, 1, 2))  # where the year, month and day may be, likeliest first
_MOSTLY = 0.9
_EXAMPLES = 200


def holds_dates(name: str, column: Column) -> bool:
    if column.texts.size:
        examples = pd.unique(column.texts)[:_EXAMPLES]
        return sum(bool(_IN_WORDS.match(text)) for text in examples) >= _MOSTLY * len(examples)
    if "date" in name.split("_") and _are_serials(column):
        return True
    examples = Column(pd.unique(column.present)[:_EXAMPLES]).labels
    return any(
        (TIME_NAME.fullmatch(name) or len(examples) >= fewest)
        and all(re.fullmatch(spelling, cell) for cell in examples)
        for spelling, fewest in _IN_DIGITS.items()
    )


def _are_serials(column: Column) -> bool:
    """Whether they could be days as a spreadsheet counts them, from 1954 to 2064."""
    return not column.texts.size and bool(np.all(np.abs(column.present - 40_000) < 20_000))


def numbers_times(name: str, column: Column) -> bool:
    """Whether it gives each row a time of its own: the next in turn, or a year such as 1984 or 1984.25."""
    if not (TIME_NAME.fullmatch(name) and np.all(np.abs(column.values) < 1e15)):
        return False
    times = np.sort(column.values)
    return bool(np.all(np.diff(times) == 1) or (1000 < times[0] <= times[-1] < 2200 and np.diff(times).all()))


def find_times(columns: Mapping[str, Column]) -> tuple[str | None, Vector | None]:
    """The name and ranks of the dates that the rows follow in the file, or else of the most distinct ones."""
    readings = [(name, times) for name, column in columns.items() for times in _readings(column)]
    usable = [
        (name, times) for name, times in readings if _are_in_order(times) or np.isnan(times).mean() < 0.5
    ]
    return max(usable, key=lambda one: (_are_in_order(one[1]), np.nanmax(one[1])), default=(None, None))


def _readings(column: Column) -> list[Vector]:
    """The dates' ranks under each order of their fields, but first where months and days can be such."""
    codes, cells = pd.factorize(column.labels)
    if len(cells) < MIN_DISTINCT:
        return []
    if pd.Series(cells).str.fullmatch(_ISO).all() or (_are_serials(column) and not holds_dates("", column)):
        return [np.append(cells.argsort().argsort(), np.nan)[codes]]  # these sort as text, far quicker
    fields = pd.DataFrame(map(_fields, cells)).fillna(0)
    orders = [[at for at in order if at in fields] for order in _ORDERS]
    orders.sort(key=lambda order: sum(map(max, fields[order[1:]].max(), (12, 31))))
    return [
        np.append(fields.groupby([*order, *fields.columns[3:]]).ngroup(), np.nan)[codes] for order in orders
    ]


def _are_in_order(times: Vector) -> bool:
    steps = np.diff(times[~np.isnan(times)])
    return bool(max(np.sum(steps > 0), np.sum(steps < 0)) > _MOSTLY * np.count_nonzero(steps))


def _fields(cell: str) -> list[float]:
    """The numbers in a date as they come, with one for a month's name, and hours from 0 to 23."""
    if digits := re.fullmatch(rf"(?!{_YEAR}{_MM}{_DD}?$)(?P<a>\d?\d)(?P<b>\d\d)?(?P<year>{_YEAR})", cell):
        return [float(field or 0) for field in digits.groupdict().values()]
    if re.fullmatch(r"-?\d+(\.\d+)?", cell):
        return [float(cell)]
    cell = _TWELVE_HOUR.sub(
        lambda at: f"{int(at[1]) % 12 + (12 if at[3] == 'p' else 0)}{at[2]}", cell.lower()
    )
    fields = re.findall(rf"(\d+)|{_MONTH}", cell)
    return [float(number) if number else _MONTHS.index(month) for number, month, _ in fields] or [0.0]
