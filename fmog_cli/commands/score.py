"""fmog score"""

from typing import Any

import click

from fmog_cli.commands import options


@click.command("score")
@options.model_and_table
def command(jobs: int, **flags: Any) -> None:
    """Give the log density of each row of TABLE, in the table's own units. Blanks are integrated out."""
    import pandas as pd

    from fmog_cli.commands.model_input import answer_table
    from fmog_cli.inference.queries import log_density
    from fmog_cli.model.density import Density
    from fmog_cli.report.text.answers import checked_answers
    from fmog_cli.tables.chunk import Chunk
    from fmog_cli.tables.writing import csv_text

    def answer(density: Density, chunk: Chunk) -> str:
        scores = checked_answers(log_density(density, chunk.numbers(density.inputs), jobs))
        return csv_text(pd.DataFrame({"log_density": scores}), header=chunk.is_first)

    answer_table(answer, **flags)
