"""The `fmog` command, and the one place where a refusal, a signal or a lack of memory becomes a message."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from fmog_cli.commands import answers, crossval, fit, options, show
from fmog_cli.commands.console import Console
from fmog_cli.errors import InputError
from fmog_cli.storage.atomic import check_writable, write_atomically

_LESS_MEMORY = "Try fewer --jobs, or a smaller table or model."
_RESUMES = "Stopped. Finished tasks are saved, and the same command goes on from there."
_GRACE_SECONDS = 3
_SHIPPED = Path(__file__).parents[1] / "shipped"


class _Refusal(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _stoppable(ctx):
                return super().invoke(ctx)
        except InputError as error:
            raise _Refusal(str(error)) from error
        except MemoryError as error:
            raise click.ClickException(f"Out of memory. {_LESS_MEMORY}") from error
        except BrokenExecutor as error:
            raise click.ClickException(f"A worker died, perhaps out of memory. {_LESS_MEMORY}") from error
        except BrokenPipeError:  # the reader has had enough, as with `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return None

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


class _Stopped(BaseException):
    """Not an `Exception`, so that it is never taken for a task's failure."""


@contextmanager
def _stoppable(context: click.Context) -> Iterator[None]:
    """On either signal, unwind, say so and exit with 128 plus the signal's number, as shells do."""
    status = 0

    def say() -> None:
        click.echo(_RESUMES if context.invoked_subcommand == "crossval" else "Stopped.", err=True)

    def leave() -> None:
        try:
            say()
        finally:
            os._exit(status)

    def stop(number: int, _frame: object) -> None:
        nonlocal status
        if not status:  # a second signal must not cut the tidying short
            status = 128 + number
            deadline.start()  # a callback from the compiler can swallow the exception
            raise _Stopped

    deadline = threading.Timer(_GRACE_SECONDS, leave)
    deadline.daemon = True
    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except BaseException as error:  # an import that is cut short may raise an error of its own
        if not (status or isinstance(error, KeyboardInterrupt)):
            raise
        deadline.cancel()
        say()
        raise SystemExit(status or 128 + signal.SIGINT) from None
    finally:
        deadline.cancel()
        for number, handler in previous.items():
            signal.signal(number, handler)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="fmog-cli", prog_name="fmog")
def main() -> None:
    """Find which columns of a table are independent, and fit a density that keeps them so."""


@main.command
@click.argument("folder", metavar="DIR", type=options.PATH)
@options.quiet
def init(folder: Path, console: Console) -> None:
    """Copy the paper's configs and data into DIR."""
    root = _SHIPPED if _SHIPPED.is_dir() else _SHIPPED.parents[1]  # a wheel, or a checkout
    sources = [*root.glob("configs/*.*"), *root.glob("data/**/*.*")]
    files = {folder / source.relative_to(root): source.read_bytes() for source in sorted(sources)}
    for path, content in files.items():
        check_writable(path)
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} is already there, and differs. Move it away, or choose another folder.")
    for path, content in files.items():
        write_atomically(path, content)
    config = folder / "configs" / "uci.yaml"
    console.note(f"Wrote {len(files)} files. Try: fmog crossval --config {config}")


for module in (fit, show, answers, crossval):
    for command in vars(module).values():
        if isinstance(command, click.Command):
            main.add_command(command)
