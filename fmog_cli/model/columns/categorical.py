"""Nominal and ordinal columns: categories that thresholds part, one coordinate after another.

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
from scipy.special import ndtr, ndtri

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.model.cells import Cells

MOST_COORDINATES = 39
FEWEST_ROWS = 10  # of a category, for it to have a coordinate. The rarest share the last one.
_MOST_SHARING = 5  # categories of several rows, past which they too get one each
_DEPTH = 1000.0  # more than the arcsinh of any number


@dataclass(frozen=True)
class Categorical(ABC):
    """A value is a position among the `categories`, or at most `NEW`. `counts` are the rows', by weight."""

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

    def fitted(self, values: Vector, weights: Vector | None = None) -> Self:
        """With the thresholds at which standard normal coordinates give the rows' frequencies."""
        totals = np.bincount(self.positions(values) + 1, weights, len(self.categories) + 1)[1:]
        counts = np.maximum(np.rint(totals), totals > 0).astype(np.int64)
        counted = replace(self, counts=tuple(counts.tolist()), thresholds=())
        left = np.cumsum(counts[counted.order][::-1])[::-1]  # at each place in the order, and after it
        last = counted.n_coordinates - 1
        below = [left[j + 1 : None if j == last else j + 2][::-1] / left[j] for j in range(last + 1)]
        return replace(counted, thresholds=tuple(tuple(map(NormalDist().inv_cdf, row)) for row in below))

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
        return np.where(later < 0, -1, np.maximum([len(cuts) for cuts in self.thresholds] - later, 0))

    def encode(self, values: Vector) -> Cells:
        classes = self.classes(values).T
        pairs = list(zip(self.thresholds, classes, strict=True))
        lower = [np.array([-np.inf, *cuts, np.nan])[at] for cuts, at in pairs]
        upper = [np.array([*cuts, np.inf, np.nan])[at] for cuts, at in pairs]
        return Cells(np.column_stack(lower), np.column_stack(upper), np.ones(len(classes), dtype=np.bool_))

    def decode(self, latent: Matrix) -> Vector:
        place = np.zeros(len(latent), dtype=np.int64)
        for j, cuts in enumerate(self.thresholds):
            place += (place == j) * (len(cuts) - np.searchsorted(cuts, latent[:, j]))
        return self.order[place].astype(np.float64)

    def terms(self, name: str) -> tuple[str, ...]:
        """An indicator for each category but the first."""
        return tuple(f"{name}={self.categories[code]}" for code in self.seen[1:])

    def design(self, values: Vector) -> Matrix:
        """A category that was never seen counts as the average one."""
        shares = np.array(self.counts)[self.seen[1:]] / sum(self.counts)
        indicators = np.where(self.is_possible(values)[:, None], values[:, None] == self.seen[1:], shares)
        return np.where(np.isnan(values)[:, None], np.nan, indicators)


@dataclass(frozen=True)
class Nominal(Categorical):
    """Unordered categories, commonest first, with a coordinate each that asks: this one, or a rarer one?

    Of two categories, the second is above the threshold, as in a probit.
    """

    word: ClassVar[str] = "nominal"

    @property
    def order(self) -> Indices:
        if len(self.seen) == 2:
            return self.seen[::-1]
        return np.argsort(np.negative(self.counts), kind="stable")[: len(self.seen)]

    @property
    def n_coordinates(self) -> int:
        if self.thresholds:  # as they were fitted
            return len(self.thresholds)
        n_common = sum(count >= min(FEWEST_ROWS, sum(self.counts) / 10) for count in self.counts)
        if (n_several := sum(count > 1 for count in self.counts)) > n_common + _MOST_SHARING:
            n_common = n_several
        return max(min(n_common, len(self.seen) - 1, MOST_COORDINATES), 1)


