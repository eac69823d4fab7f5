"""From a block of rows to columns.

Arrow parses a block of nothing but numbers, and pandas any other. pandas pads short rows in silence, and
neither keeps line numbers, so a result stands only when each line is plainly one full row. Any other block
is first checked and tidied row by row.
"""

import csv
import io
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pandas.api.types import infer_dtype
from pyarrow import csv as arrow_csv

from fmog_cli.arrays import Vector
from fmog_cli.errors import InputError
from fmog_cli.tables.chunk import Chunk
from fmog_cli.tables.csv.dialect import Dialect
from fmog_cli.tables.csv.rows import SPACES, Row, split_rows
from fmog_cli.tables.csv.tokens import BLANKS, to_number
from fmog_cli.tables.table import Column

_Columns = dict[str, Column]


class _AllAtOnce:
    """A file whose first read gives it all. pandas would decode a `BytesIO` piecemeal, holding the GIL."""

    def __init__(self, text: bytes) -> None:
        self._pieces = iter([text])

    def __iter__(self) -> Iterator[bytes]:
        return self._pieces

    def read(self, _size: int) -> bytes:
        return next(self._pieces, b"")


@dataclass(frozen=True)
class _Grid:
    """Text whose rows should each have `length` cells."""

    text: bytes
    separator: str
    length: int
    dialect: Dialect

    def columns(self) -> _Columns:
        """Raises `ValueError` at a row that is too long. One that is too short ends in blanks."""
        dialect = self.dialect
        with suppress(pa.ArrowInvalid):
            if self.separator != SPACES and self.separator.isascii():
                return self._numbers()
        frame = self._read(decimal=dialect.decimal, na_values=list(BLANKS))
        if frame.shape[1] != self.length:
            raise ValueError("the first row has another length")
        # Where pandas made booleans or huge integers, go back to the cells as typed.
        cells = {at: frame[at] for at in dialect.positions}
        if odd := [at for at, own in cells.items() if not _is_plain(own)]:
            typed = self._read(usecols=odd, dtype=object)
            cells |= {at: typed[at] for at in odd}
        columns = (_column(own, dialect.decimal) for own in cells.values())
        return dict(zip(dialect.names, columns, strict=True))

    def cells(self) -> NDArray[np.object_]:
        frame = self._read(usecols=range(self.dialect.positions.stop), dtype=object, na_filter=False)
        return frame.to_numpy(copy=True)

    def _numbers(self) -> _Columns:
        """Raises `ArrowInvalid` unless every row is full and every column holds only numbers and blanks."""
        dialect, keys = self.dialect, [str(at) for at in range(self.length)]
        types = {keys[at]: pa.float64() for at in dialect.positions}
        table = arrow_csv.read_csv(
            pa.BufferReader(self.text),
            arrow_csv.ReadOptions(use_threads=False, column_names=keys),
            arrow_csv.ParseOptions(
                delimiter=self.separator, newlines_in_values=b'"' in self.text, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=BLANKS,
                decimal_point=dialect.decimal,
            ),
        )
        return {
            name: _numeric(own.to_numpy()) for name, own in zip(dialect.names, table.columns, strict=True)
        }

    def _read(self, **how: Any) -> pd.DataFrame:
        frame: pd.DataFrame = pd.read_csv(
            cast(IO[bytes], _AllAtOnce(self.text)),
            sep=r"\s+" if self.separator == SPACES else self.separator,
            header=None,
            keep_default_na=False,
            skipinitialspace=b" " in self.text,  # which halves pandas' speed
            skip_blank_lines=False,
            low_memory=False,
            **how,
        )
        return frame


def parse_blocks(
    blocks: Iterable[bytes], dialect: Dialect, source: str, *, threads: int, keep_blank_rows: bool
) -> Iterator[Chunk]:
    """A chunk for each block that has rows. The first block starts on the dialect's first line."""
    line = dialect.first_line
    grids = (_Grid(block, dialect.separator, dialect.length, dialect) for block in blocks)
    for grid, columns in _parsed_ahead(grids, threads):
        if columns:
            first, line = line, line + len(columns[dialect.names[0]].values)
            yield Chunk(source, columns, np.arange(first, line), (), dialect, grid.cells)
        else:
            rows = list(split_rows(grid.text, dialect.separator, source, start=line))
            line += grid.text.count(b"\n")
            if chunk := _tidied(rows, dialect, source, keep_blank_rows):
                yield chunk


