"""A table that is given as a fitted model's training table."""

import numpy as np
import pandas as pd

from fmog_cli.errors import InputError
from fmog_cli.inference.queries import RowError, log_density
from fmog_cli.model.density import Density
from fmog_cli.model.rows import Rows
from fmog_cli.tables.coding import coded
from fmog_cli.tables.table import Table


def model_rows(density: Density, table: Table, groups: str | None) -> Rows:
    """The rows with a modelled cell, numbered by the column `groups` if there is one."""
    whole = Rows(density.arrows, coded(table, density.inputs, density.types), {})
    rows = np.flatnonzero(~whole.is_blank)
    try:
        log_density(density, whole.values[rows])
    except RowError as error:
        raise InputError(f"{table.place(rows[error.row])}: {error}") from error
    if groups is None:
        return whole.take(rows)
    codes, labels = pd.factorize(table.columns[table.resolve(groups)].labels[rows])
    if (codes < 0).any():
        raise InputError(
            f"{table.place(rows[codes.argmin()], groups)}: the cell is blank. Give every row a group."
        )
    if len(labels) < 2:
        raise InputError(
            f"{table.source}: column {groups!r} puts every row in one group, which leaves nothing to "
            "compare. Name the column that tells the subjects apart, or none."
        )
    return Rows(density.arrows, whole.values[rows], {}, groups=codes)
