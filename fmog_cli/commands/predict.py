"""fmog predict"""

from functools import partial
from typing import Any

import click

from fmog_cli.commands import options


def _numbers(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> list[float]:
    try:
        return [float(item) for text in texts for item in text.split(",")]
    except ValueError:
        raise click.BadParameter(
            f"expected numbers, as in 0.025,0.975, but found {','.join(texts)!r}."
        ) from None


@click.command("predict")
@click.option("--target", metavar="A,B", multiple=True, required=True, help="The columns to predict.")
@click.option("--quantiles", metavar="P,Q", multiple=True, callback=_numbers, help="Default: 0.05,0.5,0.95.")
@options.do
@options.model_and_table
def command(
    target: tuple[str, ...], quantiles: list[float], do: tuple[str, ...], jobs: int, **flags: Any
) -> None:
    """Predict some columns from the rest of each row: means and quantiles, or class probabilities."""
    from fmog_cli.commands.console import Console
    from fmog_cli.commands.model_input import answer_table, intervention_of, items, named_once
    from fmog_cli.model.density import Density
    from fmog_cli.report.text.answers import simulation_notes
    from fmog_cli.report.text.prediction_table import QUANTILES, prediction_table, tail_warnings
    from fmog_cli.tables.chunk import Chunk
    from fmog_cli.tables.coding import Coder
    from fmog_cli.tables.writing import csv_text

    console = Console(flags["quiet"])
    simulated: list[int] = []
    unsteady: set[str] = set()

    def answer(density: Density, chunk: Chunk, coder: Coder) -> str:
        targets = named_once("--target", items(target) or [""], density.inputs)
        done = intervention_of(do, density, targets)
        console.warn(str(flags["model"]), done.warnings(chunk, targets) if chunk.is_first else [])
        values_of = partial(done.read, coder, chunk)
        table, caveats = prediction_table(done.density, values_of, targets, jobs, quantiles or QUANTILES)
        simulated.append(caveats.n_simulated)
        unsteady.update(caveats.unsteady)
        return csv_text(table, header=chunk.is_first)

    answer_table(answer, **flags)
    console.warn(str(flags["model"]), tail_warnings(unsteady))
    console.note(*simulation_notes(sum(simulated)))
