"""From delimited text to columns.

Arrow parses a block in which each line is plainly one full row. It keeps no line numbers, so any other block
is split and checked row by row.
"""

import io
import re
from collections.abc import Container, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from fmog_cli.errors import InputError
from fmog_cli.tables.conversion import parsed_column, plain_cells
from fmog_cli.tables.csv.dialect import Dialect, find_dialect
from fmog_cli.tables.csv.rows import SPACES, find_separator, sample_rows, split_rows
from fmog_cli.tables.csv.tokens import BLANKS, QUOTABLE, Marks, find_marks, is_text
from fmog_cli.tables.format import TableFormat
from fmog_cli.tables.table import Chunk, Column, TextCells

_QUOTED = "\0"  # which is in no text file
BLOCK_SIZE = 2**22

_LONGEST_LINE = 4_000_000
_MOST_LINES_IN_A_CELL = 1000


def text_chunks(
    stream: io.BufferedReader, given: TableFormat, source: str, threads: int, keep_blank_rows: bool
) -> Iterator[Chunk]:
    """A chunk for each block that has rows."""
    encoding = given.encoding or _find_encoding(stream.peek())
    blocks = _text_blocks(stream, encoding, source)
    head = next(blocks, b"")
    separator = given.separator or find_separator(head, given.thousands)
    sample = sample_rows(head, separator, source)
    dialect = find_dialect(sample, separator, given, source)
    data = [row for row in sample if row.line >= dialect.first_line and len(row.cells) == dialect.length]
    first_cells = list(zip(*(row.cells for row in data), strict=True))
    marks = find_marks(first_cells, separator, given, source)
    numeric = {at for at, cells in enumerate(first_cells) if not any(map(is_text, cells))}
    numeric &= {*dialect.positions}
    line, notes = dialect.first_line, dialect.notes
    if not (given.encoding or encoding.lower().startswith("utf-8")):
        notes += (f"{source}: read the text as {encoding}. If letters look wrong, give --encoding.",)
    if marks.decimal == "," and not (given.decimal or given.thousands):
        notes += (f"{source}: read the commas in numbers as decimal marks.",)

    texts = chain([head.split(b"\n", line - 1)[-1]], blocks)
    for block, columns in _with_columns((_Block(text, dialect, marks, numeric) for text in texts), threads):
        if columns:
            lines, index = line + np.arange(len(columns[0].values)), partial(block.cells, 0, Marks())
            line += len(lines)
        else:
            split = split_rows(block.text, separator, source, start=line)
            rows, skipped = dialect.data(split, source, keep_blank_rows)
            line, notes = line + block.text.count(b"\n"), notes + skipped
            if not rows:
                continue
            grid = np.array([(row.padded or [""])[: dialect.positions.stop] for row in rows], dtype=object)
            columns = [block.column(pa.array(grid[:, at], pa.string()), at) for at in dialect.positions]
            lines = np.array([row.line for row in rows])
            index = partial(_unmarked, pa.array(grid[:, 0], pa.string()), Marks())
        named = dict(zip(dialect.names, columns, strict=True))
        indices = [index] if dialect.has_index else []
        yield Chunk(source, named, lines, notes, index=indices, has_header=dialect.has_header)
        notes = ()


