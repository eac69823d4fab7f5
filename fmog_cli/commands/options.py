"""The arguments and flags that commands share."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

PATH = click.Path(path_type=Path)


def _together(*decorators: Decorator) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _names(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[str, ...] | None:
    return (
        None if text is None else tuple(name.strip() for row in csv.reader(text.splitlines()) for name in row)
    )


def _cores(_context: click.Context, _option: click.Parameter, jobs: int | None) -> int:
    from joblib import cpu_count

    return jobs or int(cpu_count())


# These fill a `Request`, field for field.
request = _together(
    click.argument("table", required=False, type=PATH),
    click.option("--config", type=PATH, help="A YAML config, in place of TABLE."),
    click.option("--columns", metavar="A,B,C", callback=_names, help="Default: every continuous column."),
    click.option("--test", type=click.Choice(["lowrank", "hyppo"]), help="The HSIC test. Default: lowrank."),
    click.option("--alpha", type=float, help="The level of the tests. Default: 0.05."),
    click.option(
        "--correction", type=click.Choice(["none", "holm", "bh"]), help="For many pairs. Default: none."
    ),
    click.option("--seed", type=int, help="Seeds the folds and the starts. Default: 0."),
    click.option(
        "--set", "assignments", metavar="KEY=VALUE", multiple=True, help="Set any dotted config key."
    ),
)
models = _together(
    click.option("--graph", type=PATH, help="Use this graph.json, and learn none."),
    click.option("-k", type=int, help="Levels for each column. Default: 2."),
)

jobs = click.option(
    "--jobs", type=click.IntRange(min=1), callback=_cores, help="Most cores to use. Default: all."
)
quiet = click.option("--quiet", is_flag=True, help="No progress or notes. Warnings still show.")
csv_output = click.option("-o", "--output", type=PATH, help="Write the CSV here. Default: standard output.")
