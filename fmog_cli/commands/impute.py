"""fmog impute"""

from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from fmog_cli.commands import options

if TYPE_CHECKING:
    from fmog_cli.inference.prediction import Fill


@click.command("impute")
@click.option(
    "--fill",
    type=click.Choice(["mean", "median", "draw"]),
    default="mean",
    help="What a blank becomes, given the rest of its row. Default: mean.",
)
@options.seed
@options.model_and_table
def command(fill: "Fill", seed: int, jobs: int, **flags: Any) -> None:
    """Write TABLE with the blanks in the model's columns filled."""
    import numpy as np

    from fmog_cli.commands.console import Console
    from fmog_cli.commands.model_input import answer_table
    from fmog_cli.inference.prediction import impute
    from fmog_cli.model.density import Density
    from fmog_cli.report.text.answers import checked_answers, unfilled_notes
    from fmog_cli.report.text.prediction_table import ruled_by_tails, tail_warnings
    from fmog_cli.tables.chunk import Chunk

    console, unfilled = Console(flags["quiet"]), Counter[str]()
    rng = np.random.default_rng(seed)  # one stream, row after row, so that chunks change no draw

    def answer(density: Density, chunk: Chunk) -> str:
        if chunk.is_first and fill == "mean":
            console.warn(str(flags["model"]), tail_warnings(ruled_by_tails(density)))
        values = checked_answers(impute(density, chunk.numbers(density.inputs), jobs, fill, rng))
        own = set(map(chunk.resolve, density.inputs))
        unfilled.update(
            {name: int(chunk.columns[name].blanks.sum()) for name in chunk.names if name not in own}
        )
        return chunk.filled(density.inputs, values)

    answer_table(answer, **flags)
    console.note(*unfilled_notes(unfilled))
