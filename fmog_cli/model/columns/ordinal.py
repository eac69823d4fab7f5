"""Ordered categories are the intervals between thresholds on one coordinate, as in an ordered probit."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.model.columns.categorical import Categorical


@dataclass(frozen=True)
class Ordinal(Categorical):
    """Categories that are numbers act as a regressor by their values."""

    word: ClassVar[str] = "ordinal"

    @property
    def order(self) -> Indices:
        return self.seen[::-1]

    @property
    def n_coordinates(self) -> int:
        return 1

    def terms(self, name: str) -> tuple[str, ...]:
        return super().terms(name) if self.numbers is None else (name,)

    def design(self, values: Vector) -> Matrix:
        if self.numbers is None:
            return super().design(values)
        numbers = np.append(self.numbers, np.average(self.numbers, weights=self.counts))  # the last is `NEW`
        return np.where(np.isnan(values), np.nan, numbers[np.nan_to_num(values).astype(np.int64)])[:, None]
