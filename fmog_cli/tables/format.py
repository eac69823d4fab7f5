"""What a user says about how a table is saved. The reader works out the rest."""

from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeInt, ValidationInfo, field_validator

from fmog_cli.schema import Schema

STDIN = Path("-")

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
_HEADERS = {"yes": 1, "true": 1, "no": 0, "false": 0, "none": 0}


class TableFormat(Schema):
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    thousands: str | None = None  # the mark that groups digits
    missing: tuple[str, ...] | None = None  # more spellings of a blank
    header: NonNegativeInt | None = None  # the line of the names, or 0 if there are none
    encoding: str | None = None
    sheet: str | None = None

    @field_validator("separator")
    @classmethod
    def _one_mark(cls, given: str | None) -> str | None:
        mark = given and _SEPARATORS.get(given, given)
        if mark is not None and not (len(mark) == 1 and mark in "\t !#$%&*,/:;@^_|~"):
            raise ValueError("Input should be tab, space or one mark such as ';'")
        return mark

    @field_validator("thousands")
    @classmethod
    def _grouping_mark(cls, given: str | None, info: ValidationInfo) -> str | None:
        mark = " " if given == "space" else given
        if mark not in (None, ".", ",", "'", " "):
            raise ValueError("Input should be '.', ',', an apostrophe or space")
        if mark and mark == info.data.get("decimal"):
            raise ValueError("Input should differ from the decimal mark")
        return mark

    @field_validator("missing", mode="before")
    @classmethod
    def _spellings(cls, given: Any) -> Any:
        """From a list of numbers and words, or one of them, or one text with commas between them."""
        if isinstance(given, str | int | float):
            given = str(given).split(",")
        return tuple(str(cell).strip() for cell in given) if isinstance(given, list | tuple) else given

    @field_validator("header", mode="before")
    @classmethod
    def _yes_or_no(cls, given: Any) -> Any:
        if not isinstance(given, str) or given.isdecimal():
            return given
        if given.lower() not in _HEADERS:
            raise ValueError("Input should be yes, no or the header's line number")
        return _HEADERS[given.lower()]

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, given: str | None) -> str | None:
        try:
            "".encode(given or "utf-8")
        except (LookupError, ValueError):
            raise ValueError("Input should be an encoding such as utf-8, utf-16 or cp1252") from None
        return given


AUTOMATIC = TableFormat()
