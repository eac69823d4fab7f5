"""What a table's own cells say against taking its modelled rows at face value."""

import numpy as np
import pandas as pd

from fmog_cli.arrays import Indices
from fmog_cli.model.rows import Rows
from fmog_cli.pipeline.screening import repeated_measures_warnings, table_warnings
from fmog_cli.tables.table import Column, Table


def row_warnings(kept: Rows, table: Table, rows: Indices, seeks_groups: bool) -> list[str]:
    """`kept` holds the table's `rows`."""
    measured = {*map(table.resolve, kept.arrows.inputs)}
    others = {
        name: _rising_codes(column)[rows]
        for name, column in table.columns.items()
        if name not in measured and not np.any(np.floor(column.values) < column.values)
    }
    return [
        *table_warnings(kept, lambda row: table.place(rows[row])),
        *repeated_measures_warnings(kept, others if seeks_groups else {}),
    ]


def _rising_codes(column: Column) -> Indices:
    """(n_rows,), equal where the cells are, and -1 at blanks."""
    codes, numbers = pd.factorize(column.values, sort=True)
    codes[column.text_rows] = len(numbers) + pd.factorize(column.texts)[0]
    return codes
