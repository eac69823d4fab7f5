"""What the tests take, and what they give.

A column is a vector (n_rows,) of numbers, or a matrix (n_rows, width) that takes the linear kernel. For the
indicators of a nominal column's categories that is the delta kernel, which is 1 where two rows agree.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.errors import InputError

MAX_CATEGORIES = 100

Column = NDArray[Any]
Progress = Callable[[int], object]


class Evidence(NamedTuple):
    """Each is (n_pairs,), in the order of `itertools.combinations`. Strengths are from 0 to 1."""

    statistics: Vector
    p_values: Vector
    strengths: Vector


@dataclass(frozen=True)
class Sample:
    """Columns, where each is `known` (n_vars, n_rows), and the group of each row if rows are dependent."""

    columns: Sequence[Column]
    known: Mask
    groups: Indices | None

    @classmethod
    def of(
        cls,
        values: Matrix,
        names: Sequence[str],
        groups: Indices | None,
        nominal: Collection[str],
        residuals: Mapping[str, Matrix],
    ) -> Self:
        columns, known = list(values.T), ~np.isnan(values.T)
        for at, name in enumerate(names):
            if name in residuals:
                columns[at], known[at] = residuals[name], ~np.isnan(residuals[name]).any(axis=1)
            elif name in nominal:
                columns[at] = _indicators(name, columns[at])
        repeats = groups is not None and len(np.unique(groups)) < len(groups)
        return cls(columns, known, groups if repeats else None)

    @property
    def n_rows(self) -> int:
        return int(self.known.shape[1])

    def complete(self, members: Sequence[int]) -> "Sample":
        """Those columns, in the rows that have them all."""
        known = self.known[list(members)]
        return Sample([self.columns[at] for at in members], known, self.groups).rows(
            np.asarray(known.all(axis=0))
        )

    def rows(self, kept: Mask) -> "Sample":
        if kept.all():
            return self
        groups = None if self.groups is None else self.groups[kept]
        return Sample([column[kept] for column in self.columns], self.known[:, kept], groups)

    def units(self) -> Indices:
        """For each row, the number from 0 of its group, or else its own."""
        return (
            np.arange(self.n_rows) if self.groups is None else np.unique(self.groups, return_inverse=True)[1]
        )

    def drawn(self, share: float, rng: np.random.Generator) -> "Sample":
        """That share of the rows, or of the groups, without replacement."""
        units = self.units()
        order = rng.permutation(units.max() + 1)
        return self.rows(order[units] < int(share * len(order)))


def _indicators(name: str, codes: Vector) -> Mask:
    categories = np.unique(codes[~np.isnan(codes)])
    if len(categories) > MAX_CATEGORIES:
        raise InputError(
            f"column {name!r} has {len(categories)} categories, and the tests of independence take at most "
            f"{MAX_CATEGORIES}. Pool the rare ones, or leave it out."
        )
    indicators: Mask = codes[:, None] == categories
    return indicators
