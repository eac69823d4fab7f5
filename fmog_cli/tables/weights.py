"""How much each row of a table counts for."""

import re
from collections.abc import Collection, Mapping, Sequence
from math import prod

import numpy as np
import pandas as pd

from fmog_cli.arrays import Vector
from fmog_cli.errors import InputError
from fmog_cli.spec.roles import Roles, TrainingRoles
from fmog_cli.tables.columns import Reason, snake_case
from fmog_cli.tables.csv.tokens import shorten
from fmog_cli.tables.dates import TIME_NAME
from fmog_cli.tables.table import Column, Table

_MOST_IN_ALL = 1e15  # beyond which a float no longer counts
_FEW_CLASSES = 12
_FREQUENCY_NAME = re.compile(r"(.*_)?(freq|frequency|frequencies)(_.*)?")  # in snake case
_COUNT_NAME = re.compile(
    r"(n|num|number)(_.*)?|(.*_)?(n|counts?|cnt|total|tally|cases|people|persons|respondents|nobs)"
    r"|size|f|wt|weight|anzahl|effectif"
)


def weights_of(table: Table, roles: Roles | TrainingRoles, sample_weight: Column | None = None) -> Vector:
    """(n_rows,), from the column that the `roles` name or else from Python's `sample_weight`, or else 1."""
    name = roles.frequencies or roles.weights
    if name and sample_weight:
        raise InputError(f"Both sample_weight and the column {name!r} weigh the rows. Give one of them.")
    if not (column := table.columns[table.resolve(name)] if name else sample_weight):
        return np.ones(table.n_rows)
    weights, noun = column.numbers, "weight" if roles.weights else "frequency" if name else "sample_weight"
    for row in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
        cell = "blank" if column.blanks[row] else repr(shorten(column.labels[row]))
        raise InputError(
            f"{table.place(row, name)}: the {noun} is {cell}. Give every row a number that is not negative, "
            "or 0 to leave it out."
        )
    if not weights.any():
        raise InputError(f"{table.source}: every {noun} is zero. Give some rows a weight above zero.")
    if not roles.weights and not 2 <= np.minimum(weights, _MOST_IN_ALL).sum() < _MOST_IN_ALL:
        raise InputError(
            f"{table.source}: the frequencies add up to {sum(weights.tolist()):g}, which is no number of "
            "rows to model. If only their ratios matter, they are sampling weights: use --weights (in "
            "Python, name their column as weights=)."
        )
    return weights


def refuse_frequency_table(
    table: Table, names: Sequence[str], suspects: Collection[str], reasons: Mapping[str, Reason]
) -> None:
    """Refuse a table in which one of the `suspects` counts each combination of the other `names`."""
    if len(names) == 1:  # The values whose counts these are come once each, as a counter's or free text's do.
        names = [
            *names,
            *(name for name in suspects if reasons.get(name) in (Reason.COUNTER, Reason.FREE_TEXT)),
        ]
    for name in sorted(suspects):
        counts, is_frequency = table.columns[name].values, _FREQUENCY_NAME.fullmatch(snake_case(name))
        is_whole = np.array_equal(counts, np.round(counts))
        if not (
            (is_frequency or (is_whole and _COUNT_NAME.fullmatch(snake_case(name)))) and np.all(counts >= 0)
        ):
            continue
        others = [table.columns[other] for other in names if other != name]
        cells = pd.DataFrame({at: column.labels for at, column in enumerate(others)})
        sizes = cells.nunique(dropna=False).tolist()
        if len(others) < 2:
            is_series = any(TIME_NAME.fullmatch(snake_case(other)) for other in names)
            is_tally = name.lower() in ("count", "counts", "n") and not is_series
            is_crossed = any(
                is_frequency or (is_tally and not np.any(other.values % 1 > 0)) for other in others
            )
        else:
            is_filled = is_frequency or max(sizes) <= _FEW_CLASSES or prod(sizes) <= 2 * len(cells)
            is_crossed = bool(is_filled) and max(sizes) <= len(cells) / 2
        if is_crossed and not cells.duplicated().any():
            raise InputError(
                f"{table.source}: column {name!r} seems to count how often each combination of the others "
                f"occurs. If so, add --frequencies {name} (in Python, frequencies=). If it is a measurement, "
                f"name its type, as in --types {name}={'integer' if is_whole else 'continuous'}."
            )
