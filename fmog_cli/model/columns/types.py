"""The types of a table's columns, and so the map between its values and the latent coordinates."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product
from typing import Self

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix
from fmog_cli.model.cells import Cells
from fmog_cli.model.columns.base import ColumnType
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.graph import Graph

_PLAIN = Continuous()


@dataclass(frozen=True)
class Types:
    """A column that is not in `by_name` is continuous and unbounded. `n_rows` counts the training rows.

    `values` (n_rows, len(names)) have the columns `names`.
    """

    by_name: Mapping[str, ColumnType] = field(default_factory=dict)
    n_rows: int = 0

    def __getitem__(self, name: str) -> ColumnType:
        return self.by_name.get(name, _PLAIN)

    def fitted(self, names: Sequence[str], values: Matrix) -> Self:
        typed = {name: column for name, column in zip(names, values.T, strict=True) if name in self.by_name}
        return type(self)({name: self[name].fitted(column) for name, column in typed.items()}, len(values))

    def coordinates(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(coordinate for name in names for coordinate in self[name].coordinates(name))

    def owners(self, names: Sequence[str]) -> Indices:
        """For each coordinate, the position of its column."""
        return np.repeat(np.arange(len(names)), [len(self[name].coordinates(name)) for name in names])

    def latent_graph(self, graph: Graph) -> Graph:
        """A column's coordinates are a clique, and have its neighbours."""
        own = {name: self[name].coordinates(name) for name in graph.nodes}
        within = [edge for coordinates in own.values() for edge in combinations(coordinates, 2)]
        between = [edge for a, b in graph.edges for edge in product(own[a], own[b])]
        return Graph.of(self.coordinates(graph.nodes), within + between)

    def is_unseen(self, names: Sequence[str], values: Matrix) -> Mask:
        """Where a known cell is one that no draw could be, such as a new category."""
        is_unseen = np.zeros(values.shape, dtype=np.bool_)
        for at, name in enumerate(names):
            if name in self.by_name:
                is_unseen[:, at] = ~np.isnan(values[:, at]) & ~self[name].is_possible(values[:, at])
        return is_unseen

    def shares(self, names: Sequence[str], values: Matrix) -> Matrix:
        """Each cell's `ColumnType.share`."""
        n_rows = max(self.n_rows, 1)
        return np.column_stack([self[name].share(values[:, at], n_rows) for at, name in enumerate(names)])

    def encode(self, names: Sequence[str], values: Matrix) -> Cells:
        if not self.by_name:
            return Cells.of(values)
        return Cells.side_by_side([self[name].encode(values[:, at]) for at, name in enumerate(names)])

    def terms(self, names: Iterable[str]) -> dict[str, str]:
        """The regressors that these columns give, each with the name of its column."""
        return {term: name for name in names for term in self[name].terms(name)}

    def design(self, names: Sequence[str], values: Matrix) -> Matrix:
        """Those regressors, (n_rows, n_terms)."""
        if not (self.by_name and names):
            return values
        return np.hstack([self[name].design(own) for name, own in zip(names, values.T, strict=True)])
