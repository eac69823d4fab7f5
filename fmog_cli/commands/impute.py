"""fmog impute"""

from typing import Any

import click

from fmog_cli.commands import options


@click.command("impute")
@options.model_and_table
def command(jobs: int, **flags: Any) -> None:
    """Write TABLE with the blanks in the model's columns filled by their conditional means."""
    from fmog_cli.commands.console import Console
    from fmog_cli.commands.model_input import answer_table
    from fmog_cli.inference.prediction import impute
    from fmog_cli.model.density import Density
    from fmog_cli.report.text.prediction_table import marginal_table, ruled_by_tails, tail_warnings
    from fmog_cli.tables.chunk import Chunk

    def answer(density: Density, chunk: Chunk) -> str:
        if chunk.is_first:
            unsteady = ruled_by_tails(marginal_table(density), density.columns)
            Console(flags["quiet"]).warn(str(flags["model"]), tail_warnings(unsteady))
        return chunk.filled(density.inputs, impute(density, chunk.numbers(density.inputs), jobs))

    answer_table(answer, **flags)
