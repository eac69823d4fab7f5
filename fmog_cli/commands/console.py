"""Results go to standard output or a file. Progress, notes and warnings go to standard error."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from fmog_cli.storage.atomic import write_atomically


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


def deliver(text: str, output: Path | None) -> None:
    if output is None:
        click.echo(text.encode(), nl=False)
    else:
        write_atomically(output, text)
