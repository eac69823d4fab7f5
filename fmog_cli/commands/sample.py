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
@options.table_format
@options.csv_output
@options.quiet
def command(
    model: Path,
    n_rows: int | None,
    seed: int,
    given: tuple[str, ...],
    given_table: Path | None,
    table_format: "TableFormat",
    output: Path | None,
    quiet: bool,
) -> None:
    """Draw independent rows from a fitted model."""
    import numpy as np

    from fmog_cli.commands.console import Console, deliver
    from fmog_cli.commands.model_input import answer_table, open_model
    from fmog_cli.report.text.draw_table import draw_table
    from fmog_cli.storage.atomic import check_writable
    from fmog_cli.tables.chunk import Chunk
    from fmog_cli.tables.coding import Coder
    from fmog_cli.tables.writing import csv_text

    rng, console = np.random.default_rng(seed), Console(quiet)

    def answer(density: "Density", chunk: Chunk, coder: Coder) -> str:
        if (n_rows or 1) * chunk.n_rows > MAX_ROWS:
            raise InputError(f"That would draw over {MAX_ROWS:,} rows at once. Use a smaller -n.")
        rows = draw_table(density, n_rows or 1, rng, _cells(given, density), coder, chunk)
        return csv_text(rows, header=chunk.is_first)

    if given_table:
        answer_table(answer, model, given_table, table_format, output, quiet)
        return
    if n_rows is None:
        raise click.UsageError("Missing option '-n'. Say how many rows, or name a --given-table.")
    if output:
        check_writable(output, [model])
    density = open_model(model, console).density
    cells, coder = _cells(given, density), Coder(density.types)
    with refusals_in("--given"):
        rows = draw_table(density, n_rows, rng, cells, coder)
    deliver(csv_text(rows), output)
    console.note(*coder.notes())


def _cells(given: tuple[str, ...], density: "Density") -> dict[str, str]:
    """The text that `--given` has for each column. A name, or a category, may hold an equals sign."""
    from fmog_cli.commands.model_input import items, named_once

    names, texts, known = [], [], {name.casefold() for name in density.inputs}
    for item in items(given):
        if not (cuts := [at for at, mark in enumerate(item) if mark == "=" and at]):
            raise InputError(f"--given: {item!r} gives no column a finite number or a category. Write a=1.5.")
        cut = max(cuts, key=lambda at: (item[:at].strip().casefold() in known, at))
        names.append(item[:cut].strip())
        texts.append(item[cut + 1 :].strip())
    return dict(zip(named_once("--given", names, density.inputs), texts, strict=True))
