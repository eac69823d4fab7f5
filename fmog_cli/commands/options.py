"""The arguments and flags that commands share."""

import csv
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from fmog_cli.commands.console import Console

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

PATH = click.Path(path_type=Path)

_NOT_CSV = re.compile(
    r"\.(gz|bz2|xz|zip|parquet|pq|feather|arrow|dta|z?sav|por|sas7bdat|xpt|arff|(nd)?jsonl?|xls[xm]?)",
    re.IGNORECASE,
)


def _together(*decorators: Decorator) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _names(text: str | None) -> tuple[str, ...] | None:
    if text is None:
        return None
    return tuple(name.strip() for row in csv.reader(text.splitlines()) for name in row)


def parsed_by(parse: Callable[[Any], object]) -> Callable[[click.Context, click.Parameter, Any], object]:
    """A click callback that needs only the flag's value."""
    return lambda _context, _option, value: parse(value)


def _cores(jobs: int | None) -> int:
    from joblib import cpu_count

    return jobs or int(cpu_count())


def _table_format(
    context: click.Context, option: click.Parameter, given: str | tuple[str, ...] | None
) -> None:
    """Add one flag's value to the command's `table_format`."""
    if context.resilient_parsing:  # shell completion
        return
    from pydantic import ValidationError

    from fmog_cli.tables.format import AUTOMATIC, TableFormat

    value = (",".join(given) or None) if isinstance(given, tuple) else given
    so_far = context.params.get("table_format", AUTOMATIC).model_dump()
    try:
        context.params["table_format"] = TableFormat.model_validate(so_far | {option.name: value})
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise click.BadParameter(f"{cause}, but found {value!r}.") from error


output = partial(click.option, "-o", "--output", type=PATH)
repeatable = partial(click.option, multiple=True)
_format_option = partial(click.option, expose_value=False, callback=_table_format)

# Together these give a command one argument, `table_format: TableFormat`, to read its table with.
table_format = _together(
    _format_option(
        "--separator", metavar="MARK", help="Between cells: a mark, tab or space. Default: detect."
    ),
    _format_option("--decimal", metavar="MARK", help="The decimal mark, '.' or ','. Default: detect."),
    _format_option("--thousands", metavar="MARK", help="The mark that groups digits, as in 1.303,5."),
    _format_option(
        "--missing",
        metavar="A,B",
        multiple=True,
        help="More spellings of a blank, such as -999, or q1=9 in one column.",
    ),
    _format_option("--header", metavar="yes|no|LINE", help="Where the column names are. Default: detect."),
    _format_option("--encoding", metavar="NAME", help="Such as utf-8 or cp1250. Default: detect."),
    _format_option(
        "--sheet", metavar="NAME", help="The sheet of a workbook. Default: the first with numbers."
    ),
)

# These fill a `Request`. Most are named after the config key that they set.
request = _together(
    click.argument("table", required=False, type=PATH),
    click.option("--config", type=PATH, help="A YAML config, in place of TABLE."),
    click.option(
        "--columns",
        metavar="A,B,C",
        callback=parsed_by(_names),
        help="Default: every column that has a type.",
    ),
    click.option(
        "--target",
        metavar="A,B",
        callback=parsed_by(_names),
        help="Model these, with the others as covariates.",
    ),
    repeatable(
        "--exclude",
        metavar="A,B",
        callback=parsed_by(lambda texts: _names(",".join(texts) or None)),
        help="Leave these out of the default columns.",
    ),
    repeatable(
        "--types",
        metavar="continuous|A=TYPE",
        callback=parsed_by(lambda texts: ",".join(texts) if texts else None),
        help="A TYPE is continuous, integer, ordinal or nominal. Default: auto, from the cells.",
    ),
    click.option(
        "--groups", metavar="COLUMN", help="Rows that share its value are not independent. Default: detect."
    ),
    click.option(
        "--no-groups",
        is_flag=True,
        help="Take the rows as independent, though a column seems a subject's id.",
    ),
    click.option("--frequencies", metavar="COLUMN", help="Each row stands for that many."),
    click.option("--weights", metavar="COLUMN", help="Sampling weights, as in a survey."),
    click.option("--copies", type=click.Choice(["keep", "drop"]), help="What to do with repeated rows."),
    click.option(
        "--rules", type=click.Choice(["auto", "none"]), help="Keep exact rules among columns. Default: auto."
    ),
    click.option(
        "--covariates", metavar="A,B", callback=parsed_by(_names), help="Regressors of every column."
    ),
    click.option(
        "--test",
        type=click.Choice(["lowrank", "hyppo", "pearson"]),
        help="HSIC, or pearson for correlation alone. Default: lowrank.",
    ),
    click.option("--alpha", type=float, help="The level of the tests. Default: 0.05."),
    click.option(
        "--correction", type=click.Choice(["none", "holm", "bh"]), help="For many pairs. Default: none."
    ),
    click.option(
        "--joint",
        is_flag=True,
        default=None,
        help="Also test each column against its non-neighbours together.",
    ),
    click.option("--seed", type=int, help="Seeds the folds, starts and half-samples. Default: 0."),
    repeatable("--set", "assignments", metavar="KEY=VALUE", help="Set any dotted config key."),
    table_format,
)
models = _together(
    click.option("--graph", type=PATH, help="Use this graph.json, and learn none."),
    click.option("-k", metavar="N", help="Levels for each column. Default: auto for fmog, 2 for baselines."),
    click.option(
        "--time-limit", type=float, metavar="SECONDS", help="For each fit, which then keeps its best so far."
    ),
)

jobs = click.option(
    "--jobs", type=click.IntRange(min=1), callback=parsed_by(_cores), help="Most cores to use. Default: all."
)
seed = click.option(
    "--seed", type=click.IntRange(min=0), default=0, help="The same seed gives the same draws. Default: 0."
)
do = repeatable(
    "--do", metavar="A=1.5,B=yes", help="Set these columns, cutting their incoming arrows and edges."
)
quiet = click.option(
    "--quiet",
    "console",
    is_flag=True,
    callback=parsed_by(Console),
    help="No progress or notes. Warnings still show.",
)


def _csv_path(path: Path | None) -> Path | None:
    if path and _NOT_CSV.fullmatch(path.suffix):
        raise click.BadParameter(f"the result is plain CSV, which {path} would misname. Use .csv.")
    return path


csv_output = output(callback=parsed_by(_csv_path), help="Write the CSV here. Default: standard output.")

# For the commands that answer each row of a table from a saved model.
model_and_table = _together(
    click.argument("model", type=PATH),
    click.argument("table", type=PATH),
    table_format,
    csv_output,
    jobs,
    quiet,
)
