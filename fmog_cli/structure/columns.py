"""What the tests take, and what they give.

A column is a vector (n_rows,) of numbers, or a matrix (n_rows, width) that takes the linear kernel. For the
indicators of a nominal column's categories that is the delta kernel, which is 1 where two rows agree.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.errors import InputError

MAX_CATEGORIES = 100
MIN_ROWS = 6  # or groups: the third moment under shuffles averages over six distinct ones

Column = NDArray[Any]
Progress = Callable[[int], object]


class Evidence(NamedTuple):
    """Each is (n_pairs,), in the order of `itertools.combinations`. Strengths are from 0 to 1."""

    statistics: Vector
    p_values: Vector
    strengths: Vector


@dataclass(frozen=True)
class Sample:
    """Columns, and where each is `known` (n_vars, n_rows). The other fields are those of `Rows`."""

    columns: Sequence[Column]
    known: Mask
    weights: Vector
    is_survey: bool = False
    groups: Indices | None = None
    times: Vector | None = None

    @property
    def frequencies(self) -> Vector:
        """How many observations each row is."""
        return np.ones(len(self.weights)) if self.is_survey else self.weights

    @cached_property
    def units(self) -> Indices:
        """For each row, the number from 0 of its group, or else its own."""
        if self.groups is None:
            return np.arange(len(self.weights))
        return np.unique(self.groups, return_inverse=True)[1]

    @cached_property
    def dates(self) -> Indices:
        """For each row, the number from 0 of its time."""
        return np.unique(np.asarray(self.times), return_inverse=True)[1]

    def has(self, n_rows: int = MIN_ROWS) -> bool:
        """Whether it counts for so many rows, and has enough groups if it has any."""
        return self.weights.sum() >= n_rows and (self.groups is None or self.units.max() + 1 >= MIN_ROWS)

    def complete(self, members: Sequence[int]) -> "Sample":
        """Those columns, in the rows that have them all."""
        part = replace(self, columns=[self.columns[at] for at in members], known=self.known[list(members)])
        kept = np.flatnonzero(part.known.all(axis=0))
        return part if len(kept) == len(self.weights) else part.rows(kept)

    def rows(self, kept: Indices | Mask) -> "Sample":
        """Sampling weights get Kish's size anew, (sum w)^2 / sum w^2, and are none if they are all equal."""
        weights = self.weights[kept]
        if self.is_survey and len(weights):
            weights = weights / weights.max()
            weights *= weights.sum() / (weights @ weights)
        groups = None if self.groups is None else self.groups[kept]
        times = None if self.times is None else self.times[kept]
        is_survey = self.is_survey and bool(np.any(weights != 1))
        return Sample([x[kept] for x in self.columns], self.known[:, kept], weights, is_survey, groups, times)

    def half(self, rng: np.random.Generator) -> "Sample":
        """Of the groups, the rows or the individuals that frequencies count, without replacement."""
        if self.groups is None and np.any(self.frequencies != 1):
            counts = np.ceil(self.weights).astype(np.int64)
            weights = self.weights * rng.binomial(counts, 0.5) / counts
            return replace(self, weights=weights).rows(weights > 0)
        order = rng.permutation(self.units.max() + 1)
        return self.rows(order[self.units] < len(order) // 2)


def silent(n_pairs: int) -> None:
    """The `Progress` that tells nobody."""


def tally(column: Vector, weights: Vector) -> tuple[Vector, Vector, Indices]:
    """The distinct values in rising order, the weight of each, and which of them each row has."""
    values, places = np.unique(column, return_inverse=True)
    return values, np.bincount(places, weights).astype(float, copy=False), places


def centred(features: Matrix, weights: Vector) -> Matrix:
    """`features` (rank, n_rows) less their weighted means."""
    return np.asarray(features - (features @ weights / weights.sum())[:, None])


def indicators(name: str, codes: Vector) -> Mask:
    categories = np.unique(codes[~np.isnan(codes)])
    if len(categories) > MAX_CATEGORIES:
        raise InputError(
            f"column {name!r} has {len(categories)} categories, and the tests of independence take at most "
            f"{MAX_CATEGORIES}. Pool the rare ones, or leave it out."
        )
    return np.asarray(codes[:, None] == categories)
