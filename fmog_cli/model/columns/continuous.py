"""A real number, perhaps with bounds. A cell at a bound is an atom, or a reading censored there."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fmog_cli.arrays import Mask, Matrix, Vector
from fmog_cli.model.cells import Cells


@dataclass(frozen=True)
class Continuous:
    """If it `is_declared`, a value that it rules out is a fault in the table. Otherwise it is a surprise."""

    lower: float = -np.inf
    upper: float = np.inf
    is_declared: bool = False

    word: ClassVar[str] = "continuous"
    half_width: ClassVar[float] = 0.0  # of the interval that a value stands for

    @property
    def categories(self) -> tuple[str, ...]:
        return ()

    @property
    def is_plain(self) -> bool:
        """Whether the column is its coordinate."""
        return (self.lower, self.upper, self.half_width) == (-np.inf, np.inf, 0.0)

    def fitted(self, values: Vector) -> Self:
        return self

    def coordinates(self, name: str) -> tuple[str, ...]:
        return (name,)

    def is_possible(self, values: Vector) -> Mask:
        return (values >= self.lower) & (values <= self.upper)

    def encode(self, values: Vector) -> Cells:
        column = values[:, None]
        if self.is_plain:
            return Cells.of(column)
        lower = np.where(column == self.lower, -np.inf, column - self.half_width)
        upper = np.where(column == self.upper, np.inf, column + self.half_width)
        return Cells(lower, upper, np.zeros(1, dtype=np.bool_))

    def decode(self, latent: Matrix) -> Vector:
        return np.clip(latent[:, 0], self.lower, self.upper)

    def terms(self, name: str) -> tuple[str, ...]:
        return (name,)

    def design(self, values: Vector) -> Matrix:
        return values[:, None]
