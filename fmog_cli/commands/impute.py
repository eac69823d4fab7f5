"""fmog impute"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from fmog_cli.commands import options

if TYPE_CHECKING:
    from fmog_cli.inference.prediction import Fill


@click.command("impute")
@click.option(
    "--fill",
    type=click.Choice(["mean", "median", "draw"]),
    help="What a blank becomes, given the rest of its row. Default: mean, or for a category its mode.",
)
@click.option("--draws", metavar="M", type=int, help="Write M copies, each filled with its own draws.")
@options.seed
@options.model_and_table
def command(fill: "Fill | None", draws: int | None, seed: int, **flags: Any) -> None:
    """Write TABLE with the blanks in the model's columns filled."""
    import numpy as np

    from fmog_cli.answers.questions import COPY, Answers
    from fmog_cli.commands.model_input import answer_table
    from fmog_cli.tables.chunk import Chunk
    from fmog_cli.tables.coding import decoded_frame

    def write(answers: Answers, chunks: Iterator[Chunk]) -> Iterator[str]:
        names, types = answers.density.inputs, answers.density.types
        for copy, chunk, values in answers.impute(chunks, fill, draws, np.random.default_rng(seed)):
            cells = decoded_frame(values, names, types).to_numpy(object) if types.by_name else values
            lead = {COPY: copy} if draws else None
            yield replace(chunk, is_first=chunk.is_first and copy == 1).filled(names, cells, lead)

    answer_table(write, **flags)
