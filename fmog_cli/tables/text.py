"""From a file to its text."""

import gzip
import zlib
from pathlib import Path

import chardet

from fmog_cli.errors import InputError

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_GZIP_MAGIC = b"\x1f\x8b"


def read_bytes(path: Path) -> bytes:
    """The file's bytes, read in one pass so that a pipe will do."""
    try:
        return path.read_bytes()
    except IsADirectoryError:
        raise InputError(f"{path} is a folder. Name a CSV file in it.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def plain_text(data: bytes, source: str) -> bytes:
    """The text as UTF-8 with "\\n" line ends. It stays bytes, which pandas parses without a copy."""
    if data.startswith(_GZIP_MAGIC):
        data = _decompress(data, source)
    text = data if data.isascii() else _to_utf8(data)
    if text is None or b"\0" in text:
        raise InputError(
            f"{source} is not plain text. If it is a workbook, a Parquet file or text in an unusual "
            "encoding, save it as CSV (UTF-8)."
        )
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _decompress(data: bytes, source: str) -> bytes:
    try:
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error):
        raise InputError(f"{source} is a damaged or incomplete gzip file. Copy or save it again.") from None


def _to_utf8(data: bytes) -> bytes | None:
    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data))["encoding"]
    try:
        return data.decode(encoding).encode() if encoding else None
    except UnicodeError:
        return None
