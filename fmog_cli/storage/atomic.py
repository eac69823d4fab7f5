"""Writing a file so that a reader sees the old content or the new, and never a part."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from fmog_cli.errors import InputError


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write beside `path`, flush to disk, and rename into place. Missing folders are made."""
    payload = content.encode() if isinstance(content, str) else content
    try:
        if path.is_char_device() or path.is_fifo():  # /dev/null or a pipe must not be replaced
            path.write_bytes(payload)
        else:
            _replace(path.resolve(), payload)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place with -o.") from error


def check_writable(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any long work, an output that cannot be written or that would replace an input."""
    if os.path.isdir(path):  # noqa: PTH112 (unlike Path's, it never raises)
        raise InputError(f"Cannot write {path}: it is a folder. Name a file with -o.")
    if any(path.resolve() == source.resolve() for source in inputs if source.is_file()):
        raise InputError(
            f"{path} is an input, and writing there would destroy it. Choose another place with -o."
        )
    if not os.access(path, os.F_OK):
        folder = next(parent for parent in path.resolve().parents if os.access(parent, os.F_OK))
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(
                f"Cannot write {path}: {folder} is not a writable folder. Choose another place with -o."
            )


def _replace(path: Path, payload: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".fmog-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(payload)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
