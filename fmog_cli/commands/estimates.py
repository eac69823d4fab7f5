"""fmog estimates"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fmog_cli.commands import options
from fmog_cli.errors import InputError, refusals_in

if TYPE_CHECKING:
    from fmog_cli.tables.format import TableFormat
    from fmog_cli.uncertainty.estimates import Request


@click.command("estimates")
@click.argument("model", type=options.PATH)
@click.argument("table", type=options.PATH)
@click.option("--level", type=float, help="Of the intervals. Default: 0.95.")
@click.option(
    "--se",
    type=click.Choice(["observed", "sandwich", "bootstrap"]),
    help="How standard errors are found. Default: whichever is valid for the model.",
)
@click.option(
    "--groups", metavar="COLUMN", help="Rows that share its value are not independent. Default: as in fit."
)
@click.option("--resamples", type=int, help="Of the bootstrap. Default: 200.")
@options.seed
@options.table_format
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    help="A .csv, .md or .tex file. Default: standard output, as CSV if piped.",
)
@options.jobs
@options.quiet
def command(
    model: Path,
    table: Path,
    groups: str | None,
    table_format: "TableFormat",
    output: Path | None,
    jobs: int,
    quiet: bool,
    **flags: Any,
) -> None:
    """Give coefficients, covariances and total effects, with standard errors. TABLE is the training table."""
    from fmog_cli.commands.console import Console, deliver
    from fmog_cli.commands.model_input import format_for
    from fmog_cli.report.text.estimates import FORMATS, as_terminal
    from fmog_cli.storage.atomic import check_writable
    from fmog_cli.storage.model_file import load_model
    from fmog_cli.tables.prepare import training_rows
    from fmog_cli.tables.reading import read_table
    from fmog_cli.uncertainty.estimates import estimates

    request, console = _request(flags), Console(quiet)
    if (written := FORMATS.get(output.suffix.lower() if output else "")) is None:
        raise InputError(f"Cannot write {output}: use .csv, .md for Markdown or .tex for LaTeX.")
    if output:
        check_writable(output, [model, table])
    fitted = load_model(model)
    rows = read_table(table, format_for(fitted, table_format))
    console.note(*rows.notes)
    training, progress = training_rows(fitted, rows, groups), console.progress
    with refusals_in(rows.source):
        found = estimates(
            fitted, training, request, jobs, lambda done: progress(done, request.resamples, "Resamples")
        )
    console.note(found.note)
    console.warn(str(model), [*fitted.record.warnings, *found.warnings])
    deliver(as_terminal(found) if not output and sys.stdout.isatty() else written(found), output)


def _request(flags: dict[str, Any]) -> "Request":
    from pydantic import ValidationError

    from fmog_cli.schema import cause_of
    from fmog_cli.uncertainty.estimates import Request

    try:
        return Request.model_validate({key: value for key, value in flags.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"--{fault['loc'][0]}: {cause_of(fault)}") from error
