"""From a block of rows to columns.

pandas parses the numbers. It pads short rows in silence and keeps no line numbers, so its result stands
only when each line is plainly one full row. Any other block is first checked and tidied row by row.
"""

import csv
import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from fmog_cli.arrays import Indices
from fmog_cli.errors import InputError
from fmog_cli.tables.cells import BLANKS, to_number
from fmog_cli.tables.chunk import Chunk
from fmog_cli.tables.layout import Layout
from fmog_cli.tables.rows import SPACES, Row, split_rows
from fmog_cli.tables.table import Column


@dataclass(frozen=True)
class _Grid:
    """Text in which every row has every cell."""

    text: bytes
    separator: str
    layout: Layout

    def chunk(self, lines: Indices, source: str, notes: tuple[str, ...] = ()) -> Chunk:
        positions = list(self.layout.positions)
        frame = self._read(positions, decimal=self.layout.decimal, na_values=list(BLANKS))
        # Where pandas made booleans or huge integers, go back to the cells as typed.
        if odd := [at for at in positions if not _is_plain(frame[at])]:
            frame[odd] = self._read(odd, dtype=object)
        columns = [_column(frame[at], self.layout.decimal) for at in positions]
        named = dict(zip(self.layout.names, columns, strict=True))
        return Chunk(source, named, lines, notes, self.layout, self.cells)

    def cells(self) -> NDArray[np.object_]:
        return self._read(range(self.layout.positions.stop), dtype=object, na_filter=False).to_numpy(
            copy=True
        )

    def _read(self, positions: Sequence[int], **how: Any) -> pd.DataFrame:
        frame: pd.DataFrame = pd.read_csv(
            io.BytesIO(self.text),
            sep=r"\s+" if self.separator == SPACES else self.separator,
            header=None,
            usecols=list(positions),
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
            **how,
        )
        return frame


def parse_block(
    block: bytes, line: int, layout: Layout, source: str, *, keep_blank_rows: bool
) -> tuple[Chunk | None, int]:
    """The rows of a block that starts on `line`, if it has any, and the line on which the next starts."""
    lengths = _line_lengths(block, layout.separator)
    lines = line + np.arange(len(lengths))
    chunk = None
    if np.all(lengths == layout.length) and layout.length == layout.positions.stop:
        with suppress(ValueError):  # pandas' errors in parsing
            chunk = _Grid(block, layout.separator, layout).chunk(lines, source)
    if chunk is None or not _is_row_for_line(chunk, block):
        rows = list(split_rows(block, layout.separator, source, start=line))
        chunk = _tidied(rows, layout, source, keep_blank_rows)
    return chunk, line + len(lengths)


def _line_lengths(text: bytes, separator: str) -> Indices:
    """The number of cells on each line, taking no account of quotes."""
    if separator == SPACES:
        return np.array([len(line.split()) for line in io.BytesIO(text)], dtype=np.int64)
    others = bytes(range(256)).translate(None, f"{separator}\n".encode())
    marks = text.translate(None, others) + (b"" if text.endswith(b"\n") else b"\n")
    return np.diff(np.flatnonzero(np.frombuffer(marks, np.uint8) == ord("\n")), prepend=-1)


def _is_row_for_line(chunk: Chunk, block: bytes) -> bool:
    """An empty row ends in a blank, and so does a short row that a quoted separator has hidden."""
    *others, last = chunk.columns.values()
    if len(last.values) != chunk.n_rows:
        return False
    rows = np.flatnonzero(last.blanks)
    if rows.size == 0:
        return True
    mark = chunk.layout.separator.encode()
    has_quoted_mark = b'"' in block and any(mark in part for part in block.split(b'"')[1::2])
    return not has_quoted_mark and not np.all([column.blanks[rows] for column in others], axis=0).any()


def _tidied(rows: Sequence[Row], layout: Layout, source: str, keep_blank_rows: bool) -> Chunk | None:
    """The data without its empty rows and trailing separators. Ragged rows are refused."""
    width, tidy = layout.positions.stop, io.StringIO()
    writer = csv.writer(tidy, delimiter=";", lineterminator="\n")
    end = max((row.line for row in rows if any(row.cells)), default=0)
    lines, skipped = [], []
    for row in (row for row in rows if row.line <= end):
        is_full = len(row.cells) == layout.length
        if not any(row.cells) and not (keep_blank_rows and is_full):
            skipped.append(row.line)
        elif row.extent > width or (row.extent < width and not is_full):
            raise InputError(
                f"{source}, line {row.line} ({row.excerpt}) has {row.extent} cell(s), but the table has "
                f"{width} column(s). Complete or delete the row, and quote any cell that holds the separator."
            )
        else:
            lines.append(row.line)
            writer.writerow([*row.cells[:width], 0])  # with a last cell, no row looks empty
    notes = tuple(f"{source}: skipped {len(skipped)} empty row(s), from line {at}." for at in skipped[:1])
    return (
        _Grid(tidy.getvalue().encode(), ";", layout).chunk(np.array(lines), source, notes) if lines else None
    )


def _is_plain(cells: pd.Series) -> bool:
    return cells.dtype.kind in "iuf" or infer_dtype(cells) == "string"


def _column(cells: pd.Series, decimal: str) -> Column:
    if cells.dtype.kind in "iuf":
        return Column(cells.to_numpy(np.float64), np.empty(0, np.int64), np.empty(0, object))
    codes, distinct = pd.factorize(cells.fillna(""))
    texts = np.array([text.strip() for text in distinct.tolist()], dtype=object)
    values = np.array([to_number(text, decimal) for text in texts])
    is_text = np.isnan(values) & [text not in BLANKS for text in texts]
    text_rows = np.flatnonzero(is_text[codes])
    return Column(values[codes], text_rows, texts[codes[text_rows]])
