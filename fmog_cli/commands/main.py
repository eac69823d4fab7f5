"""The `fmog` command, and the one place where a refusal or a lack of memory becomes a message."""

import os
import sys
from concurrent.futures import BrokenExecutor
from importlib import import_module
from typing import Any

import click

from fmog_cli.commands.stopping import stoppable
from fmog_cli.errors import InputError

_MODULES = "init learn_graph fit show estimates score impute predict sample crossval report"
_LESS_MEMORY = "Try fewer --jobs, or a smaller table or model."


class _Refusal(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with stoppable("Stopped."):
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


@click.group(
    cls=_Commands,
    commands=[import_module(f"fmog_cli.commands.{name}").command for name in _MODULES.split()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="fmog-cli", prog_name="fmog")
def main() -> None:
    """Find which columns of a table are independent, and fit a density that keeps them so."""
