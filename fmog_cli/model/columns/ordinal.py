"""Ordered categories are the intervals between thresholds on one coordinate, as in an ordered probit."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import ndtr, ndtri

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.model.cells import Cells
from fmog_cli.model.columns.categorical import Categorical

_DEPTH = 1000.0  # more than the arcsinh of any number


@dataclass(frozen=True)
class Ordinal(Categorical):
    """Where the categories are numbers, any other number acts by its value too.

    One between two categories stands for an interval between theirs. One beyond them all stands for a tail,
    which starts further out the further it is. It has no position, so its value keeps it, far below `NEW`.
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
        chances = np.r_[0, ndtr(cuts / unit), 1]
        for ends, of_seen in (cells.lower, chances[:-1]), (cells.upper, chances[1:]):
            ends[is_new, 0] = unit * ndtri(np.interp(self._heights(new), self._rungs, of_seen)) + self.moves(
                new
            )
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
        return np.where(values == self.NEW, average, self._numbers_of(values))[:, None]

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
        return self._numbers_of(values) * (1 if self.numbers[0] < self.numbers[-1] else -1)

    def _numbers_of(self, values: Vector) -> Vector:
        """NaN for blanks and words."""
        assert self.numbers is not None
        numbers, is_new = np.append(self.numbers, np.nan)[self.positions(values)], values < self.NEW
        numbers[is_new] = self.numbers[0] + np.sinh(self.NEW - values[is_new] - _DEPTH)
        return numbers