@dataclass(frozen=True)
class Ordinal(Categorical):
    """Ordered categories are the intervals between thresholds on one coordinate, as in an ordered probit.

    Where they are numbers, any other number acts by its value too. One between two categories stands for an
    interval between theirs. One beyond them all stands for a tail, which starts further out the further it
    is. It has no position, so its value keeps it, far below `NEW`.
    """

    word: ClassVar[str] = "ordinal"

    @property
    def order(self) -> Indices:
        return self.seen[::-1]

    @property
    def n_coordinates(self) -> int:
        return 1

    def new(self, numbers: Vector) -> Vector:
        """The values of new categories, from their `numbers`, which are NaN for words."""
        first = np.nan if self.numbers is None else self.numbers[0]
        return self.NEW - np.where(np.isfinite(numbers - first), _DEPTH + np.arcsinh(numbers - first), 0)

    def places(self, values: Vector) -> Vector:
        if self._rungs is None:
            return super().places(values)
        return np.interp(self._heights(values), self._rungs, self.seen, -1, len(self.categories))

    def moves(self, values: Vector) -> Vector:
        """How far beyond the end category's interval a number's lies, which is 0 within the range.

        A standard deviation of the numbers is one of the coordinate. Regressors or rare categories can upset
        that, so the slope stays near the thresholds' own. Like a margin's tail, a move grows as a logarithm.
        """
        if (rungs := self._rungs) is None:
            return np.zeros(len(values))
        heights, span, (cuts,) = self._heights(values), np.ptp(rungs), self.thresholds
        slope = np.ptp(cuts) / np.ptp(rungs[1:] + rungs[:-1]) * 2 if len(cuts) > 1 else 2 / span
        sd = np.sqrt(np.cov(rungs, aweights=np.take(self.counts, self.seen), bias=True))
        excess = np.nan_to_num(heights - np.clip(heights, rungs[0], rungs[-1]))
        return np.asarray(np.clip(1 / sd, slope, 1.5 * slope) * span * np.arcsinh(excess / span))

    def encode(self, values: Vector) -> Cells:
        cells = super().encode(values)
        if self._rungs is None or not (is_new := ~np.isnan(values) & cells.is_blank[:, 0]).any():
            return cells
        new, cuts = values[is_new], np.array(self.thresholds[0])
        unit = max(np.abs(cuts).max() / 3, 1)  # so that no chance rounds to 1
        chances, heights = np.r_[0, ndtr(cuts / unit), 1], self._heights(new)
        for ends, of_seen in (cells.lower, chances[:-1]), (cells.upper, chances[1:]):
            ends[is_new, 0] = unit * ndtri(np.interp(heights, self._rungs, of_seen)) + self.moves(new)
        return cells

    def share(self, values: Vector, n_rows: int) -> Vector:
        shares = super().share(values, n_rows)
        if self._rungs is None or (shares == 1).all():
            return shares
        beyond = (0.5 / self.counts[code] for code in self.seen[[0, -1]])
        of_numbers = np.interp(self._heights(values), self._rungs, np.ones(len(self.seen)), *beyond)
        return np.where(np.isnan(of_numbers), shares, of_numbers)

    def terms(self, name: str) -> tuple[str, ...]:
        return super().terms(name) if self.numbers is None else (name,)

    def design(self, values: Vector) -> Matrix:
        if self.numbers is None:
            return super().design(values)
        average = np.average(self.numbers, weights=self.counts)
        return np.where(values == self.NEW, average, self.numbers_of(values))[:, None]

    @cached_property
    def _rungs(self) -> Vector | None:
        """The `_heights` of the categories that were seen, if they are numbers in rising or falling order."""
        if self.numbers is None or len(self.seen) < 2:
            return None
        rungs = self._heights(self.seen.astype(np.float64))
        return rungs if (np.diff(rungs) > 0).all() else None

    def _heights(self, values: Vector) -> Vector:
        """Their numbers, with the sign that makes them rise with the coordinate."""
        assert self.numbers is not None
        return self.numbers_of(values) * (1 if self.numbers[0] < self.numbers[-1] else -1)

    def numbers_of(self, values: Vector) -> Vector:
        """NaN for blanks and words."""
        assert self.numbers is not None
        numbers, is_new = np.append(self.numbers, np.nan)[self.positions(values)], values < self.NEW
        numbers[is_new] = self.numbers[0] + np.sinh(self.NEW - values[is_new] - _DEPTH)
        return numbers
