"""From bytes to text, a block of rows at a time."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import chardet

from fmog_cli.errors import InputError

STDIN = Path("-")
BLOCK_SIZE = 2**22

_LONGEST_LINE = 4_000_000
_MOST_LINES_IN_A_CELL = 1000


def find_encoding(head: bytes) -> str:
    """From the cells that are not ASCII, which a table's digits would drown."""
    cells = dict.fromkeys([] if head.isascii() else re.split(rb"[,;\t\n]", head))
    return chardet.detect(b" ".join(cell for cell in cells if not cell.isascii()))["encoding"] or "utf-8"


def text_blocks(stream: io.BufferedReader, encoding: str, source: str) -> Iterator[bytes]:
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
