"""fmog sample"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from fmog_cli.commands import options
from fmog_cli.errors import InputError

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
def command(n_rows: int | None, seed: int, given_table: Path | None, **flags: Any) -> None:
    """Draw independent rows from a fitted model."""
    import numpy as np

    from fmog_cli.answers.questions import Answers
    from fmog_cli.commands.model_input import answer_table
    from fmog_cli.tables.chunk import Chunk
    from fmog_cli.tables.writing import csv_text

    if n_rows is None and not given_table:
        raise click.UsageError("Missing option '-n'. Say how many rows, or name a --given-table.")
    rng, n_each = np.random.default_rng(seed), n_rows or 1

    def write(answers: Answers, chunks: Iterator[Chunk]) -> Iterator[str]:
        if not given_table:
            yield csv_text(answers.sample(n_each, rng))
        for chunk in chunks:
            if n_each * chunk.n_rows > MAX_ROWS:
                raise InputError(f"That would draw over {MAX_ROWS:,} rows at once. Use a smaller -n.")
            yield csv_text(answers.sample(n_each, rng, chunk), header=chunk.is_first)

    answer_table(write, table=given_table, **flags)
