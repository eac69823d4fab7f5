"""fmog sample"""

import math
from contextlib import suppress
from pathlib import Path

import click

from fmog_cli.commands import options
from fmog_cli.errors import InputError, refusals_in

MAX_ROWS = 10_000_000


@click.command("sample")
@click.argument("model", type=options.PATH)
@click.option("-n", "n_rows", type=click.IntRange(1, MAX_ROWS), required=True, help="How many rows.")
@options.seed
@click.option(
    "--given", metavar="A=1.5,B=2", multiple=True, help="Draw the other columns given these values."
)
@options.csv_output
@options.quiet
def command(
    model: Path, n_rows: int, seed: int, given: tuple[str, ...], output: Path | None, quiet: bool
) -> None:
    """Draw independent rows from a fitted model."""
    import numpy as np
    import pandas as pd

    from fmog_cli.commands.console import Console, deliver
    from fmog_cli.commands.model_input import items, named_once, open_model
    from fmog_cli.inference.queries import sample
    from fmog_cli.report.text.answers import checked_answers
    from fmog_cli.storage.atomic import check_writable
    from fmog_cli.tables.writing import csv_text

    if output:
        check_writable(output, [model])
    density = open_model(model, Console(quiet)).density
    assignments = [_assignment(item) for item in items(given)]
    names = named_once("--given", [name for name, _ in assignments], density.inputs)
    values = np.full(len(density.inputs), np.nan)
    values[[density.inputs.index(name) for name in names]] = [value for _, value in assignments]
    with refusals_in("--given"):
        rows = sample(density, n_rows, np.random.default_rng(seed), values)
    deliver(csv_text(pd.DataFrame(checked_answers(rows), columns=density.inputs)), output)


def _assignment(item: str) -> tuple[str, float]:
    name, _, text = item.rpartition("=")
    with suppress(ValueError):
        if name and math.isfinite(value := float(text)):
            return name.strip(), value
    raise InputError(f"--given: {item!r} does not give a column a finite number. Write it as in a=1.5.")
