"""Results go to standard output or a file. Progress, notes and warnings go to standard error."""

import logging
import os
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from time import monotonic
from typing import Any, TextIO

import click

from fmog_cli.report.text.formatting import printable
from fmog_cli.storage.atomic import write_atomically, write_refusal

_LOG_SECONDS, _REDRAW_SECONDS = 10.0, 0.1


@dataclass(frozen=True)
class Console:
    quiet: bool

    def note(self, *messages: str) -> None:
        for message in () if self.quiet else messages:
            _log(message)

    def warn(self, place: str, messages: Iterable[str]) -> None:
        for message in messages:
            _log(f"Warning: {place}: {message}")

    @contextmanager
    def noting_warnings(self, place: str) -> Iterator[None]:
        """What would reach a Python user as a warning becomes a plain note."""
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            yield
        self.note(*(f"{place}: {warning.message}" for warning in caught or ()))

    def progress(self, items: Iterable[Any] | None, total: int | None, title: str, **options: Any) -> Any:
        """A tqdm bar, on a terminal only."""
        from tqdm import tqdm

        return tqdm(items, title, total, leave=False, disable=self.quiet or None, **options)

    @contextmanager
    def status(self, title: str) -> Iterator[Callable[[str], None]]:
        """What is told how long work is going. That is shown in place on a terminal, and else now and then.

        A thread does the showing, so that the time runs on through a long step.
        """
        began, latest, ended = monotonic(), deque(["preparing"], maxlen=1), Event()
        line = self.progress(None, None, title, bar_format="{desc} [{elapsed}]")

        def report() -> None:
            while not ended.wait(_LOG_SECONDS if line.disable else _REDRAW_SECONDS):
                text = printable(f"{title}: {latest[0]}")
                if line.disable:
                    self.note(f"{text} [{line.format_interval(monotonic() - began)}]")
                else:
                    line.set_description_str(text)

        logger, notes = logging.getLogger("fmog_cli"), logging.Handler()
        notes.emit = lambda record: self.note(record.getMessage())  # type: ignore[method-assign]
        logger.setLevel(logging.INFO)
        with line, ThreadPoolExecutor(1) as reporter:
            try:
                logger.addHandler(notes)
                reporter.submit(report)
                yield latest.append
            finally:
                ended.set()
                logger.removeHandler(notes)


def deliver(text: str | Iterable[str], output: Path | None) -> None:
    """Write a result, or its pieces as they come, to a file (atomically) or else to standard output."""
    if output is not None:
        write_atomically(output, text)
        return
    for piece in [text] if isinstance(text, str) else text:
        show(piece.encode(), end_line=False)


def show(result: str | bytes, *, end_line: bool = True) -> None:
    """Write to standard output, which may be a file on a full disk. What its encoding lacks is spelt out."""
    if isinstance(result, str):
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        result = result.encode(encoding, "backslashreplace").decode(encoding)
    try:
        click.echo(result, nl=end_line)
    except BrokenPipeError:
        raise
    except OSError as error:
        _discard(sys.stdout)
        raise write_refusal("to standard output", error) from error


def _log(message: str) -> None:
    """A log that cannot be written is no reason to stop the work."""
    try:
        click.echo(message, err=True)
    except OSError:
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    """Or Python would try the buffered text again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
