"""From delimited text to columns.

Arrow parses a block in which each line is plainly one full row. It keeps no line numbers, so any other block
is split and checked row by row.
"""

import re
from collections import deque
from collections.abc import Container, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from fmog_cli.tables.chunk import Chunk
from fmog_cli.tables.conversion import parsed_column
from fmog_cli.tables.csv.dialect import Dialect, find_dialect
from fmog_cli.tables.csv.rows import SPACES, sample_rows, split_rows
from fmog_cli.tables.csv.separator import find_separator
from fmog_cli.tables.csv.tokens import BLANKS, Marks, find_marks, is_text
from fmog_cli.tables.format import TableFormat
from fmog_cli.tables.table import Column, TextCells


def text_chunks(
    blocks: Iterator[bytes], given: TableFormat, source: str, threads: int, keep_blank_rows: bool
) -> Iterator[Chunk]:
    """A chunk for each block that has rows."""
    head = next(blocks, b"")
    separator = given.separator or find_separator(head, given.thousands)
    sample = sample_rows(head, separator, source)
    dialect = find_dialect(sample, separator, given, source)
    data = [row for row in sample if row.line >= dialect.first_line and len(row.cells) == dialect.length]
    first_cells = list(zip(*(row.cells for row in data), strict=True))
    marks = find_marks(first_cells, separator, given, source)
    numeric = {at for at, cells in enumerate(first_cells) if not any(map(is_text, cells))}
    line, notes, parser = dialect.first_line, dialect.notes, _Parser(dialect, marks, numeric)
    if marks.decimal == "," and not (given.decimal or given.thousands):
        notes += (f"{source}: read the commas in numbers as decimal marks.",)

    for block, columns in parser.ahead(chain([head.split(b"\n", line - 1)[-1]], blocks), threads):
        if columns:
            lines, cells = line + np.arange(len(columns[0].values)), partial(parser.cells, block)
            line += len(lines)
        else:
            rows, skipped = dialect.data(
                split_rows(block, separator, source, start=line), source, keep_blank_rows
            )
            line, notes = line + block.count(b"\n"), notes + skipped
            if not rows:
                continue
            width = dialect.positions.stop
            grid = np.array([(row.cells or [""])[:width] for row in rows], dtype=object)
            columns = [parsed_column(pa.array(grid[:, at], pa.string()), marks) for at in dialect.positions]
            lines, cells = np.array([row.line for row in rows]), partial(np.copy, grid)
        named = dict(zip(dialect.names, columns, strict=True))
        yield Chunk(source, named, lines, notes, cells=cells, marks=marks, has_header=dialect.has_header)
        notes = ()


@dataclass(frozen=True)
class _Parser:
    dialect: Dialect
    marks: Marks
    numeric: Container[int]  # the positions that start with only numbers and blanks

    def ahead(self, blocks: Iterable[bytes], threads: int) -> Iterator[tuple[bytes, list[Column]]]:
        """The blocks with their columns, read only as far ahead as keeps the threads busy."""
        waiting: deque[tuple[bytes, Future[list[Column]]]] = deque()
        with ThreadPoolExecutor(threads) as executor:
            for block in blocks:
                waiting.append((block, executor.submit(self.columns, block)))
                if len(waiting) > threads or threads == 1:
                    first, columns = waiting.popleft()
                    yield first, columns.result()
            yield from ((block, columns.result()) for block, columns in waiting)

    def columns(self, block: bytes) -> list[Column]:
        """None at all, unless each line is plainly one full row."""
        with suppress(pa.ArrowInvalid):
            try:
                read = self._read(block, self.numeric)
            except pa.ArrowInvalid:
                read = self._read(block)
            columns = [parsed_column(cells, self.marks) for cells in read[self.dialect.has_index :]]
            if not _has_blank_row(columns) and self._has_plain_quotes(block, len(columns[0].values)):
                return columns
        return []

    def cells(self, block: bytes) -> TextCells:
        return np.column_stack([pc.utf8_ltrim(cells, " ").to_numpy() for cells in self._read(block)])

    def _has_plain_quotes(self, block: bytes, n_rows: int) -> bool:
        """Whether no quote is left open, spans lines or follows padding."""
        if b'"' not in block:
            return True
        padded = b' "' in block and re.search(
            rb'(?:^|[\n%s]) +"' % re.escape(self.dialect.separator).encode(), block
        )
        is_row_for_line = n_rows == block.count(b"\n") + (not block.endswith(b"\n"))
        return is_row_for_line and not padded and block.count(b'"') % 2 == 0

    def _read(self, block: bytes, numeric: Container[int] = ()) -> list[pa.ChunkedArray]:
        """Numbers at the positions `numeric`, and text elsewhere. Raises `ArrowInvalid` if a row differs."""
        dialect, width = self.dialect, self.dialect.positions.stop
        types = {
            str(at): pa.float64() if at in numeric and at in dialect.positions else pa.string()
            for at in range(width)
        }
        types |= {str(at): pa.null() for at in range(width, dialect.length)}  # after trailing separators
        table = arrow_csv.read_csv(
            pa.BufferReader(_squeezed(block) if dialect.separator == SPACES else block),
            arrow_csv.ReadOptions(use_threads=False, column_names=list(types), block_size=len(block) + 1),
            arrow_csv.ParseOptions(delimiter=dialect.separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                column_types=types, null_values=BLANKS - {"None"}, decimal_point=self.marks.decimal
            ),
        )
        return list(table.columns[:width])


def _has_blank_row(columns: Sequence[Column]) -> bool:
    """Such a row may be an empty line."""
    suspects = np.flatnonzero(columns[0].blanks)
    for column in columns:
        suspects = suspects[column.blanks[suspects]] if suspects.size else suspects
    return suspects.size > 0


def _squeezed(block: bytes) -> bytes:
    """With one space between cells, and none at the ends of lines."""
    text = np.frombuffer(block.replace(b"\t", b" "), np.uint8)
    is_space, is_gap = text == ord(" "), text <= ord(" ")
    if (is_gap[1:] & is_gap[:-1]).any():
        return bytes(text[~is_space | np.append(False, ~is_gap[:-1])]).replace(b" \n", b"\n").strip(b" ")
    return text.tobytes().strip(b" ")
