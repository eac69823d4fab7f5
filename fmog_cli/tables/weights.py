"""How much each row of a table counts for."""

import numpy as np

from fmog_cli.arrays import Vector
from fmog_cli.errors import InputError
from fmog_cli.spec.roles import Roles, TrainingRoles
from fmog_cli.tables.csv.tokens import shorten
from fmog_cli.tables.table import Column, Table

_MOST_IN_ALL = 1e15  # beyond which a float no longer counts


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
            "rows to model. If only their ratios matter, they are sampling weights: use --weights."
        )
    return weights
