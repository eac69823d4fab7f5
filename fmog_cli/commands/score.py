"""fmog score"""

from pathlib import Path
from typing import Any

import click

from fmog_cli.commands import options


@click.command("score")
@click.argument("model", type=options.PATH)
@click.argument("table", type=options.PATH)
@options.table_format
@options.csv_output
@options.jobs
@options.quiet
def command(model: Path, table: Path, table_format: Any, output: Path | None, jobs: int, quiet: bool) -> None:
    """Give the log density of each row of TABLE, in the table's own units. Blanks are integrated out."""
    import pandas as pd

    from fmog_cli.commands.answering import answer_table, open_model
    from fmog_cli.commands.console import Console
    from fmog_cli.inference.queries import log_density
    from fmog_cli.tables.chunk import Chunk
    from fmog_cli.tables.writing import csv_text

    console = Console(quiet)
    density = open_model(model, console)

    def answer(chunk: Chunk) -> str:
        scores = log_density(density, chunk.numbers(density.inputs), jobs)
        return csv_text(pd.DataFrame({"log_density": scores}), header=chunk.is_first)

    answer_table(model, table, table_format, answer, output, console)
