"""Some rows of a table, which can be written back with their blanks filled."""

import csv
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fmog_cli.tables.csv.tokens import Marks
from fmog_cli.tables.table import Cells, Table
from fmog_cli.tables.writing import guard


@dataclass(frozen=True, eq=False, kw_only=True)
class Chunk(Table):
    cells: Callable[[], Cells]  # (n_rows, n_cells) as the file has them, led by any index that has no name
    marks: Marks = field(default_factory=Marks)
    has_header: bool = True
    is_first: bool = False

    def filled(self, names: Sequence[str], values: NDArray[Any]) -> str:
        """These rows as CSV, with the blanks in the columns `names` taken from `values` (n_rows, len(names)).

        `values` may hold text, as objects. Other cells stay as they are, except that numbers get plain marks
        and formulas are kept as text. The first chunk starts with the header, if the file has one.
        """
        cells = self.cells()
        fills = {self.resolve(name): column for name, column in zip(names, values.T, strict=True)}
        n_index = cells.shape[1] - len(self.columns)
        cells[:, :n_index] = _as_text(cells[:, :n_index])
        for own, (name, column) in zip(cells.T[n_index:], self.columns.items(), strict=True):
            own[column.text_rows] = _as_text(own[column.text_rows])
            if self.marks != Marks():
                numbers = ~np.isnan(column.values)
                own[numbers] = [self._plain(cell) for cell in own[numbers]]
            if name in fills:
                own[column.blanks] = _as_text(fills[name][column.blanks])

        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        if self.is_first and self.has_header:
            writer.writerow([""] * n_index + [guard(name) for name in self.names])
        writer.writerows(cells.tolist())
        return text.getvalue()

    def _plain(self, cell: object) -> object:
        return (isinstance(cell, str) and self.marks.plain(cell.strip())) or cell


# Only a plain formula is guarded here. A telephone number or an @name must come back as it was.
_as_text = np.frompyfunc(
    lambda cell: guard(cell) if isinstance(cell, str) and cell[:1] == "=" else cell, 1, 1
)
