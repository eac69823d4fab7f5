"""Reading a table from delimited text.

pandas parses the numbers. It pads short rows in silence and keeps no line numbers, so its result stands
only when each line is plainly one full row. Any other file is first checked and tidied row by row.
"""

import csv
import hashlib
import io
import warnings
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from fmog_cli.arrays import Indices
from fmog_cli.errors import InputError
from fmog_cli.tables.cells import BLANKS, to_number
from fmog_cli.tables.layout import Layout, find_layout
from fmog_cli.tables.rows import SPACES, split_rows
from fmog_cli.tables.table import Column, Table
from fmog_cli.tables.text import plain_text, read_bytes

_Body = tuple[list[Column], Indices, tuple[str, ...]]  # columns, the line of each row, notes


def read_table(path: Path) -> Table:
    """Read a CSV file or the like, or raise `InputError` with the reason it cannot be read."""
    source = str(path)
    data = read_bytes(path)
    sha256 = hashlib.sha256(data).hexdigest()
    data = plain_text(data, source)
    layout = find_layout(data, source)
    columns, lines, notes = _read_regular(data, layout) or _read_irregular(data, layout, source)
    return Table(source, sha256, dict(zip(layout.names, columns, strict=True)), lines, layout.notes + notes)


def _read_regular(text: bytes, layout: Layout) -> _Body | None:
    """The data, if each of its lines is one full row."""
    start = sum(map(len, islice(io.BytesIO(text), layout.first_line - 1)))
    lengths = _line_lengths(text, layout.separator)[layout.first_line - 1 :]
    if np.any(lengths != layout.length) or layout.length != layout.positions.stop:
        return None
    with suppress(ValueError):  # pandas' errors in parsing
        columns = _parse(text, start, layout.separator, layout.positions, layout.decimal)
        # A quoted separator could have hidden a short row, and an empty row leaves a blank too.
        if len(columns[-1].values) == len(lengths) and not columns[-1].blanks.any():
            return columns, layout.first_line + np.arange(len(lengths)), ()
    return None


def _line_lengths(text: bytes, separator: str) -> Indices:
    """The number of cells on each line, taking no account of quotes."""
    if separator == SPACES:
        return np.array([len(line.split()) for line in io.BytesIO(text)], dtype=np.int64)
    others = bytes(range(256)).translate(None, f"{separator}\n".encode())
    marks = text.translate(None, others) + (b"" if text.endswith(b"\n") else b"\n")
    return np.diff(np.flatnonzero(np.frombuffer(marks, np.uint8) == ord("\n")), prepend=-1)


def _read_irregular(text: bytes, layout: Layout, source: str) -> _Body:
    """The data without its empty rows and trailing separators. Ragged rows are refused."""
    tidy = io.StringIO()
    writer = csv.writer(tidy, delimiter=";", lineterminator="\n")
    first, width = layout.positions.start, layout.positions.stop
    lines: list[int] = []
    empty_lines: list[int] = []
    for row in split_rows(text, layout.separator, source):
        if row.line < layout.first_line:
            continue
        if row.extent > width or (row.extent < width and len(row.cells) != layout.length):
            raise InputError(
                f"{source}, line {row.line} ({row.excerpt}) has {row.extent} cell(s), but the table has "
                f"{width} column(s). Complete or delete the row, and quote any cell that holds the separator."
            )
        empty_lines += range(row.line - row.n_empty_above, row.line)
        lines.append(row.line)
        writer.writerow([row.line, *row.cells[first:width]])  # led by a number, no row looks empty
    columns = _parse(tidy.getvalue().encode(), 0, ";", range(1, 1 + len(layout.names)), layout.decimal)
    notes = [f"{source}: skipped {len(empty_lines)} empty row(s), from line {at}." for at in empty_lines[:1]]
    return columns, np.array(lines, dtype=np.int64), tuple(notes)


def _parse(text: bytes, start: int, separator: str, positions: range, decimal: str) -> list[Column]:
    """The columns at `positions`, from the byte `start` on."""

    def read(wanted: list[int], dtype: type | None) -> pd.DataFrame:
        stream = io.BytesIO(text)
        stream.seek(start)
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                stream,
                sep=r"\s+" if separator == SPACES else separator,
                decimal=decimal,
                header=None,
                usecols=wanted,
                dtype=dtype,
                na_values=list(BLANKS),
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
            )

    frame = read(list(positions), None)
    # Where pandas made booleans, or numbers in some chunks and text in others, go back to the cells as typed.
    if mixed := [at for at in positions if not _is_plain(frame[at])]:
        frame[mixed] = read(mixed, str)
    return [_column(frame[at], decimal) for at in positions]


def _is_plain(cells: pd.Series) -> bool:
    return cells.dtype.kind in "iuf" or infer_dtype(cells) == "string"


def _column(cells: pd.Series, decimal: str) -> Column:
    if cells.dtype.kind in "iuf":
        return Column(cells.to_numpy(np.float64), np.empty(0, np.int64), np.empty(0, object))
    codes, distinct = pd.factorize(cells.fillna(""))
    texts = np.array([text.strip() for text in distinct], dtype=object)
    values = np.array([to_number(text, decimal) for text in texts])
    is_text = np.isnan(values) & [text not in BLANKS for text in texts]
    text_rows = np.flatnonzero(is_text[codes])
    return Column(values[codes], text_rows, texts[codes[text_rows]])
