"""fmog show"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from fmog_cli.commands import options
from fmog_cli.errors import InputError

if TYPE_CHECKING:
    from fmog_cli.tables.format import TableFormat

_MOST_LEVELS, _MOST_VALUES, _MOST_ROWS, _MOST_SEARCHES, _MOST_TRIALS = 4, 6, 40, 6, 5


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
    from fmog_cli.commands.model_input import format_for
    from fmog_cli.report.text.parameters import parameter_sheets
    from fmog_cli.report.text.search import fit_details, search_sheets
    from fmog_cli.report.text.summary import fit_summary
    from fmog_cli.storage.atomic import check_writable, write_atomically
    from fmog_cli.storage.model_file import load_model
    from fmog_cli.tables.reading import read_table

    if table and not output:
        raise InputError(f"The rows of {table} show only in the page. Add -o page.html, or leave TABLE out.")
    if output and output.suffix.lower() not in ("", ".html", ".htm"):
        raise InputError(f"Cannot write {output}: the page is HTML. Name it as in -o page.html.")
    console, fitted = Console(quiet), load_model(model)
    if output:
        from fmog_cli.report.pages.model_page import model_page  # matplotlib is slow to import

        check_writable(output, filter(None, [model, table]))
        given = read_table(table, format_for(fitted, table_format)) if table else None
        write_atomically(output, model_page(model.name, fitted, given, console.note, console.progress))
        console.note(f"Wrote {output}")
    console.warn(str(model), fitted.record.warnings)
    sheets = parameter_sheets(fitted.density, _MOST_LEVELS, _MOST_VALUES)
    parts = ["\n  ".join([fit_summary(model.name, fitted), *fit_details(fitted)])]
    parts += [sheet.as_text(_MOST_ROWS) for sheet in sheets]
    parts += [sheet.as_text(_MOST_TRIALS) for sheet in search_sheets(fitted)[:_MOST_SEARCHES]]
    show("\n\n".join(parts))
