"""A workbook's sheet, whose cells have types but whose header must be found as in a text file."""

import re
import warnings
from itertools import islice, zip_longest
from typing import IO, Any

import numpy as np
import pandas as pd

from fmog_cli.errors import InputError, suggest
from fmog_cli.tables.chunk import Chunk
from fmog_cli.tables.conversion import mixed_column, typed_column
from fmog_cli.tables.csv.dialect import find_dialect
from fmog_cli.tables.csv.rows import SAMPLE_ROWS, Row
from fmog_cli.tables.csv.tokens import Marks, find_marks, is_text
from fmog_cli.tables.format import TableFormat
from fmog_cli.tables.table import Column

_FEWEST_NUMBERS = 10  # more than a cover sheet has


def sheet_chunk(file: IO[bytes], given: TableFormat, source: str, keep_blank_rows: bool) -> Chunk:
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles and the like
            values, notes = _sheet(file, given.sheet, source)
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise InputError(f"{source} is not an xlsx workbook, or is damaged: save it as CSV.") from error

    grid = pd.DataFrame(zip_longest(*values), dtype=object).T.fillna("")
    spelled = ([str(cell).strip() for cell in row] for row in grid.to_numpy())
    rows = [Row(line, line, cells, False) for line, cells in enumerate(spelled, start=1)]
    filled = [row for row in rows if any(row.cells)]
    dialect = find_dialect(filled[:SAMPLE_ROWS], ",", given, source)
    lines, skipped = dialect.data(rows[dialect.first_line - 1 : filled[-1].line], source, keep_blank_rows)
    cells = grid.iloc[[row.line - 1 for row in lines], : dialect.positions.stop]
    texts = [[cell for cell in cells[at][:SAMPLE_ROWS] if isinstance(cell, str)] for at in dialect.positions]
    marks = find_marks(texts, ",", given, source)
    columns = {
        name: _column(cells[at], marks) for name, at in zip(dialect.names, dialect.positions, strict=True)
    }
    return Chunk(
        source,
        columns,
        np.array(cells.index) + 1,
        notes + dialect.notes + skipped,
        "row",
        cells=lambda: cells.to_numpy(copy=True),
        marks=marks,
        has_header=dialect.has_header,
    )


def _column(cells: pd.Series, marks: Marks) -> Column:
    """Numbers that were stored as text are read, unless the column is all words or has codes such as `01`."""
    column = mixed_column(cells, marks)
    if all(isinstance(cell, str) for cell in cells):
        is_words = any(map(is_text, column.texts)) and np.isnan(column.values).all()
        if is_words or any(re.fullmatch(r"0\d+", cell) for cell in cells):
            return typed_column(cells.str.strip())
    return column


def _sheet(file: IO[bytes], asked: str | None, source: str) -> tuple[list[list[Any]], tuple[str, ...]]:
    """The named sheet, or else the first visible one with a table, and a note if there was a choice."""
    sheets = {name: page for name, page in _pages(file, data_only=True).items() if any(page.rows)}
    visible = [name for name, page in sheets.items() if page.sheet_state == "visible"]
    name = asked or max(visible, key=lambda title: _has_numbers(sheets[title]), default="")
    if name not in sheets:
        wanted = f"sheet {asked!r}" if asked else "visible sheet"
        raise InputError(f"{source} has no {wanted} with cells. {suggest(name, sheets) * bool(sheets)}")
    rows = list(sheets[name].rows)
    # A formula with no saved value reads as an empty cell, but not as one of empty text.
    cells = (cell for row in rows for cell in row if cell.value is None and cell.data_type != "str")
    if empty := {cell.coordinate for cell in cells if hasattr(cell, "coordinate")}:
        formulas = (cell for row in _pages(file)[name].rows for cell in row if cell.data_type == "f")
        if unsaved := next((cell.coordinate for cell in formulas if cell.coordinate in empty), None):
            raise InputError(
                f"{source}, sheet {name!r}, cell {unsaved} is a formula with no saved value. "
                "Open the workbook in a spreadsheet program and save it, so that the values are calculated."
            )
    note = f"{source}: read the sheet {name!r}, one of {len(sheets)}. --sheet names another."
    return [[cell.value for cell in row] for row in rows], (note,) if len(sheets) > 1 and not asked else ()


def _pages(file: IO[bytes], *, data_only: bool = False) -> dict[str, Any]:
    from openpyxl import load_workbook

    pages: list[Any] = load_workbook(file, read_only=True, data_only=data_only).worksheets
    for page in pages:
        page.reset_dimensions()  # some programs record too small a size, which would hide rows
    return {page.title: page for page in pages}


def _has_numbers(page: Any) -> bool:
    cells = (cell for row in islice(page.values, SAMPLE_ROWS) for cell in row)
    return sum(isinstance(cell, int | float) for cell in cells) >= _FEWEST_NUMBERS
