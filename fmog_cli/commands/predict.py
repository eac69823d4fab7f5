"""fmog predict"""

from typing import Any

import click

from fmog_cli.commands import options
from fmog_cli.errors import InputError

_QUANTILES = {"q05": 0.05, "q50": 0.5, "q95": 0.95}


@click.command("predict")
@click.argument("model", type=options.PATH)
@click.argument("table", type=options.PATH)
@click.option("--target", metavar="A,B", multiple=True, required=True, help="The columns to predict.")
@options.table_format
@options.csv_output
@options.jobs
@options.quiet
def command(target: tuple[str, ...], jobs: int, **flags: Any) -> None:
    """Give the mean, standard deviation and quantiles of some columns, given the rest of each row."""
    import numpy as np
    import pandas as pd

    from fmog_cli.commands.answering import answer_table, items, named_once
    from fmog_cli.commands.console import Console
    from fmog_cli.inference.prediction import N_DRAWS, predict
    from fmog_cli.model.density import Density
    from fmog_cli.tables.chunk import Chunk
    from fmog_cli.tables.writing import csv_text

    simulated: list[int] = []

    def answer(density: Density, chunk: Chunk) -> str:
        targets = named_once("--target", items(target) or [""], density.inputs)
        if covariates := [name for name in targets if name not in density.columns]:
            raise InputError(
                f"--target: {covariates[0]!r} is a covariate, which has no prediction. Remove it."
            )
        others = [name for name in density.inputs if name not in targets]
        values = np.full((chunk.n_rows, len(density.inputs)), np.nan)
        values[:, [density.inputs.index(name) for name in others]] = chunk.numbers(others)
        found = predict(density, values, targets, list(_QUANTILES.values()), jobs)
        simulated.append(int(found.is_simulated.any(axis=1).sum()))
        header = [f"{name}_{part}" for name in targets for part in ("mean", "sd", *_QUANTILES)]
        cells = np.dstack([found.mean, found.sd, found.quantiles]).reshape(chunk.n_rows, -1)
        return csv_text(pd.DataFrame(cells, columns=header), header=chunk.is_first)

    answer_table(answer, **flags)
    if any(simulated):
        Console(flags["quiet"]).note(
            f"Where a target's parent is unknown too (rows: {sum(simulated)}), its standard deviation and "
            f"quantiles come from {N_DRAWS} seeded draws."
        )
