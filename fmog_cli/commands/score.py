"""fmog score"""

from pathlib import Path

import click

from fmog_cli.commands import options
from fmog_cli.errors import refusals_in


@click.command("score")
@click.argument("model", type=options.PATH)
@click.argument("table", type=options.PATH)
@options.csv_output
@options.jobs
@options.quiet
def command(model: Path, table: Path, output: Path | None, jobs: int, quiet: bool) -> None:
    """Give the log density of each row of TABLE, in the table's own units."""
    import pandas as pd

    from fmog_cli.commands.console import Console, deliver
    from fmog_cli.inference.queries import log_density
    from fmog_cli.storage.atomic import check_writable
    from fmog_cli.storage.model_file import load_model
    from fmog_cli.tables.reading import read_table
    from fmog_cli.tables.writing import csv_text

    if output:
        check_writable(output, [model, table])
    console, fitted, rows = Console(quiet), load_model(model), read_table(table)
    console.note(*rows.notes)
    for projection in fitted.record.projections or ():
        console.warn(str(model), projection.warnings())
    density = fitted.density
    values = rows.numbers(density.columns)
    with refusals_in(rows.source):
        scores = log_density(density, values, jobs)
    deliver(csv_text(pd.DataFrame({"log_density": scores})), output)
