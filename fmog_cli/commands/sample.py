"""fmog sample"""

from pathlib import Path

import click

from fmog_cli.commands import options

MAX_ROWS = 10_000_000


@click.command("sample")
@click.argument("model", type=options.PATH)
@click.option("-n", "n_rows", type=click.IntRange(1, MAX_ROWS), required=True, help="How many rows.")
@click.option(
    "--seed", type=click.IntRange(min=0), default=0, help="The same seed gives the same rows. Default: 0."
)
@options.csv_output
@options.quiet
def command(model: Path, n_rows: int, seed: int, output: Path | None, quiet: bool) -> None:
    """Draw independent rows from a fitted model."""
    import numpy as np
    import pandas as pd

    from fmog_cli.commands.console import deliver
    from fmog_cli.inference.queries import sample
    from fmog_cli.storage.atomic import check_writable
    from fmog_cli.storage.model_file import load_model
    from fmog_cli.tables.writing import csv_text

    if output:
        check_writable(output, [model])
    density = load_model(model).density
    rows = sample(density, n_rows, np.random.default_rng(seed))
    deliver(csv_text(pd.DataFrame(rows, columns=density.columns)), output)
