"""fmog score"""

from typing import Any

import click

from fmog_cli.commands import options


@click.command("score")
@click.option("--cells", is_flag=True, help="Add a p-value for each cell, given the rest of its row.")
@options.model_and_table
def command(cells: bool, jobs: int, **flags: Any) -> None:
    """Give the log density of each row of TABLE, in the table's own units. Blanks are integrated out."""
    import numpy as np
    import pandas as pd

    from fmog_cli.commands.console import Console
    from fmog_cli.commands.model_input import answer_table
    from fmog_cli.inference.queries import log_density
    from fmog_cli.model.density import Density
    from fmog_cli.report.text.answers import blank_row_notes, checked_answers
    from fmog_cli.report.text.prediction_table import cell_table
    from fmog_cli.tables.chunk import Chunk
    from fmog_cli.tables.coding import Coder
    from fmog_cli.tables.writing import csv_text

    n_blank: list[int] = []

    def answer(density: Density, chunk: Chunk, coder: Coder) -> str:
        values = coder.values(chunk, density.inputs)
        scores = checked_answers(log_density(density, values, jobs))
        n_blank.append(int(np.isnan(values[:, : len(density.columns)]).all(axis=1).sum()))
        table = pd.DataFrame({"log_density": scores})
        return csv_text(
            table.join(cell_table(density, values, jobs)) if cells else table, header=chunk.is_first
        )

    answer_table(answer, **flags)
    Console(flags["quiet"]).note(*blank_row_notes(sum(n_blank)))
