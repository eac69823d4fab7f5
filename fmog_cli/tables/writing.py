"""CSV that reads back to the same numbers and is safe to open in a spreadsheet."""

import re

import pandas as pd
from pandas.api.types import is_numeric_dtype

# Leading apostrophes count as part of the formula, so that every guard can be undone.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[-+=@])")
_HARMLESS = re.compile(r"-|[-+](?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")  # a dash, or a signed number


def csv_text(frame: pd.DataFrame, *, header: bool = True) -> str:
    """The frame as CSV, without its index, with floats in full and with formulas kept as text."""
    guarded = frame.rename(columns=guard)
    for position, dtype in enumerate(frame.dtypes):
        if not is_numeric_dtype(dtype):
            guarded.isetitem(position, frame.iloc[:, position].astype(object).map(guard).to_numpy())
    return guarded.to_csv(index=False, header=header, lineterminator="\n")


def unguard(text: str) -> str:
    """The text without the apostrophe that `csv_text` puts before a formula."""
    return text[1:] if guard(text[1:]) == text else text


def guard(cell: object) -> object:
    """The cell, with an apostrophe before it if a spreadsheet would run it."""
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell)
    return f"'{cell}" if is_formula else cell
