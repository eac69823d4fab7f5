"""Results go to standard output or a file. Progress, notes and warnings go to standard error."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from fmog_cli.storage.atomic import write_atomically, write_refusal


@dataclass(frozen=True)
class Console:
    quiet: bool

    def note(self, *messages: str) -> None:
        for message in () if self.quiet else messages:
            click.echo(message, err=True)

    def warn(self, place: str, messages: Iterable[str]) -> None:
        for message in messages:
            click.echo(f"Warning: {place}: {message}", err=True)

    def progress(self, items: Iterable[Any] | None, total: int | None, title: str) -> "tqdm[Any]":
        """A bar, on a terminal only."""
        return tqdm(items, title, total, leave=False, disable=self.quiet or None)


def deliver(text: str | Iterable[str], output: Path | None) -> None:
    """Write a result, or its pieces as they come, to a file (atomically) or else to standard output."""
    if output is not None:
        write_atomically(output, text)
        return
    try:
        for piece in [text] if isinstance(text, str) else text:
            click.echo(piece.encode(), nl=False)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise write_refusal("to standard output", error) from error
