"""Reading a table, whole or in chunks. Every command reads through here."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from fmog_cli.tables.chunk import Chunk
from fmog_cli.tables.csv.decoding import opened, source_name, text_of
from fmog_cli.tables.csv.dialect import find_dialect
from fmog_cli.tables.csv.parsing import parse_blocks
from fmog_cli.tables.format import AUTOMATIC, TableFormat
from fmog_cli.tables.table import Column, Table

_MOST_THREADS = 8


def read_table(path: Path, table_format: TableFormat = AUTOMATIC, cores: int = 1) -> Table:
    """Read a table, or standard input for `-`, or raise `InputError` with the reason it cannot be read."""
    threads = min(cores, _MOST_THREADS)
    parts = [
        Table(chunk.source, chunk.columns, chunk.lines, chunk.notes)  # without its text
        for chunk in _chunks(path, table_format, threads, keep_blank_rows=False)
    ]
    names = parts[0].names
    with ThreadPoolExecutor(threads) as executor:
        columns = executor.map(_joined, ([part.columns[name] for part in parts] for name in names))
    return Table(
        parts[0].source,
        dict(zip(names, columns, strict=True)),
        np.concatenate([part.lines for part in parts]),
        tuple(note for part in parts for note in part.notes),
    )


def read_chunks(path: Path, table_format: TableFormat = AUTOMATIC) -> Iterator[Chunk]:
    """The table a few megabytes at a time, each chunk with its own notes. A fault is raised when reached.

    Answers must line up with the rows of the file. So a row of bare separators between rows of data,
    which `read_table` skips, is here a row of blanks.
    """
    return _chunks(path, table_format, 1, keep_blank_rows=True)


def _chunks(path: Path, given: TableFormat, threads: int, *, keep_blank_rows: bool) -> Iterator[Chunk]:
    source = source_name(path)
    with opened(path) as file:
        text = text_of(file, given, source)
        head = next(text.blocks, b"")
        dialect = find_dialect(head, text.format, source)
        body = head.split(b"\n", dialect.first_line - 1)[-1]
        chunks = parse_blocks(
            chain([body], text.blocks), dialect, source, threads=threads, keep_blank_rows=keep_blank_rows
        )
        for first in islice(chunks, 1):
            yield replace(first, notes=text.notes + dialect.notes + first.notes, is_first=True)
        yield from chunks


def _joined(parts: Sequence[Column]) -> Column:
    starts = np.cumsum([0, *(len(part.values) for part in parts[:-1])])
    return Column(
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.text_rows + start for part, start in zip(parts, starts, strict=True)]),
        np.concatenate([part.texts for part in parts]),
    )
