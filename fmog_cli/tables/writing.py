"""CSV that reads back to the same numbers and is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from fmog_cli.errors import InputError
from fmog_cli.tables.csv.tokens import QUOTABLE, Marks
from fmog_cli.tables.table import Chunk, Column

# Leading apostrophes count as part of the formula, so that every guard can be undone.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[-+=@])")
_HARMLESS = re.compile(r"-|[-+](?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")  # a dash, or a signed number
_QUOTE_ME = "\0\n"  # the csv module quotes only the cells that it must


def csv_text(frame: pd.DataFrame, *, header: bool = True) -> str:
    """The frame as CSV, without its index, with floats in full and with formulas kept as text."""
    guarded = frame.rename(columns=guard)
    for position, dtype in enumerate(frame.dtypes):
        if not is_numeric_dtype(dtype):
            guarded.isetitem(position, frame.iloc[:, position].astype(object).map(guard).to_numpy())
    return guarded.to_csv(index=False, header=header, lineterminator="\n")


def filled_csv(
    chunk: Chunk, names: Sequence[str], values: NDArray[Any], lead: Mapping[str, int] | None = None
) -> str:
    """The rows as CSV, with the blanks in the columns `names` taken from `values` (n_rows, len(names)).

    `values` may hold text, as objects. Other cells stay as they are, except that numbers get plain marks
    and formulas are kept as text. The first chunk starts with the header, if the file has one. `lead` has
    constant columns to put before the others.
    """
    lead = lead or {}
    for name in lead.keys() & chunk.columns.keys():
        raise InputError(f"{chunk.source} already has a column {name!r}. Rename it.")
    fills = {chunk.resolve(name): column for name, column in zip(names, values.T, strict=True)}
    # What a text file already had, such as a telephone number or an @name, must come back as it was.
    passed_on = _guard_equals if chunk.unit == "line" else guard
    grid = [[*map(passed_on, spell())] for spell in chunk.index]
    for name, column in chunk.columns.items():
        cells, rows = column.cells(), column.text_rows
        cells[rows] = [*map(guard if name in fills else passed_on, cells[rows])]
        if name in fills:
            is_filled = column.blanks & pd.notna(fills[name])
            cells[is_filled] = [_fill(fill, column) for fill in fills[name][is_filled].tolist()]
        if words := QUOTABLE.intersection(column.texts):
            rows = np.arange(chunk.n_rows) if name in fills else rows
            cells[rows] = [cell + _QUOTE_ME if cell in words else cell for cell in cells[rows]]
        grid.append(cells.tolist())

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    if chunk.is_first and chunk.has_header:
        writer.writerow([*lead, *[""] * len(chunk.index), *map(guard, chunk.names)])
    writer.writerows((*lead.values(), *row) for row in zip(*grid, strict=True))
    return text.getvalue().replace(_QUOTE_ME, "")


def unguard(text: str) -> str:
    """The text without the apostrophe that `csv_text` puts before a formula."""
    return text[1:] if guard(text[1:]) == text else text


def guard(cell: object) -> object:
    """The cell, with an apostrophe before it if a spreadsheet would run it."""
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def _guard_equals(cell: str) -> object:
    return guard(cell) if cell.lstrip().startswith("=") else cell


def _fill(fill: Any, column: Column) -> object:
    return column.style.spelt(fill) if column.style and Marks().plain(str(fill)) else guard(fill)
