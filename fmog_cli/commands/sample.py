"""fmog sample"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from fmog_cli.commands import options
from fmog_cli.errors import InputError, refusals_in

if TYPE_CHECKING:
    from fmog_cli.model.density import Density
    from fmog_cli.tables.format import TableFormat

MAX_ROWS = 10_000_000


@click.command("sample")
@click.argument("model", type=options.PATH)
@click.option(
    "-n", "n_rows", type=click.IntRange(1, MAX_ROWS), help="How many rows, or how many for each given row."
)
@options.seed
@click.option(
    "--given", metavar="A=1.5,B=yes", multiple=True, help="Draw the other columns given these values."
)
@click.option("--given-table", type=options.PATH, help="Draw a row for each of its rows, given their cells.")
@options.do
@options.table_format
@options.csv_output
@options.quiet
def command(
    model: Path,
    n_rows: int | None,
    seed: int,
    given: tuple[str, ...],
    given_table: Path | None,
    do: tuple[str, ...],
    table_format: "TableFormat",
    output: Path | None,
    quiet: bool,
) -> None:
    """Draw independent rows from a fitted model."""
    import numpy as np

    from fmog_cli.commands.console import Console, deliver
    from fmog_cli.commands.model_input import answer_table, intervention_of, named_cells, open_model
    from fmog_cli.inference.missing_parents.audit import audited
    from fmog_cli.report.text.draw_table import draw_table
    from fmog_cli.storage.atomic import check_writable
    from fmog_cli.tables.chunk import Chunk
    from fmog_cli.tables.coding import Coder
    from fmog_cli.tables.writing import csv_text

    rng, console = np.random.default_rng(seed), Console(quiet)

    def answer(density: "Density", chunk: Chunk, coder: Coder) -> str:
        if (n_rows or 1) * chunk.n_rows > MAX_ROWS:
            raise InputError(f"That would draw over {MAX_ROWS:,} rows at once. Use a smaller -n.")
        cells = named_cells("--given", given, density)
        done = intervention_of(do, density, cells)
        console.warn(str(model), done.warnings(chunk, list(cells)) if chunk.is_first else [])
        rows = draw_table(done.density, n_rows or 1, rng, done.beside(cells), coder, chunk)
        return csv_text(rows, header=chunk.is_first)

    if given_table:
        answer_table(answer, model, given_table, table_format, output, quiet)
        return
    if n_rows is None:
        raise click.UsageError("Missing option '-n'. Say how many rows, or name a --given-table.")
    if output:
        check_writable(output, [model])
    density = open_model(model, console).density
    cells, coder = named_cells("--given", given, density), Coder(density.types)
    done = intervention_of(do, density, cells)
    with refusals_in("--given"), audited() as audit:
        rows = draw_table(done.density, n_rows, rng, done.beside(cells), coder)
    deliver(csv_text(rows), output)
    console.warn(str(model), done.warnings() + audit.warnings())
    console.note(*coder.notes())
