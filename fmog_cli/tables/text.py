"""From a file to its text, a block of rows at a time."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import chardet

from fmog_cli.errors import InputError
from fmog_cli.tables.binary import parquet_as_csv, workbook_as_csv
from fmog_cli.tables.format import TableFormat

STDIN = Path("-")
BLOCK_SIZE = 2**23

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_MOST_LINES_IN_A_CELL = 1000


class Text(NamedTuple):
    blocks: Iterator[bytes]  # whole rows, as UTF-8 with "\n" line ends, which pandas parses without a copy
    format: TableFormat
    notes: tuple[str, ...] = ()


def source_name(path: Path) -> str:
    return "Standard input" if path == STDIN else str(path)


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """The file, or standard input for `-`. A fault in reading it becomes a refusal."""
    source = source_name(path)
    try:
        with nullcontext(sys.stdin.buffer) if path == STDIN else path.open("rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{source} is a damaged or incomplete gzip file. Copy or save it again.") from None
    except IsADirectoryError:
        raise InputError(f"{source} is a folder. Name a CSV file in it.") from None
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}. Check the path.") from None


def text_of(file: Any, given: TableFormat, source: str) -> Text:
    """The file's kind is told by its first bytes, since a pipe has no extension."""
    stream = io.BufferedReader(file, BLOCK_SIZE)
    head = stream.peek()
    if head.startswith(b"\x1f\x8b"):
        return text_of(gzip.GzipFile(fileobj=stream), given, source)
    if head.startswith(b"PAR1\x15"):
        blocks = parquet_as_csv(stream if file.seekable() else io.BytesIO(stream.read()), source)
        return Text(blocks, TableFormat(separator=",", decimal=given.decimal, header=1))
    if head.startswith(b"PK\x03\x04"):
        sheet, notes = workbook_as_csv(io.BytesIO(stream.read()), given.sheet, source)
        return Text(_blocks(sheet, source), given.model_copy(update={"separator": ","}), notes)
    encoding = given.encoding or ("utf-8" if head.isascii() else _detect(head))
    return Text(_blocks(io.TextIOWrapper(stream, encoding), source), given)


def _detect(head: bytes) -> str:
    return chardet.detect(head, include_encodings=_ENCODINGS, max_bytes=len(head))["encoding"] or "utf-8"


def _blocks(text: IO[str], source: str) -> Iterator[bytes]:
    try:
        while block := text.read(BLOCK_SIZE).removeprefix("\ufeff"):
            if "\0" in block:
                raise UnicodeError
            yield (block + "".join(_rest_of_row(text, block))).encode()
    except UnicodeError:
        raise InputError(
            f"{source} is not plain text in the encoding that it starts in or was given. Name the right one "
            "with --encoding, or save it as CSV (UTF-8), xlsx or Parquet."
        ) from None


def _rest_of_row(text: IO[str], block: str) -> Iterator[str]:
    """The lines up to the next that ends outside quotes and is not empty: empty last rows are dropped."""
    n_quotes = block.count('"') if '"' in block else 0
    for line in islice(text, _MOST_LINES_IN_A_CELL):
        yield line
        n_quotes += line.count('"')
        if n_quotes % 2 == 0 and any(map(str.isalnum, line)):
            return
