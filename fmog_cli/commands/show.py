"""fmog show"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from fmog_cli.commands import options
from fmog_cli.errors import InputError

if TYPE_CHECKING:
    from fmog_cli.commands.console import Console
    from fmog_cli.spec.record import FittedModel
    from fmog_cli.tables.format import TableFormat
    from fmog_cli.tables.table import Table
    from fmog_cli.uncertainty.estimates import Estimates

_MOST_LEVELS, _MOST_VALUES, _MOST_ROWS, _MOST_SEARCHES, _MOST_TRIALS = 4, 6, 40, 6, 5
_RESAMPLES = 40  # enough for a picture


@click.command("show")
@click.argument("model", type=options.PATH)
@click.argument("table", type=options.PATH, required=False)
@options.table_format
@click.option("-o", "--output", type=options.PATH, help="Also write a page with plots, such as page.html.")
@options.quiet
def command(
    model: Path, table: Path | None, table_format: "TableFormat", output: Path | None, quiet: bool
) -> None:
    """Summarise a fitted model and its parameters. The page sets it against the rows of TABLE, if given."""
    from fmog_cli.commands.console import Console, show
    from fmog_cli.report.text.parameters import parameter_sheets
    from fmog_cli.report.text.search import fit_details, search_sheets
    from fmog_cli.report.text.summary import fit_summary
    from fmog_cli.storage.atomic import check_writable
    from fmog_cli.storage.model_file import load_model

    if table and not output:
        raise InputError(f"The rows of {table} show only in the page. Add -o page.html, or leave TABLE out.")
    if output and output.suffix.lower() not in ("", ".html", ".htm"):
        raise InputError(f"Cannot write {output}: the page is HTML. Name it as in -o page.html.")
    if output:
        check_writable(output, filter(None, [model, table]))
    console, fitted = Console(quiet), load_model(model)
    if output:
        _write_page(output, model.name, fitted, table, table_format, console)
    console.warn(str(model), fitted.record.warnings)
    parts = [
        "\n  ".join([fit_summary(model.name, fitted), *fit_details(fitted)]),
        *(
            sheet.as_text(_MOST_ROWS)
            for sheet in parameter_sheets(fitted.density, _MOST_LEVELS, _MOST_VALUES)
        ),
        *(sheet.as_text(_MOST_TRIALS) for sheet in search_sheets(fitted)[:_MOST_SEARCHES]),
    ]
    show("\n\n".join(parts))


def _write_page(
    output: Path,
    title: str,
    model: "FittedModel",
    path: Path | None,
    table_format: "TableFormat",
    console: "Console",
) -> None:
    import numpy as np
    from threadpoolctl import threadpool_limits

    from fmog_cli.answers.questions import Answers
    from fmog_cli.commands.model_input import format_for
    from fmog_cli.inference.queries import RowError
    from fmog_cli.model.rows import Rows
    from fmog_cli.report.pages.model_page import model_page
    from fmog_cli.storage.atomic import write_atomically
    from fmog_cli.tables.reading import read_table

    source, values = None, np.empty((0, len(model.density.inputs)))
    if path:
        table = read_table(path, format_for(model, table_format))
        answers = Answers(model.density)
        source, values = Path(table.source).name, answers.values(table)
        console.note(*table.notes, *answers.notes.remarks())
    try:
        estimates = _estimates(model, table, console) if path else None
        with threadpool_limits(1):
            rows = Rows(model.density.arrows, values, {})
            write_atomically(output, model_page(title, model, source, rows, estimates))
    except RowError as error:
        raise InputError(f"{table.place(error.row)}: {error}") from error
    console.note(f"Wrote {output}")


def _estimates(model: "FittedModel", table: "Table", console: "Console") -> "Estimates | None":
    """None if there are no coefficients, if these are not the training rows, or if refits would be slow."""
    from fmog_cli.tables.prepare import training_rows
    from fmog_cli.uncertainty.estimates import Request, estimates

    if model.record.estimates or not model.density.regression:
        return None
    try:
        rows = training_rows(model, table)
        if model.plan.kind != "gaussian" and rows.blank_parents.any():
            return None
        return estimates(
            model,
            rows,
            Request(resamples=_RESAMPLES),
            1,
            lambda done: console.progress(done, _RESAMPLES, "Resamples"),
        )
    except InputError:
        return None
