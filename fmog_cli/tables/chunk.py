"""Some rows of a table, which can be written back with their blanks filled."""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fmog_cli.errors import InputError
from fmog_cli.tables.csv.tokens import QUOTABLE, Marks
from fmog_cli.tables.table import Column, Table, TextCells
from fmog_cli.tables.writing import guard

_QUOTE_ME = "\0\n"  # the csv module quotes only the cells that it must


@dataclass(frozen=True, eq=False, kw_only=True)
class Chunk(Table):
    index: Sequence[Callable[[], TextCells]] = ()  # each gives the cells of a leading column with no name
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
        lead = lead or {}
        for name in lead.keys() & self.columns.keys():
            raise InputError(f"{self.source} already has a column {name!r}. Rename it.")
        fills = {self.resolve(name): column for name, column in zip(names, values.T, strict=True)}
        # What a text file already had, such as a telephone number or an @name, must come back as it was.
        passed_on = _guard_equals if self.unit == "line" else guard
        grid = [[*map(passed_on, spell())] for spell in self.index]
        for name, column in self.columns.items():
            cells, rows = column.cells(), column.text_rows
            cells[rows] = [*map(guard if name in fills else passed_on, cells[rows])]
            if name in fills:
                cells[column.blanks] = [_fill(fill, column) for fill in fills[name][column.blanks].tolist()]
            if words := QUOTABLE.intersection(column.texts):
                rows = np.arange(self.n_rows) if name in fills else rows
                cells[rows] = [cell + _QUOTE_ME if cell in words else cell for cell in cells[rows]]
            grid.append(cells.tolist())

        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        if self.is_first and self.has_header:
            writer.writerow([*lead, *[""] * len(self.index), *map(guard, self.names)])
        writer.writerows((*lead.values(), *row) for row in zip(*grid, strict=True))
        return text.getvalue().replace(_QUOTE_ME, "")


def _fill(fill: Any, column: Column) -> object:
    return column.style.spelt(fill) if column.style and Marks().plain(str(fill)) else guard(fill)


def _guard_equals(cell: str) -> object:
    return guard(cell) if cell.lstrip().startswith("=") else cell
