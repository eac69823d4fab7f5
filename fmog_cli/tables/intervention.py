"""Columns that a user sets, and the cells of a table under that intervention."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fmog_cli.arrays import Matrix
from fmog_cli.errors import InputError, listing
from fmog_cli.model.density import Density
from fmog_cli.tables.coding import Coder
from fmog_cli.tables.table import Table


@dataclass(frozen=True)
class Intervention:
    """`density` is what a model becomes when some inputs are set to these `cells`, which may be none."""

    density: Density
    cells: Mapping[str, object]
    values: Mapping[str, float]

    @classmethod
    def of(cls, density: Density, cells: Mapping[str, object], others: Iterable[str] = ()) -> Self:
        """`others` are the columns that are also given, or predicted."""
        for name in filter(cells.__contains__, others):
            raise InputError(f"{name!r} is set, so it cannot also be given or predicted. Name it once.")
        values = {name: Coder(density.types).value(name, cell) for name, cell in cells.items()}
        for name, value in values.items():
            if density.types.is_unseen([name], np.array([[value]])).item():
                raise InputError(
                    f"the type of {name!r} rules out {cells[name]}. Set it to a value it can have."
                )
        return cls(density.intervened(cells), cells, values)

    def beside(self, given: Mapping[str, object]) -> dict[str, object]:
        """The set cells and the `given` ones, less any covariate that no longer bears on anything."""
        return {name: cell for name, cell in {**given, **self.cells}.items() if name in self.density.inputs}

    def read(self, coder: Coder, table: Table, names: Sequence[str]) -> Matrix:
        """(n_rows, len(names)). The table need not have the columns that are set."""
        values = np.tile([self.values.get(name, np.nan) for name in names], (table.n_rows, 1))
        rest = [at for at, name in enumerate(names) if name not in self.values]
        values[:, rest] = coder.values(table, [names[at] for at in rest])
        return values

    def warnings(self, table: Table | None = None, targets: Sequence[str] = ()) -> list[str]:
        arrows, warnings = self.density.arrows, []
        if idle := [name for name in self.cells if not arrows.descendants([name])]:
            warnings.append(
                f"No arrow leaves {listing(idle)}, so setting it moves no other column. To use its edges, "
                "give it as a known value instead. If it is a cause, fit a model that has it under parents."
            )
        moved = [name for name in arrows.descendants(self.cells) if name not in (*targets, *self.cells)]
        if table and (seen := [name for name in moved if _has_cells(table, name)]):
            warnings.append(
                f"The table has values of {listing(seen)}, which setting {listing(self.cells)} would move. "
                "They are taken as seen after it, and so hide its effect through them. For the total effect, "
                "blank them, or make them targets too."
            )
        return warnings


def _has_cells(table: Table, name: str) -> bool:
    own = table.match(name)
    return own is not None and not table.columns[own].blanks.all()
