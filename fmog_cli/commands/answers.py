"""The commands that put a saved model to work: score, impute, predict and sample."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fmog_cli.commands import options
from fmog_cli.errors import InputError

if TYPE_CHECKING:
    from fmog_cli.inference.prediction import Fill

MAX_ROWS = 10_000_000


@click.command
@click.option("--cells", is_flag=True, help="Add a p-value for each cell, given the rest of its row.")
@options.model_and_table
def score(cells: bool, **flags: Any) -> None:
    """Give the log density of each row of TABLE, in the table's own units. Blanks are integrated out."""
    from fmog_cli.commands.model_input import answer_rows

    answer_rows(lambda answers, chunk: answers.score(chunk, cells=cells), **flags)


@click.command
@click.option(
    "--fill",
    type=click.Choice(["mean", "median", "draw"]),
    help="What a blank becomes, given the rest of its row. Default: mean, or for a category its mode.",
)
@click.option("--draws", metavar="M", type=int, help="Write M copies, each filled with its own draws.")
@options.seed
@options.model_and_table
def impute(fill: "Fill | None", draws: int | None, seed: int, **flags: Any) -> None:
    """Write TABLE with the blanks in the model's columns filled."""
    import numpy as np

    from fmog_cli.answers.questions import COPY, Answers
    from fmog_cli.commands.model_input import answer_table
    from fmog_cli.tables.coding import decoded_frame
    from fmog_cli.tables.table import Chunk
    from fmog_cli.tables.writing import filled_csv

    def write(answers: Answers, chunks: Iterator[Chunk]) -> Iterator[str]:
        names, types = answers.rules.table.inputs, answers.rules.types
        for copy, chunk, values in answers.impute(chunks, fill, draws, np.random.default_rng(seed)):
            cells = decoded_frame(values, names, types).to_numpy(object) if types.by_name else values
            lead = {COPY: copy} if draws else None
            yield filled_csv(replace(chunk, is_first=chunk.is_first and copy == 1), names, cells, lead)

    answer_table(write, **flags)


def _numbers(texts: tuple[str, ...]) -> list[float]:
    try:
        return [float(item) for text in texts for item in text.split(",")]
    except ValueError:
        given = ",".join(texts)
        raise click.BadParameter(f"expected numbers, as in 0.025,0.975, but found {given!r}.") from None


@click.command
@options.repeatable("--target", metavar="A,B", help="The columns to predict. Default: the fit's --target.")
@options.repeatable(
    "--quantiles", metavar="P,Q", callback=options.parsed_by(_numbers), help="Default: 0.05,0.5,0.95."
)
@options.do
@options.model_and_table
def predict(quantiles: list[float], **flags: Any) -> None:
    """Predict some columns from the rest of each row: means and quantiles, or class probabilities."""
    from fmog_cli.commands.model_input import answer_rows

    answer_rows(lambda answers, chunk: answers.predict(chunk, quantiles), **flags)


@click.command
@click.argument("model", type=options.PATH)
@click.option(
    "-n", "n_rows", type=click.IntRange(1, MAX_ROWS), help="How many rows, or how many for each given row."
)
@options.seed
@options.repeatable("--given", metavar="A=1.5,B=yes", help="Draw the other columns given these values.")
@click.option("--given-table", type=options.PATH, help="Draw a row for each of its rows, given their cells.")
@options.do
@options.table_format
@options.csv_output
@options.quiet
def sample(n_rows: int | None, seed: int, given_table: Path | None, **flags: Any) -> None:
    """Draw independent rows from a fitted model."""
    import numpy as np

    from fmog_cli.answers.questions import Answers
    from fmog_cli.commands.model_input import answer_table
    from fmog_cli.tables.table import Chunk
    from fmog_cli.tables.writing import csv_text

    if n_rows is None and not given_table:
        raise click.UsageError("Missing option '-n'. Say how many rows, or name a --given-table.")
    rng, n_each = np.random.default_rng(seed), n_rows or 1

    def write(answers: Answers, chunks: Iterator[Chunk]) -> Iterator[str]:
        if not given_table:
            yield csv_text(answers.sample(n_each, rng))
        for chunk in chunks:
            if n_each * chunk.n_rows > MAX_ROWS:
                raise InputError(f"That would draw over {MAX_ROWS:,} rows at once. Use a smaller -n.")
            yield csv_text(answers.sample(n_each, rng, chunk), header=chunk.is_first)

    answer_table(write, table=given_table, **flags)
