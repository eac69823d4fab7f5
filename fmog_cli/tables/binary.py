"""Workbooks and Parquet files as CSV, so that one reader decides what every table holds."""

import csv
import io
import warnings
from collections.abc import Iterator
from typing import IO, Any

from fmog_cli.errors import InputError, suggest

_CELLS_IN_A_BLOCK = 2**19


def workbook_as_csv(file: IO[bytes], sheet: str | None, source: str) -> tuple[IO[str], tuple[str, ...]]:
    """The named sheet, or else the first with cells, and a note if there were others to choose from."""
    from openpyxl import load_workbook

    text = io.StringIO(newline=None)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles and the like
            book = load_workbook(file, read_only=True, data_only=True)
            sheets = {page.title: page for page in book.worksheets if _has_cells(page)}
            name = sheet or next(iter(sheets), None)
            rows = list(sheets[name].values) if name in sheets else []
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise InputError(f"{source} is not an xlsx workbook, or is damaged: save it as CSV.") from error
    if sheet and sheet not in sheets:
        raise InputError(f"{source} has no sheet {sheet!r} with cells. {suggest(sheet, sheets)}")

    width = max(map(len, rows), default=0)
    csv.writer(text, lineterminator="\n").writerows([*row, *[None] * (width - len(row))] for row in rows)
    text.seek(0)
    note = f"{source}: read the sheet {name!r}, the first of {len(sheets)}. --sheet names another."
    return text, (note,) if len(sheets) > 1 and not sheet else ()


def _has_cells(page: Any) -> bool:
    page.reset_dimensions()  # some programs record too small a size, which would hide rows
    return any(cell is not None for row in page.values for cell in row)


def parquet_as_csv(file: IO[bytes], source: str) -> Iterator[bytes]:
    """Blocks of rows, the first under a header. A float32 becomes the shortest decimal that gives it."""
    import pyarrow as pa
    from pyarrow.csv import WriteOptions, write_csv
    from pyarrow.parquet import ParquetFile

    try:
        parquet = ParquetFile(file)
        names = [name for name in parquet.schema_arrow.names if not name.startswith("__index_level_")]
        batches = parquet.iter_batches(_CELLS_IN_A_BLOCK // (len(names) + 1) + 1, columns=names)
        for number, batch in enumerate(batches):
            flat = [
                pa.array(map(str, column.to_pylist())) if pa.types.is_nested(column.type) else column
                for column in batch.columns
            ]
            block = io.BytesIO()
            write_csv(pa.table(flat, batch.schema.names), block, WriteOptions(include_header=number == 0))
            yield block.getvalue()
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{source} is a damaged Parquet file ({error}). Copy or save it again.") from error
