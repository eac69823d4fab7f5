"""fmog predict"""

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
def command(quantiles: list[float], **flags: Any) -> None:
    """Predict some columns from the rest of each row: means and quantiles, or class probabilities."""
    from fmog_cli.commands.model_input import answer_table
    from fmog_cli.tables.writing import csv_text

    answer_table(
        lambda answers, chunks: (
            csv_text(answers.predict(one, quantiles), header=one.is_first) for one in chunks
        ),
        **flags,
    )
