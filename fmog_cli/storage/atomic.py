"""Writing a file so that a reader sees the old content or the new, and never a part."""

import errno
import os
import re
from collections.abc import Iterable
from pathlib import Path

from fmog_cli.errors import InputError

_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/self)/fd/\d+")
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def write_atomically(path: Path, content: str | bytes | Iterable[str]) -> None:
    """Write beside `path`, flush to disk, and rename into place. Missing folders are made.

    Pieces of text are written as they come. If making one raises an error, `path` is left as it was.
    """
    pieces = [content] if isinstance(content, str | bytes) else content
    payload = (piece.encode() if isinstance(piece, str) else piece for piece in pieces)
    try:
        if path.is_char_device() or path.is_fifo() or _DESCRIPTOR.fullmatch(str(path)):  # not ours to replace
            with path.open("ab") as file:
                file.writelines(payload)
        else:
            _replace(path.resolve(), payload)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise write_refusal(str(path), error) from error


def write_refusal(target: str, error: OSError) -> InputError:
    remedy = "Free some space, or choose" if error.errno in _FULL else "Choose"
    return InputError(f"Cannot write {target}: {error.strerror}. {remedy} another place with -o.")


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


def _replace(path: Path, payload: Iterable[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".fmog-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            file.writelines(payload)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
