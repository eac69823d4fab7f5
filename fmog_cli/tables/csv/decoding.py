"""From a file to its text, a block of rows at a time."""

import codecs
import gzip
import io
import re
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
BLOCK_SIZE = 2**22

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
        return Text(_blocks(_Recoded(sheet), source), given.model_copy(update={"separator": ","}), notes)
    encoding = given.encoding or ("utf-8" if head.isascii() else _detect(head))
    utf8 = stream if encoding == "utf-8" else _Recoded(io.TextIOWrapper(stream, encoding))
    return Text(_blocks(utf8, source), given)


def _detect(head: bytes) -> str:
    return chardet.detect(head, include_encodings=_ENCODINGS, max_bytes=len(head))["encoding"] or "utf-8"


class _Recoded:
    """Text that is read as UTF-8 bytes."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text

    def read(self, size: int) -> bytes:
        return self._text.read(size).encode()

    def readline(self) -> bytes:
        return self._text.readline().encode()


def _blocks(stream: IO[bytes] | _Recoded, source: str) -> Iterator[bytes]:
    try:
        while block := stream.read(BLOCK_SIZE).removeprefix(codecs.BOM_UTF8):
            block += b"".join(_rest_of_row(stream, block))
            if not block.isascii():
                block.decode()
            if b"\0" in block:
                raise UnicodeError
            yield block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
    except UnicodeError:
        raise InputError(
            f"{source} is not plain text in the encoding that it starts in or was given. Name the right one "
            "with --encoding, or save it as CSV (UTF-8), xlsx or Parquet."
        ) from None


def _rest_of_row(stream: IO[bytes] | _Recoded, block: bytes) -> Iterator[bytes]:
    """The lines up to the next that ends outside quotes and is not empty: empty last rows are dropped."""
    n_quotes = block.count(b'"') if b'"' in block else 0
    for line in islice(iter(stream.readline, b""), _MOST_LINES_IN_A_CELL):
        yield line
        n_quotes += line.count(b'"')
        if n_quotes % 2 == 0 and re.search(rb"\w", line):
            return
