"""Workbooks and Parquet files as CSV, so that one reader decides what every table holds."""

import csv
import io
import warnings
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from fmog_cli.errors import InputError, suggest

_CELLS_IN_A_BLOCK = 2**19
_FEWEST_NUMBERS = 10


def workbook_as_csv(file: IO[bytes], sheet: str | None, source: str) -> tuple[IO[str], tuple[str, ...]]:
    """The named sheet, or else the first with a table, and a note if there were others to choose from."""
    from openpyxl import load_workbook

    text = io.StringIO(newline=None)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles and the like
            book = load_workbook(file, read_only=True, data_only=True)
            sheets = {page.title: page for page in book.worksheets if _has_cells(page)}
            name = sheet or max(sheets, key=lambda title: _has_numbers(sheets[title]), default=None)
            rows = list(sheets[name].values) if name in sheets else []
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise InputError(f"{source} is not an xlsx workbook, or is damaged: save it as CSV.") from error
    if sheet and sheet not in sheets:
        raise InputError(f"{source} has no sheet {sheet!r} with cells. {suggest(sheet, sheets)}")

    width = max(map(len, rows), default=0)
    csv.writer(text, lineterminator="\n").writerows([*row, *[None] * (width - len(row))] for row in rows)
    text.seek(0)
    note = f"{source}: read the sheet {name!r}, one of {len(sheets)}. --sheet names another."
    return text, (note,) if len(sheets) > 1 and not sheet else ()


def _has_cells(page: Any) -> bool:
    page.reset_dimensions()  # some programs record too small a size, which would hide rows
    return any(cell is not None for row in page.values for cell in row)


def _has_numbers(page: Any) -> bool:
    """Whether its first rows hold more numbers than a cover sheet would."""
    cells = (cell for row in islice(page.values, 200) for cell in row)
    return sum(isinstance(cell, int | float) for cell in cells) >= _FEWEST_NUMBERS


def parquet_as_csv(file: IO[bytes], source: str) -> Iterator[bytes]:
    """Blocks of rows, the first under a header. A float32 becomes the shortest decimal that gives it."""
    import pyarrow as pa
    from pyarrow.csv import WriteOptions, write_csv
    from pyarrow.parquet import ParquetFile

    def writable(column: Any) -> Any:
        if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
            return pa.array(map(str, column.to_pylist()))
        # A row of empty cells would be taken for an empty line.
        is_number = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
        return column.cast(pa.string()).fill_null("NA") if is_number and column.null_count else column

    try:
        parquet = ParquetFile(file)
        names = [name for name in parquet.schema_arrow.names if not name.startswith("__index_level_")]
        batches = parquet.iter_batches(_CELLS_IN_A_BLOCK // (len(names) + 1) + 1, columns=names)
        for number, batch in enumerate(batches):
            flat = [writable(column) for column in batch.columns]
            block = io.BytesIO()
            write_csv(pa.table(flat, batch.schema.names), block, WriteOptions(include_header=number == 0))
            yield block.getvalue()
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(
            f"{source} is a damaged Parquet file, or has an unusual type ({error}). Save it again."
        ) from error
