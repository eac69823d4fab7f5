"""Some rows of a table, which can be written back with their blanks filled."""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fmog_cli.errors import InputError
from fmog_cli.tables.csv.tokens import Marks
from fmog_cli.tables.table import Table, TextCells
from fmog_cli.tables.writing import guard


@dataclass(frozen=True, eq=False, kw_only=True)
class Chunk(Table):
    cells: Callable[[], TextCells]  # (n_rows, n_cells) as in the file, led by any index that has no name
    marks: Marks = field(default_factory=Marks)
    has_header: bool = True
    is_first: bool = False

    def filled(
        self, names: Sequence[str], values: NDArray[Any], lead: Mapping[str, int] | None = None
    ) -> str:
        """These rows as CSV, with the blanks in the columns `names` taken from `values` (n_rows, len(names)).

        `values` may hold text, as objects. Other cells stay as they are, except that numbers get plain marks
        and formulas are kept as text. The first chunk starts with the header, if the file has one. `lead` has
        constant columns to put before the others.
        """
        cells, lead = self.cells().copy(), lead or {}
        for name in lead.keys() & self.columns.keys():
            raise InputError(f"{self.source} already has a column {name!r}. Rename it.")
        fills = {self.resolve(name): column for name, column in zip(names, values.T, strict=True)}
        n_index = cells.shape[1] - len(self.columns)
        cells[:, :n_index] = _as_text(cells[:, :n_index])
        for own, (name, column) in zip(cells.T[n_index:], self.columns.items(), strict=True):
            if self.marks != Marks():
                numbers = ~np.isnan(column.values)
                own[numbers] = [self._plain(cell) for cell in own[numbers]]
            rows = column.text_rows
            own[rows] = (_guarded if name in fills else _as_text)(own[rows])
            if name in fills:
                own[column.blanks] = _guarded(fills[name][column.blanks])

        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        if self.is_first and self.has_header:
            writer.writerow([*lead] + [""] * n_index + [guard(name) for name in self.names])
        writer.writerows([*lead.values(), *row] for row in cells.tolist())
        return text.getvalue()

    def _plain(self, cell: object) -> object:
        return (isinstance(cell, str) and self.marks.plain(cell.strip())) or cell


_guarded = np.frompyfunc(guard, 1, 1)

# Outside the model's columns, only a plain formula is guarded.
# A telephone number or an @name must come back as it was.
_as_text = np.frompyfunc(
    lambda cell: guard(cell) if isinstance(cell, str) and cell[:1] == "=" else cell, 1, 1
)
