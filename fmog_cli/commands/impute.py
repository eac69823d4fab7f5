"""fmog impute"""

from pathlib import Path
from typing import Any

import click

from fmog_cli.commands import options


@click.command("impute")
@click.argument("model", type=options.PATH)
@click.argument("table", type=options.PATH)
@options.table_format
@options.csv_output
@options.jobs
@options.quiet
def command(model: Path, table: Path, table_format: Any, output: Path | None, jobs: int, quiet: bool) -> None:
    """Write TABLE with the blanks in the model's columns filled by their conditional means."""
    from fmog_cli.commands.answering import answer_table, open_model
    from fmog_cli.commands.console import Console
    from fmog_cli.inference.prediction import impute
    from fmog_cli.tables.chunk import Chunk

    console = Console(quiet)
    density = open_model(model, console)

    def answer(chunk: Chunk) -> str:
        return chunk.filled(density.inputs, impute(density, chunk.numbers(density.inputs), jobs))

    answer_table(model, table, table_format, answer, output, console)
