"""A whole number y, such as a count, stands for all from y - 1/2 to y + 1/2, and beyond that at a bound."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from fmog_cli.arrays import Mask, Matrix, Vector
from fmog_cli.model.cells import Cells
from fmog_cli.model.columns.continuous import Continuous

_NEAR = 10  # a count may well be at a bound that is within so many steps of a training cell


@dataclass(frozen=True)
class Integer(Continuous):
    """A fraction acts as its nearest whole number. `least` is no whole number, so it stops no answer."""

    word: ClassVar[str] = "integer"
    half_width: ClassVar[float] = 0.5

    @property
    def reach(self) -> tuple[float, float]:
        return self.lower, self.upper

    def fitted(self, values: Vector) -> Self:
        is_near = (values <= self.lower + _NEAR).any()
        return replace(self, least=-np.inf) if is_near else super().fitted(values)

    def is_possible(self, values: Vector) -> Mask:
        return super().is_possible(values) & np.equal(values, np.round(values))

    def encode(self, values: Vector) -> Cells:
        return super().encode(np.round(values))

    def share(self, values: Vector, n_rows: int) -> Vector:
        return super().share(np.round(values), n_rows)

    def design(self, values: Vector) -> Matrix:
        return super().design(np.round(values))

    def decode(self, latent: Matrix) -> Vector:
        return super().decode(np.round(latent)) + 0.0  # and no negative zero
