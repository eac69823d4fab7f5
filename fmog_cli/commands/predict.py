"""fmog predict"""

from typing import Any

import click

from fmog_cli.commands import options


@click.command("predict")
@click.option("--target", metavar="A,B", multiple=True, required=True, help="The columns to predict.")
@options.model_and_table
def command(target: tuple[str, ...], jobs: int, **flags: Any) -> None:
    """Give the mean, standard deviation and quantiles of some columns, given the rest of each row."""
    from fmog_cli.commands.console import Console
    from fmog_cli.commands.model_input import answer_table, items, named_once
    from fmog_cli.inference.prediction import N_DRAWS
    from fmog_cli.model.density import Density
    from fmog_cli.report.text.prediction_table import prediction_table, ruled_by_tails, tail_warnings
    from fmog_cli.tables.chunk import Chunk
    from fmog_cli.tables.writing import csv_text

    simulated: list[int] = []
    unsteady: set[str] = set()

    def answer(density: Density, chunk: Chunk) -> str:
        targets = named_once("--target", items(target) or [""], density.inputs)
        table, n_simulated = prediction_table(density, chunk.numbers, targets, jobs)
        simulated.append(n_simulated)
        unsteady.update(ruled_by_tails(table, targets))
        return csv_text(table, header=chunk.is_first)

    answer_table(answer, **flags)
    console = Console(flags["quiet"])
    console.warn(str(flags["model"]), tail_warnings(unsteady))
    if any(simulated):
        console.note(
            f"Where a target's parent is unknown too (rows: {sum(simulated)}), its standard deviation and "
            f"quantiles come from {N_DRAWS} seeded draws."
        )