class _Block:
    """Some rows. No parser tells which cells had quotes, so a word that needs them is led by `_QUOTED`."""

    def __init__(self, text: bytes, dialect: Dialect, marks: Marks, numeric: Container[int]) -> None:
        """`numeric` has the positions that start with only numbers and blanks."""
        self.dialect, self.marks, self.numeric = dialect, marks, numeric
        edge, words = rf"[^{re.escape(dialect.separator)}\s]", "|".join(QUOTABLE)
        word_start = f'"(?<!{edge}")(?=(?:{words})"(?!{edge}))'.encode()
        self.text = re.sub(word_start, f'"{_QUOTED}'.encode(), text) if b'"' in text else text

    def columns(self) -> list[Column]:
        """None at all, unless each line is plainly one full row."""
        with suppress(pa.ArrowInvalid):
            try:
                read = self._read(self.numeric)
            except pa.ArrowInvalid:
                read = self._read()
            columns = [self.column(read[at], at) for at in self.dialect.positions]
            is_blank = np.all([column.blanks for column in columns], axis=0)  # which may be an empty line
            if not is_blank.any() and self._has_plain_quotes(len(is_blank)):
                return columns
        return []

    def column(self, cells: pa.Array, at: int) -> Column:
        if cells.type == pa.float64():
            return Column(cells.to_numpy(), spell=partial(self.cells, at, self.marks))
        bare = pc.utf8_ltrim(cells, _QUOTED)
        column, is_word = parsed_column(bare, self.marks), pc.starts_with(cells, _QUOTED)
        if has_word := pc.any(is_word).as_py():
            # Quotes say nothing in a file that has them on every cell, or among measurements.
            if self.dialect.quotes_all or not column.texts.size:
                is_word = pc.and_(is_word, pc.equal(bare, column.doubtful_word or ""))
            column = parsed_column(bare, self.marks, is_word)
        is_quoted = has_word or any(f'"{text}"'.encode() in self.text for text in column.texts[:1])
        if is_quoted and not self.dialect.quotes_all:  # so a bare NA is R's blank
            return replace(column, word_blanks={w: at for w, at in column.word_blanks.items() if w != "NA"})
        return column

    def cells(self, at: int, marks: Marks) -> TextCells:
        return _unmarked(self._texts[at], marks)

    @cached_property
    def _texts(self) -> list[pa.ChunkedArray]:
        return self._read()

    def _has_plain_quotes(self, n_rows: int) -> bool:
        """Whether no quote is left open, spans lines or follows padding."""
        text, separator = self.text, re.escape(self.dialect.separator).encode()
        if b'"' not in text:
            return True
        is_padded = b' "' in text and re.search(rb'(?:^|[\n%s]) +"' % separator, text)
        is_row_for_line = n_rows == text.count(b"\n") + (not text.endswith(b"\n"))
        return is_row_for_line and not is_padded and text.count(b'"') % 2 == 0

    def _read(self, numeric: Container[int] = ()) -> list[pa.ChunkedArray]:
        """Numbers at the positions `numeric`, and text elsewhere. Raises `ArrowInvalid` if a row differs."""
        dialect, width, text = self.dialect, self.dialect.positions.stop, self.text
        types = {str(at): pa.float64() if at in numeric else pa.string() for at in range(width)}
        types |= {str(at): pa.null() for at in range(width, dialect.length)}  # after trailing separators
        table = arrow_csv.read_csv(
            pa.BufferReader(_squeezed(text) if dialect.separator == SPACES else text),
            arrow_csv.ReadOptions(use_threads=False, column_names=list(types), block_size=len(text) + 1),
            arrow_csv.ParseOptions(delimiter=dialect.separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                column_types=types, null_values=BLANKS - {"None"}, decimal_point=self.marks.decimal
            ),
        )
        return list(table.columns[:width])


def _with_columns(blocks: Iterable[_Block], threads: int) -> Iterator[tuple[_Block, list[Column]]]:
    """One thread reads each block only when it is wanted. Several, for a whole table, read ahead."""
    with ThreadPoolExecutor(threads) as executor:
        yield from (executor.map if threads > 1 else map)(lambda block: (block, block.columns()), blocks)


def _unmarked(cells: pa.Array, marks: Marks) -> TextCells:
    return plain_cells(pc.utf8_ltrim(cells, _QUOTED), marks)


def _squeezed(block: bytes) -> bytes:
    """With one space between cells, and none at the ends of lines."""
    text = np.frombuffer(block.replace(b"\t", b" "), np.uint8)
    is_space, is_gap = text == ord(" "), text <= ord(" ")
    if (is_gap[1:] & is_gap[:-1]).any():
        return bytes(text[~is_space | np.append(False, ~is_gap[:-1])]).replace(b" \n", b"\n").strip(b" ")
    return text.tobytes().strip(b" ")


def _find_encoding(head: bytes) -> str:
    """From the cells that are not ASCII, which a table's digits would drown."""
    cells = dict.fromkeys([] if head.isascii() else re.split(rb"[,;\t\n]", head))
    words = b" ".join(cell for cell in cells if not cell.isascii())
    return chardet.detect(words, encoding_era=chardet.EncodingEra.MODERN_WEB)["encoding"] or "utf-8"


def _text_blocks(stream: io.BufferedReader, encoding: str, source: str) -> Iterator[bytes]:
    """Whole rows, as UTF-8 with "\\n" line ends."""
    text = io.TextIOWrapper(stream, encoding)
    try:
        while block := text.read(BLOCK_SIZE).removeprefix("\ufeff"):
            if "\0" in block:
                raise UnicodeError
            yield (block + "".join(_rest_of_row(text, block, source))).encode()
    except UnicodeError:
        raise InputError(
            f"{source} is not plain text in the encoding that it starts in or was given. Name the right one "
            "with --encoding, or save it as CSV (UTF-8), xlsx or Parquet."
        ) from None


def _rest_of_row(text: io.TextIOWrapper, block: str, source: str) -> Iterator[str]:
    """The lines up to the next that ends outside quotes."""
    n_quotes = block.count('"') if '"' in block else 0
    for _ in range(_MOST_LINES_IN_A_CELL):
        yield (line := text.readline(_LONGEST_LINE))
        if len(line) == _LONGEST_LINE:
            raise InputError(
                f"{source} has a line longer than the limit of {_LONGEST_LINE:,} characters. "
                "Save it with a line for each row."
            )
        if (n_quotes := n_quotes + line.count('"')) % 2 == 0:
            return
