"""What ordinal and nominal columns share: categories that thresholds part, one coordinate after another.

The categories that were seen stand in some `order`. Coordinate j is above its one threshold for the j-th of
them, and below it for any later one. The last coordinate has a threshold between each two that are left, with
the earlier above. Coordinates after the one that settles a category are blank.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import ClassVar, Self

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.model.cells import Cells


@dataclass(frozen=True)
class Categorical(ABC):
    """A value is a position among the `categories`, or at most `NEW`. `counts` are the training rows'."""

    categories: tuple[str, ...]
    counts: tuple[int, ...] = ()
    thresholds: tuple[tuple[float, ...], ...] = ()  # rising, for each coordinate

    word: ClassVar[str]
    NEW: ClassVar[float] = -1.0

    @property
    @abstractmethod
    def order(self) -> Indices: ...

    @property
    @abstractmethod
    def n_coordinates(self) -> int: ...

    @cached_property
    def seen(self) -> Indices:
        return np.flatnonzero(self.counts)

    @cached_property
    def numbers(self) -> Vector | None:
        """The categories as numbers, if they all are."""
        try:
            numbers = np.array([float(category) for category in self.categories])
        except ValueError:
            return None
        return numbers if np.isfinite(numbers).all() and len(set(numbers)) == len(numbers) else None

    def fitted(self, values: Vector) -> Self:
        """With the thresholds at which standard normal coordinates give the rows' frequencies."""
        counts = np.bincount(values[values >= 0].astype(np.int64), minlength=len(self.categories))
        counted = replace(self, counts=tuple(counts.tolist()))
        left = np.cumsum(counts[counted.order][::-1])[::-1]  # at each place in the order, and after it
        last = counted.n_coordinates - 1
        below = [left[j + 1 : None if j == last else j + 2][::-1] / left[j] for j in range(last + 1)]
        return replace(counted, thresholds=tuple(tuple(map(NormalDist().inv_cdf, own)) for own in below))

    def coordinates(self, name: str) -> tuple[str, ...]:
        if self.n_coordinates == 1:
            return (name,)
        return tuple(f"{name}={self.categories[code]}" for code in self.order[: self.n_coordinates])

    def positions(self, values: Vector) -> Indices:
        """With -1 for blanks and new categories."""
        return np.fmax(values, self.NEW).astype(np.int64)

    def is_possible(self, values: Vector) -> Mask:
        return np.isin(values, self.seen)

    def places(self, values: Vector) -> Vector:
        """Where each value stands among the positions of the categories, and NaN if nowhere."""
        return np.where(self.is_possible(values), values, np.nan)

    def share(self, values: Vector, n_rows: int) -> Vector:
        return np.where(np.isnan(values) | self.is_possible(values), 1.0, 0.5 / n_rows)

    def classes(self, values: Vector) -> Indices:
        """(n_rows, n_coordinates), how many thresholds lie below each coordinate, and -1 if it is blank."""
        places = np.full(len(self.categories) + 1, -1)
        places[self.order] = np.arange(len(self.order))
        later = places[self.positions(values), None] - np.arange(self.n_coordinates)
        return np.where(later < 0, -1, np.maximum([len(own) for own in self.thresholds] - later, 0))

    def encode(self, values: Vector) -> Cells:
        classes = self.classes(values).T
        pairs = list(zip(self.thresholds, classes, strict=True))
        lower = [np.array([-np.inf, *cuts, np.nan])[at] for cuts, at in pairs]
        upper = [np.array([*cuts, np.inf, np.nan])[at] for cuts, at in pairs]
        return Cells(np.column_stack(lower), np.column_stack(upper), np.ones(len(classes), dtype=np.bool_))

    def decode(self, latent: Matrix) -> Vector:
        place = np.zeros(len(latent), dtype=np.int64)
        for j, own in enumerate(self.thresholds):
            place += (place == j) * (len(own) - np.searchsorted(own, latent[:, j]))
        return self.order[place].astype(np.float64)

    def terms(self, name: str) -> tuple[str, ...]:
        """An indicator for each category but the first."""
        return tuple(f"{name}={self.categories[code]}" for code in self.seen[1:])

    def design(self, values: Vector) -> Matrix:
        """A category that was never seen counts as the average one."""
        shares = np.array(self.counts)[self.seen[1:]] / sum(self.counts)
        indicators = np.where(self.is_possible(values)[:, None], values[:, None] == self.seen[1:], shares)
        return np.where(np.isnan(values)[:, None], np.nan, indicators)
