"""Stopping a command on Ctrl-C or SIGTERM."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click

_GRACE_SECONDS = 3


class _Stopped(BaseException):
    """Not an `Exception`, so that it is never taken for a task's failure."""


@contextmanager
def stoppable(message: str) -> Iterator[None]:
    """On either signal, unwind, say `message` and exit with 128 plus the signal's number, as shells do."""
    status = 0
    deadline = threading.Timer(_GRACE_SECONDS, lambda: os._exit(status))
    deadline.daemon = True

    def stop(number: int, _frame: object) -> None:
        nonlocal status
        if not status:  # a second signal must not cut the tidying short
            status = 128 + number
            deadline.start()  # a callback from the compiler can swallow the exception
            raise _Stopped

    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except BaseException as error:  # an import that is cut short may raise an error of its own
        if not (status or isinstance(error, KeyboardInterrupt)):
            raise
        click.echo(message, err=True)
        raise SystemExit(status or 128 + signal.SIGINT) from None
    finally:
        deadline.cancel()
        for number, handler in previous.items():
            signal.signal(number, handler)
