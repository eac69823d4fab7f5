"""Ordered categories are the intervals between thresholds on one coordinate, as in an ordered probit."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.model.columns.categorical import Categorical


@dataclass(frozen=True)
class Ordinal(Categorical):
    """Categories that are numbers act as a regressor by their values.

    So does a new number. It has no position, so it is kept in how far its value lies below `NEW`.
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
        if self.numbers is None:
            return np.full(len(numbers), self.NEW)
        depths: Vector = np.exp(np.arcsinh(numbers - self.numbers[0]))  # positive, and one for each number
        return self.NEW - np.nan_to_num(depths)

    def terms(self, name: str) -> tuple[str, ...]:
        return super().terms(name) if self.numbers is None else (name,)

    def design(self, values: Vector) -> Matrix:
        if self.numbers is None:
            return super().design(values)
        numbers = np.append(self.numbers, np.average(self.numbers, weights=self.counts))  # the last is `NEW`
        found, is_number = numbers[self.positions(values)], values < self.NEW
        found[is_number] = numbers[0] + np.sinh(np.log(self.NEW - values[is_number]))
        return np.where(np.isnan(values), np.nan, found)[:, None]
