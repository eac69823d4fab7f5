"""The commands that describe a saved model: show and estimates."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fmog_cli.commands import options
from fmog_cli.commands.console import Console, deliver, show
from fmog_cli.errors import InputError, refusals_in
from fmog_cli.storage.atomic import check_writable, write_atomically

if TYPE_CHECKING:
    from fmog_cli.tables.format import TableFormat

_PICTURES = ("png", "svg", "pdf")
_MOST_LEVELS, _MOST_VALUES, _MOST_ROWS, _MOST_SEARCHES, _MOST_TRIALS = 4, 6, 40, 6, 5


@click.command("show")
@click.argument("model", type=options.PATH)
@click.argument("table", type=options.PATH, required=False)
@options.table_format
@options.output(help="Also write a page with plots, such as page.html, or the effects as .png, .svg or .pdf.")
@options.quiet
def show_model(
    model: Path, table: Path | None, table_format: "TableFormat", output: Path | None, console: Console
) -> None:
    """Summarise a fitted model and its parameters. The page sets it against the rows of TABLE, if given."""
    from fmog_cli.commands.model_input import format_for
    from fmog_cli.report.text.parameters import parameter_sheets
    from fmog_cli.report.text.search import fit_details, search_sheets
    from fmog_cli.report.text.summary import fit_summary
    from fmog_cli.storage.model_file import load_model
    from fmog_cli.tables.reading import read_table

    if table and not output:
        raise InputError(f"The rows of {table} show only in the page. Add -o page.html, or leave TABLE out.")
    kind = output.suffix.lower()[1:] if output else ""
    if kind not in ("", "html", "htm", *(_PICTURES if table else ())):
        raise InputError(
            f"Cannot write {output}: the page is HTML. Name it as in -o page.html. With TABLE, a .png, .svg "
            "or .pdf file has the regressors' effects."
        )
    fitted = load_model(model)
    if output:
        from fmog_cli.report.pages.model_page import effects_picture, model_page  # matplotlib is slow to load

        check_writable(output, filter(None, [model, table]))
        given = read_table(table, format_for(fitted, table_format)) if table else None
        if given and kind in _PICTURES:
            with console.noting_warnings(str(output)):
                write_atomically(output, effects_picture(kind, fitted, given, console.note, console.progress))
        else:
            write_atomically(output, model_page(model.name, fitted, given, console.note, console.progress))
        console.note(f"Wrote {output}")
    console.warn(str(model), fitted.record.warnings)
    sheets = parameter_sheets(fitted.density, _MOST_LEVELS, _MOST_VALUES)
    parts = ["\n  ".join([fit_summary(model.name, fitted), *fit_details(fitted)])]
    parts += [sheet.as_text(_MOST_ROWS) for sheet in sheets]
    parts += [sheet.as_text(_MOST_TRIALS) for sheet in search_sheets(fitted)[:_MOST_SEARCHES]]
    show("\n\n".join(parts))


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
@options.output(help="A .csv, .md or .tex file. Default: standard output, as CSV if piped.")
@options.jobs
@options.quiet
def list_estimates(
    model: Path,
    table: Path,
    groups: str | None,
    table_format: "TableFormat",
    output: Path | None,
    jobs: int,
    console: Console,
    **flags: Any,
) -> None:
    """Give coefficients, covariances and total effects, with standard errors. TABLE is the training table."""
    from fmog_cli.commands.model_input import format_for
    from fmog_cli.report.text.estimates import FORMATS, as_terminal
    from fmog_cli.schema import validated
    from fmog_cli.storage.model_file import load_model
    from fmog_cli.tables.prepare import training_rows
    from fmog_cli.tables.reading import read_table
    from fmog_cli.uncertainty.estimates import Request, estimates

    request = validated(Request, "--", **flags)
    if (written := FORMATS.get(output.suffix.lower() if output else "")) is None:
        raise InputError(f"Cannot write {output}: use .csv, .md for Markdown or .tex for LaTeX.")
    if output:
        check_writable(output, [model, table])
    fitted = load_model(model)
    rows = read_table(table, format_for(fitted, table_format))
    console.note(*rows.notes)
    training, progress = training_rows(fitted, rows, groups), console.progress
    with refusals_in(rows.source):
        estimated = estimates(
            fitted, training, request, jobs, lambda done: progress(done, request.resamples, "Resamples")
        )
    console.note(estimated.note)
    console.warn(str(model), [*fitted.record.warnings, *estimated.warnings])
    deliver(as_terminal(estimated) if not output and sys.stdout.isatty() else written(estimated), output)
