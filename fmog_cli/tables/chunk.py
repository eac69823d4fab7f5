"""Some rows of a table, which can be written back with their blanks filled."""

import csv
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fmog_cli.arrays import Matrix
from fmog_cli.tables.csv.dialect import Dialect
from fmog_cli.tables.table import Table
from fmog_cli.tables.writing import guard


@dataclass(frozen=True, eq=False)
class Chunk(Table):
    dialect: Dialect
    cells: Callable[[], NDArray[np.object_]]  # (n_rows, n_cells) as typed, led by the index if there is one
    is_first: bool = False

    def filled(self, names: Sequence[str], values: Matrix) -> str:
        """These rows as CSV, with the blanks in the columns `names` taken from `values` (n_rows, len(names)).

        Other cells stay as typed, except that decimal commas become points and formulas are kept as text.
        The first chunk starts with the header, if the file has one.
        """
        cells, dialect = self.cells(), self.dialect
        fills = {self.resolve(name): column for name, column in zip(names, values.T, strict=True)}
        if dialect.has_index:
            cells[:, 0] = list(map(_as_text, cells[:, 0]))
        for at, (name, column) in zip(dialect.positions, self.columns.items(), strict=True):
            cells[column.text_rows, at] = list(map(_as_text, cells[column.text_rows, at]))
            if dialect.decimal == ",":
                numbers = ~np.isnan(column.values)
                cells[numbers, at] = [cell.replace(",", ".") for cell in cells[numbers, at]]
            if name in fills:
                cells[column.blanks, at] = fills[name][column.blanks]

        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        if self.is_first and dialect.has_header:
            writer.writerow([""] * dialect.has_index + [guard(name) for name in self.names])
        writer.writerows(cells.tolist())
        return text.getvalue()


def _as_text(cell: str) -> object:
    """Only a plain formula is guarded here. A telephone number or an @name must come back as it was."""
    return guard(cell) if cell.startswith("=") else cell
