"""fmog score"""

from typing import Any

import click

from fmog_cli.commands import options


@click.command("score")
@click.option("--cells", is_flag=True, help="Add a p-value for each cell, given the rest of its row.")
@options.model_and_table
def command(cells: bool, **flags: Any) -> None:
    """Give the log density of each row of TABLE, in the table's own units. Blanks are integrated out."""
    from fmog_cli.commands.model_input import answer_table
    from fmog_cli.tables.writing import csv_text

    answer_table(
        lambda answers, chunks: (
            csv_text(answers.score(one, cells=cells), header=one.is_first) for one in chunks
        ),
        **flags,
    )
