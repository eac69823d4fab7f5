"""A whole number y, such as a count, stands for all from y - 1/2 to y + 1/2, and beyond that at a bound."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fmog_cli.arrays import Mask, Matrix, Vector
from fmog_cli.model.columns.continuous import Continuous


@dataclass(frozen=True)
class Integer(Continuous):
    word: ClassVar[str] = "integer"
    half_width: ClassVar[float] = 0.5

    def is_possible(self, values: Vector) -> Mask:
        return super().is_possible(values) & np.equal(values, np.round(values))

    def decode(self, latent: Matrix) -> Vector:
        return super().decode(np.round(latent)) + 0.0  # and no negative zero
