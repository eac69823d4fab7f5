"""The types of a table's columns, and so the map between its values and the latent coordinates."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product
from typing import ClassVar, Protocol, Self

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.model.cells import Cells
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.graph import Graph

_PLAIN = Continuous()


class ColumnType(Protocol):
    """A column is a function of latent coordinates of its own, so it keeps their independences.

    Values are (n_rows,), with NaN at blanks. They are numbers, or positions among the `categories`.
    """

    word: ClassVar[str]  # as a config spells the type

    @property
    def categories(self) -> tuple[str, ...]:
        """Empty for a column of numbers."""

    def fitted(self, values: Vector, weights: Vector | None = None) -> Self:
        """With whatever it takes from the training rows."""

    def coordinates(self, name: str) -> tuple[str, ...]:
        """The names of the latent coordinates of the column `name`."""

    def is_possible(self, values: Vector) -> Mask:
        """Whether a draw could have each value."""

    def encode(self, values: Vector) -> Cells:
        """Where the coordinates lie. A number that no draw could be has a place too, and a word has none."""

    def share(self, values: Vector, n_rows: int) -> Vector:
        """The part of that place's probability that each value gets.

        It is 1 within the column's range. Beyond it, or for a new word, it is half a training row's part.
        """

    def decode(self, latent: Matrix) -> Vector:
        """The value that each row of coordinates gives."""

    def terms(self, name: str) -> tuple[str, ...]:
        """The names of the regressors that the column gives, as a covariate or a parent."""

    def design(self, values: Vector) -> Matrix:
        """Those regressors, (n_rows, n_terms)."""


@dataclass(frozen=True)
class Types:
    """A column that is not in `by_name` is continuous and unbounded. `n_rows` counts the training rows.

    `values` (n_rows, len(names)) have the columns `names`.
    """

    by_name: Mapping[str, ColumnType] = field(default_factory=dict)
    n_rows: int = 0

    def __getitem__(self, name: str) -> ColumnType:
        return self.by_name.get(name, _PLAIN)

    def fitted(self, names: Sequence[str], values: Matrix, weights: Vector | None = None) -> Self:
        typed = {name: column for name, column in zip(names, values.T, strict=True) if name in self.by_name}
        by_name = {name: self[name].fitted(column, weights) for name, column in typed.items()}
        return type(self)(by_name, len(values) if weights is None else round(weights.sum()))

    def coordinates(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(coordinate for name in names for coordinate in self[name].coordinates(name))

    def owners(self, names: Sequence[str]) -> Indices:
        """For each coordinate, the position of its column."""
        return np.repeat(np.arange(len(names)), [len(self[name].coordinates(name)) for name in names])

    def latent_graph(self, graph: Graph) -> Graph:
        """A column's coordinates are a clique, and have its neighbours."""
        by_column = {name: self[name].coordinates(name) for name in graph.nodes}
        within = [edge for coordinates in by_column.values() for edge in combinations(coordinates, 2)]
        between = [edge for a, b in graph.edges for edge in product(by_column[a], by_column[b])]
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
        return np.hstack([self[name].design(values[:, at]) for at, name in enumerate(names)])
