"""Reading a table, whole or in chunks. Every command reads through here."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from fmog_cli.errors import InputError, listing
from fmog_cli.tables.csv import parsing
from fmog_cli.tables.file_types import FILE_TYPES, folder_chunks, typed_chunks
from fmog_cli.tables.format import AUTOMATIC, STDIN, TableFormat
from fmog_cli.tables.table import Chunk, Column, Table

_MOST_THREADS = 8
_DECOMPRESSORS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d(?:1AY|\x17r)": bz2, rb"\xfd7zXZ": lzma}


def read_table(path: Path, table_format: TableFormat = AUTOMATIC, cores: int = 1) -> Table:
    """Read a table, or standard input for `-`, or raise `InputError` with the reason it cannot be read."""
    chunks = _Reading(path, table_format, min(cores, _MOST_THREADS), keep_blank_rows=False).chunks()
    return joined(list(chunks)).without(table_format.missing)


def joined(chunks: Sequence[Table]) -> Table:
    first, notes = chunks[0], tuple(note for chunk in chunks for note in chunk.notes)
    columns = {name: _joined([chunk.columns[name] for chunk in chunks]) for name in first.names}
    lines = np.concatenate([chunk.lines for chunk in chunks])
    return Table(first.source, columns, lines, notes, first.unit)


def read_chunks(path: Path, table_format: TableFormat = AUTOMATIC) -> Iterator[Chunk]:
    """The table a few megabytes at a time, each chunk with its own notes. A fault is raised when reached.

    Answers must line up with the rows of the file. So a row of bare separators, or an empty line in a
    table of one column, which `read_table` skips, is here a row of blanks.
    """
    chunks = _Reading(path, table_format, 1, keep_blank_rows=True).chunks()
    return (chunk.without(table_format.missing) for chunk in chunks)


@dataclass(frozen=True)
class _Reading:
    path: Path
    given: TableFormat
    threads: int
    keep_blank_rows: bool

    @property
    def source(self) -> str:
        return "Standard input" if self.path == STDIN else str(self.path)

    def chunks(self) -> Iterator[Chunk]:
        is_first = True
        try:
            for chunk in self._of_path():
                yield replace(chunk, is_first=is_first)
                is_first = False
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            if cause := getattr(error, "strerror", None):
                raise InputError(f"Cannot read {self.source}: {cause}. Check the path.") from None
            raise InputError(f"{self.source} is damaged or incomplete. Copy or save it again.") from None
        if is_first:
            raise InputError(f"{self.source} has no rows of data. Add the rows.")

    def _of_path(self) -> Iterator[Chunk]:
        if self.path.suffix.lower() in (".yaml", ".yml"):
            raise InputError(
                f"{self.source} is a YAML file, and not a table. To run it as a config, give learn-graph, "
                f"fit or crossval --config {self.source} in place of the table."
            )
        if self.path.is_dir():
            yield from folder_chunks(self.path, self.given)
        else:
            with nullcontext(sys.stdin.buffer) if self.path == STDIN else self.path.open("rb") as file:
                yield from self._of_file(file, can_seek=file.seekable())

    def _of_file(self, file: Any, *, can_seek: bool = False) -> Iterator[Chunk]:
        """The file's kind is told by its first bytes, since a pipe has no extension."""
        stream = io.BufferedReader(file, parsing.BLOCK_SIZE)
        head = stream.peek()
        for start, library in _DECOMPRESSORS.items():
            if re.match(start, head):
                return self._of_file(library.open(stream))
        file_type = next((kind for kind in FILE_TYPES if re.match(kind.start, head)), None)
        if file_type or head.startswith(b"PK\x03\x04"):
            whole = stream if can_seek else io.BytesIO(stream.read())
            if file_type:
                return typed_chunks(whole, file_type, self.source, self.given)
            return self._of_zip(whole)
        return parsing.text_chunks(stream, self.given, self.source, self.threads, self.keep_blank_rows)

    def _of_zip(self, file: IO[bytes]) -> Iterator[Chunk]:
        """A workbook, or an archive of one table."""
        try:
            archive = zipfile.ZipFile(file)
            names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX|\.DS_Store$", name)]
            if any(name.startswith("xl/") for name in names):
                from fmog_cli.tables.excel import sheet_chunk

                return iter([sheet_chunk(file, self.given, self.source, self.keep_blank_rows)])
            if len(names) == 1:
                return self._of_file(archive.open(names[0]))
        except (RuntimeError, UnicodeError) as error:  # a password, or a method that Python lacks
            raise InputError(f"Cannot unpack {self.source} ({error}). Unpack it first.") from None
        raise InputError(
            f"{self.source} is an archive of {len(names)} files ({listing(names, 5)}). "
            "Unpack the table or, if it is a spreadsheet, save it as CSV or xlsx."
        )


def _joined(parts: Sequence[Column]) -> Column:
    starts = np.cumsum([0, *(len(part.values) for part in parts[:-1])])
    spells = [part.spell or part.cells for part in parts]
    word_blanks = defaultdict(list)
    for part, start in zip(parts, starts, strict=True):
        for word, rows in part.word_blanks.items():
            word_blanks[word].append(rows + start)
    return replace(
        parts[0],
        values=np.concatenate([part.values for part in parts]),
        text_rows=np.concatenate([part.text_rows + start for part, start in zip(parts, starts, strict=True)]),
        word_blanks={word: np.concatenate(rows) for word, rows in word_blanks.items()},
        texts=np.concatenate([part.texts for part in parts]),
        categories=tuple(dict.fromkeys(category for part in parts for category in part.categories)),
        spell=lambda: np.concatenate([spell() for spell in spells]),
        style=next((part.style for part in parts if part.style), None),
    )
