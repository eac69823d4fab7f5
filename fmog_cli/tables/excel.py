"""A workbook's sheet, whose cells have types but whose header must be found as in a text file."""

import re
import warnings
from dataclasses import replace
from itertools import chain, islice
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
import pandas as pd
from openpyxl import load_workbook

from fmog_cli.errors import InputError, suggest
from fmog_cli.tables.conversion import mixed_column, typed_column
from fmog_cli.tables.csv.dialect import find_dialect
from fmog_cli.tables.csv.rows import SAMPLE_ROWS, Row
from fmog_cli.tables.csv.tokens import Marks, find_marks, is_text
from fmog_cli.tables.format import TableFormat
from fmog_cli.tables.table import Chunk, Column

_FEWEST_NUMBERS = 10  # more than a cover sheet has


def sheet_chunk(file: IO[bytes], given: TableFormat, source: str, keep_blank_rows: bool) -> Chunk:
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles and the like
            sheet, notes = _sheet(load_workbook(file, data_only=True), given.sheet, source)
            _check_formulas(file, sheet, source)
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise InputError(f"{source} is not an xlsx workbook, or is damaged: save it as CSV.") from error

    grid = np.array([[*map(_shown, row)] for row in sheet.rows], dtype=object)
    merges = [merged.bounds for merged in sheet.merged_cells.ranges]
    for left, top, _, bottom in merges:  # so that a header of two rows has all its names in the lower
        grid[[top - 1, bottom - 1], left - 1] = grid[[bottom - 1, top - 1], left - 1]
    rows = [Row(line, line, [str(cell).strip() for cell in row]) for line, row in enumerate(grid, start=1)]
    filled = [row for row in rows if any(row.cells)]
    dialect = find_dialect(filled[:SAMPLE_ROWS], ",", given, source)
    kept, skipped = dialect.data(rows[dialect.first_line - 1 : filled[-1].line], source, keep_blank_rows)
    for left, top, right, bottom in merges:
        grid[top - 1 : bottom, left - 1 : right] = grid[bottom - 1, left - 1]
    lines = np.array([row.line for row in kept])
    cells = pd.DataFrame(grid[lines - 1], dtype=object)
    texts = [[cell for cell in cells[at][:SAMPLE_ROWS] if isinstance(cell, str)] for at in dialect.positions]
    marks = find_marks(texts, ",", given, source)
    columns = {name: _column(cells[at], marks) for at, name in enumerate(dialect.names, dialect.has_index)}
    index = [_column(cells[0], marks).cells] if dialect.has_index else []
    notes += dialect.notes + skipped
    return Chunk(source, columns, lines, notes, "row", index=index, has_header=dialect.has_header)


def _shown(cell: Any) -> Any:
    """A format such as `00000` gives a code its leading zeros."""
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else cell.value


def _column(cells: pd.Series, marks: Marks) -> Column:
    """Numbers that were stored as text are read, unless the column is all words or has codes such as `01`."""
    column = mixed_column(cells, marks)
    if all(isinstance(cell, str) for cell in cells):
        is_words = any(map(is_text, column.texts)) and np.isnan(column.values).all()
        if is_words or any(re.fullmatch(r"0\d+", cell) for cell in cells):
            return replace(typed_column(cells.str.strip()), spell=column.spell)
    return column


def _sheet(book: Any, asked: str | None, source: str) -> tuple[Any, tuple[str, ...]]:
    """The named sheet, or else the first visible one with a table, and a note if there was a choice."""
    sheets = {sheet.title: sheet for sheet in book.worksheets if any(sheet.rows)}
    visible = [name for name, sheet in sheets.items() if sheet.sheet_state == "visible"]
    name = asked or max(visible, key=lambda title: _has_numbers(sheets[title]), default="")
    if name not in sheets:
        wanted = f"sheet {asked!r}" if asked else "visible sheet"
        raise InputError(f"{source} has no {wanted} with cells. {suggest(name, sheets) if sheets else ''}")
    note = f"{source}: read the sheet {name!r}, one of {len(sheets)}. --sheet names another."
    return sheets[name], (note,) if len(sheets) > 1 and not asked else ()


def _check_formulas(file: IO[bytes], sheet: Any, source: str) -> None:
    """A script saves a formula with no value, or with 0 and a request to calculate it when it is opened."""
    settings = ZipFile(file).read("xl/workbook.xml")  # openpyxl reports the request even where it is absent
    unsaved = (None, 0) if re.search(rb'fullCalcOnLoad="(1|true)"', settings) else (None,)
    cells = (cell for row in sheet.rows for cell in row if cell.data_type != "str")  # not empty text
    if suspects := {cell.coordinate for cell in cells if cell.value in unsaved}:
        formulas = load_workbook(file, read_only=True)[sheet.title]
        formulas.reset_dimensions()  # some programs record too small a size, which would hide rows
        for cell in chain.from_iterable(formulas.rows):
            if cell.data_type == "f" and cell.coordinate in suspects:
                raise InputError(
                    f"{source}, sheet {sheet.title!r}, cell {cell.coordinate} is a formula with no saved "
                    "value. Open the workbook in a spreadsheet program, recalculate it and save it."
                )


def _has_numbers(sheet: Any) -> bool:
    cells = chain.from_iterable(islice(sheet.values, SAMPLE_ROWS))
    return sum(isinstance(cell, int | float) for cell in cells) >= _FEWEST_NUMBERS
