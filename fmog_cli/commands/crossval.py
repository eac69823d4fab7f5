"""The commands of a run folder: crossval and report."""

import re
from pathlib import Path
from typing import Any

import click

from fmog_cli.commands import options
from fmog_cli.commands.console import Console


def _shard(text: str) -> tuple[int, int]:
    number, n_shards = map(int, text.split("/")) if re.fullmatch(r"\d{1,9}/\d{1,9}", text) else (0, 0)
    if not 1 <= number <= n_shards:
        raise click.BadParameter(f"expected I/N with I from 1 to N, such as 2/8, but found {text!r}.")
    return number, n_shards


@click.command
@options.request
@options.models
@click.option("--folds", type=int, help="How many random folds. Default: 5.")
@options.output(help="The folder for the results. A rerun resumes there.")
@click.option(
    "--shard",
    metavar="I/N",
    default="1/1",
    callback=options.parsed_by(_shard),
    help="Run the I-th of N shares.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run the tasks on this Dask cluster.")
@click.option("--dry-run", is_flag=True, help="List the tasks and their sizes. Fit and write nothing.")
@options.jobs
@options.quiet
def crossval(**flags: Any) -> None:
    """Compare models by their held-out log-likelihood, fold by fold."""
    from fmog_cli.commands.run_tasks import cross_validate

    cross_validate(**flags)


@click.command
@click.argument("folder", metavar="DIR", type=options.PATH)
@options.quiet
def report(folder: Path, console: Console) -> None:
    """Merge the finished tasks in DIR into its tables, and name those that are missing."""
    from fmog_cli.commands.run_output import publish
    from fmog_cli.experiment.folder import load_run

    publish(folder, load_run(folder), console)
