"""Reading a table, whole or in chunks. Every command reads through here."""

import hashlib
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np

from fmog_cli.tables.chunk import Chunk
from fmog_cli.tables.format import AUTOMATIC, TableFormat
from fmog_cli.tables.layout import find_layout
from fmog_cli.tables.parsing import parse_block
from fmog_cli.tables.table import Column, Table
from fmog_cli.tables.text import opened, source_name, text_of


@dataclass(frozen=True, eq=False)
class WholeTable(Table):
    sha256: str  # of the file's bytes


def read_table(path: Path, table_format: TableFormat = AUTOMATIC) -> WholeTable:
    """Read a table, or standard input for `-`, or raise `InputError` with the reason it cannot be read."""
    source = source_name(path)
    with opened(path) as file:
        data = file.read()
        chunks = [
            Table(source, chunk.columns, chunk.lines, chunk.notes)  # without its text
            for chunk in _chunks(io.BytesIO(data), table_format, source, keep_blank_rows=False)
        ]
    return WholeTable(
        source,
        {name: _joined([chunk.columns[name] for chunk in chunks]) for name in chunks[0].names},
        np.concatenate([chunk.lines for chunk in chunks]),
        tuple(note for chunk in chunks for note in chunk.notes),
        hashlib.sha256(data).hexdigest(),
    )


def read_chunks(path: Path, table_format: TableFormat = AUTOMATIC) -> Iterator[Chunk]:
    """The table a few megabytes at a time, each chunk with its own notes. A fault is raised when reached.

    Answers must line up with the rows of the file. So a row of bare separators between rows of data,
    which `read_table` skips, is here a row of blanks.
    """
    with opened(path) as file:
        yield from _chunks(file, table_format, source_name(path), keep_blank_rows=True)


def _chunks(file: IO[bytes], given: TableFormat, source: str, *, keep_blank_rows: bool) -> Iterator[Chunk]:
    text = text_of(file, given, source)
    head = next(text.blocks, b"")
    layout = find_layout(head, text.format, source)
    body = head.split(b"\n", layout.first_line - 1)[-1]
    line, notes, is_first = layout.first_line, text.notes + layout.notes, True
    for block in chain([body], text.blocks):
        chunk, line = parse_block(block, line, layout, source, keep_blank_rows=keep_blank_rows)
        if chunk:
            yield replace(chunk, notes=notes + chunk.notes, is_first=is_first)
            notes, is_first = (), False


def _joined(parts: Sequence[Column]) -> Column:
    starts = np.cumsum([0, *(len(part.values) for part in parts[:-1])])
    return Column(
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.text_rows + start for part, start in zip(parts, starts, strict=True)]),
        np.concatenate([part.texts for part in parts]),
    )