def _parsed_ahead(grids: Iterable[_Grid], threads: int) -> Iterator[tuple[_Grid, _Columns | None]]:
    """The grids in order, read only as far ahead as keeps the threads busy."""
    ahead: deque[Future[tuple[_Grid, _Columns | None]]] = deque()
    with ThreadPoolExecutor(threads) as executor:
        for grid in grids:
            ahead.append(executor.submit(_if_regular, grid))
            if len(ahead) > threads or threads == 1:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def _if_regular(grid: _Grid) -> tuple[_Grid, _Columns | None]:
    if grid.length == grid.dialect.positions.stop:
        with suppress(ValueError):
            columns = grid.columns()
            if _is_row_for_line(list(columns.values()), grid):
                return grid, columns
    return grid, None


def _is_row_for_line(columns: Sequence[Column], grid: _Grid) -> bool:
    """Whether no row spans lines, is short or is empty. The last two would end in a blank."""
    text, mark, n_rows = grid.text, grid.separator.encode(), len(columns[0].values)
    has_quotes = b'"' in text
    if has_quotes and n_rows != text.count(b"\n") + (not text.endswith(b"\n")):
        return False
    suspects = np.flatnonzero(columns[-1].blanks)
    if suspects.size == 0:
        return True
    if grid.separator == SPACES:
        return False
    # No row is too long, so if the total is right, none is short.
    n_marks = np.count_nonzero(np.frombuffer(text, np.uint8) == ord(mark))
    if n_marks != n_rows * (grid.length - 1) or (has_quotes and mark in b"".join(text.split(b'"')[1::2])):
        return False
    for column in columns:
        suspects = suspects[column.blanks[suspects]] if suspects.size else suspects
    return suspects.size == 0


def _tidied(rows: Sequence[Row], dialect: Dialect, source: str, keep_blank_rows: bool) -> Chunk | None:
    """The data without its empty rows and trailing separators. Ragged rows are refused."""
    width, tidy = dialect.positions.stop, io.StringIO()
    writer = csv.writer(tidy, delimiter=";", lineterminator="\n")
    end = max((row.line for row in rows if any(row.cells)), default=0)
    lines, skipped = [], []
    for row in rows:
        is_full = len(row.cells) == dialect.length
        if not any(row.cells) and not (keep_blank_rows and is_full and row.line < end):
            if row.line < end or (keep_blank_rows and is_full):
                skipped.append(row.line)
        elif row.extent > width or (row.extent < width and not is_full):
            raise InputError(
                f"{source}, line {row.line} ({row.excerpt}) has {row.extent} cell(s), but the table has "
                f"{width} column(s). Complete or delete the row, and quote any cell that holds the separator."
            )
        else:
            lines.append(row.line)
            writer.writerow([*row.cells[:width], 0])  # with a last cell, no row looks empty
    if not lines:
        return None
    notes = tuple(f"{source}: skipped {len(skipped)} empty row(s), from line {at}." for at in skipped[:1])
    grid = _Grid(tidy.getvalue().encode(), ";", width + 1, dialect)
    return Chunk(source, grid.columns(), np.array(lines), notes, dialect, grid.cells)


def _is_plain(cells: pd.Series) -> bool:
    return cells.dtype.kind in "iuf" or infer_dtype(cells) == "string"


def _numeric(values: Vector) -> Column:
    return Column(values, np.empty(0, np.int64), np.empty(0, object))


def _column(cells: pd.Series, decimal: str) -> Column:
    if cells.dtype.kind in "iuf":
        return _numeric(cells.to_numpy(np.float64))
    codes, distinct = pd.factorize(cells.fillna(""))
    texts = np.array([text.strip() for text in distinct.tolist()], dtype=object)
    values = np.array([to_number(text, decimal) for text in texts])
    is_text = np.isnan(values) & [text not in BLANKS for text in texts]
    text_rows = np.flatnonzero(is_text[codes])
    return Column(values[codes], text_rows, texts[codes[text_rows]])
