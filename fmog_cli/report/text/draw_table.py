"""Draws from a model as a table, with each column's own kind of cell."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fmog_cli.inference.queries import sample
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.density import Density
from fmog_cli.report.text.answers import checked_answers
from fmog_cli.tables.coding import Coder, decoded_frame
from fmog_cli.tables.table import Table


def draw_table(
    density: Density,
    n_draws: int,
    rng: np.random.Generator,
    cells: Mapping[str, object],
    coder: Coder,
    table: Table | None = None,
) -> pd.DataFrame:
    """`n_draws` rows with these `cells`, or so many for each row of `table`, with its other known cells."""
    names = density.inputs
    given = np.full((1, len(names)), np.nan) if table is None else coder.known_values(table, names)
    for name, cell in cells.items():
        given[:, names.index(name)] = coder.value(name, cell)
    values = checked_answers(sample(density, n_draws, rng, given))
    rows = decoded_frame(values, names, density.types)
    for name, own in zip(names, values.T, strict=True):
        if table and density.types[name].categories and (is_new := own <= Categorical.NEW).any():
            labels = np.repeat(table.columns[table.resolve(name)].labels, n_draws)
            rows[name] = rows[name].astype(object).mask(is_new, labels)
    return rows
