"""Reading and writing JSON files that carry a `format_version`."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from fmog_cli.errors import InputError
from fmog_cli.schema import Schema
from fmog_cli.storage.atomic import write_atomically

Document = TypeVar("Document", bound=Schema)

_MOST_INDENTED = 2**20  # characters: nobody reads a longer file, and indenting would double it


class _Header(BaseModel):
    format_version: int


def write_document(path: Path, document: Schema) -> None:
    content = document.model_dump(mode="json", exclude_none=True)
    text = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
    if len(text) <= _MOST_INDENTED:
        text = json.dumps(content, ensure_ascii=False, indent=2)
    write_atomically(path, text + "\n")


def read_document(path: Path, schema: type[Document], *, version: int, noun: str, remedy: str) -> Document:
    """Load and validate a file of at most format `version`. `noun` and `remedy` word the refusal."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        found = _Header.model_validate_json(text).format_version
        if found > version:
            raise InputError(
                f"{path} has format_version {found}, and this fmog reads up to {version}. Upgrade fmog."
            )
        return schema.model_validate_json(text)
    except OSError as error:
        raise InputError(f"Cannot read the {noun} {path}: {error.strerror}. {remedy}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not a {noun}: it is not UTF-8 text. {remedy}") from error
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        cause = fault["msg"].removeprefix("Value error, ").rstrip(".")
        detail = f"{place}: {cause}" if place else cause
        raise InputError(f"{path} is not a valid {noun} ({detail}). {remedy}") from error
