"""fmog impute"""

from collections import Counter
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
def command(fill: "Fill | None", draws: int | None, seed: int, jobs: int, **flags: Any) -> None:
    """Write TABLE with the blanks in the model's columns filled."""
    import numpy as np

    from fmog_cli.commands.console import Console
    from fmog_cli.commands.model_input import answer_table
    from fmog_cli.inference.over_draws import one_draw
    from fmog_cli.inference.prediction import impute
    from fmog_cli.model.density import Density
    from fmog_cli.report.text.answers import COPY, checked_answers, checked_fill, unfilled_notes
    from fmog_cli.report.text.prediction_table import ruled_by_tails, tail_warnings
    from fmog_cli.tables.chunk import Chunk
    from fmog_cli.tables.coding import Coder, decoded_frame

    console, unfilled, rng = Console(flags["quiet"]), Counter[str](), np.random.default_rng(seed)
    how, copy = checked_fill(fill, draws), 0
    current: Density

    def answer(density: Density, chunk: Chunk, coder: Coder) -> str:
        nonlocal copy, current
        if chunk.is_first:  # all the chunks of one imputation share their parameters
            copy, current = copy + 1, one_draw(density, rng) if how == "draw" else density
        if chunk.is_first and how == "mean":
            console.warn(str(flags["model"]), tail_warnings(ruled_by_tails(density)))
        values = checked_answers(impute(current, coder.values(chunk, density.inputs), jobs, how, rng))
        if copy == 1:
            own = set(map(chunk.resolve, density.inputs))
            others = [name for name in chunk.names if name not in own]
            unfilled.update({name: int(chunk.columns[name].blanks.sum()) for name in others})
        if density.types.by_name:
            values = decoded_frame(values, density.inputs, density.types).to_numpy(object)
        if not draws:
            return chunk.filled(density.inputs, values)
        return replace(chunk, is_first=chunk.is_first and copy == 1).filled(
            density.inputs, values, {COPY: copy}
        )

    answer_table(answer, **flags, passes=draws or 1)
    console.note(*unfilled_notes(unfilled))
