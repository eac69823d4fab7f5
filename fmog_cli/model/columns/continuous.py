"""Real or whole numbers, perhaps with bounds. A cell at a bound is an atom, or a reading censored there."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from fmog_cli.arrays import Mask, Matrix, Vector
from fmog_cli.model.cells import Cells

_NEAR = 10  # a count may well be at a bound that is within so many steps of a training cell


@dataclass(frozen=True)
class Continuous:
    """If it `is_declared`, a value that it rules out is a fault in the table.

    Otherwise a value past a bound stands for the tail from there on, which shrinks as the value moves out.

    A `lower` bound that was only presumed, and that no training cell reached, may be no value of the column:
    no animal weighs 0. A cell at or past it then stands only for itself, and answers stop at `least`, part
    of the way to the least training cell. They stop at `most` too, such as the 100 of a percentage.
    """

    lower: float = -np.inf
    upper: float = np.inf
    is_declared: bool = False
    least: float = -np.inf
    most: float = np.inf

    word: ClassVar[str] = "continuous"
    half_width: ClassVar[float] = 0.0  # of the interval that a value stands for

    @property
    def categories(self) -> tuple[str, ...]:
        return ()

    @property
    def is_plain(self) -> bool:
        """Whether the column is its coordinate."""
        return (self.lower, self.upper, self.half_width) == (-np.inf, np.inf, 0.0)

    @property
    def wording(self) -> str:
        """Of its bounds, if it has any."""
        ends = ("from", self.lower), ("to" if self.lower > -np.inf else "up to", self.upper)
        return " ".join(f"{word} {end:.15g}" for word, end in ends if np.isfinite(end))

    @property
    def reach(self) -> tuple[float, float]:
        """The least and the greatest answer."""
        return max(self.lower, self.least), min(self.upper, self.most)

    def fitted(self, values: Vector, weights: Vector | None = None) -> Self:
        smallest = float(np.min(values, where=~np.isnan(values), initial=np.inf))
        is_unreached = -np.inf < self.lower < smallest < np.inf and not self.is_declared
        # One digit gives no cell away, and 1 / e makes it no round number, which a real cell might be.
        gap = float(f"{smallest - self.lower:.1g}") if is_unreached else 0.0
        return replace(self, least=self.lower + gap / np.e if is_unreached else -np.inf)

    def coordinates(self, name: str) -> tuple[str, ...]:
        return (name,)

    def is_possible(self, values: Vector) -> Mask:
        return (values >= self.lower) & (values <= self.upper)

    def encode(self, values: Vector) -> Cells:
        column = values[:, None]
        if self.is_plain:
            return Cells.of(column)
        is_tail = column <= self.lower if self.least == -np.inf else column == self.least
        lower = np.where(is_tail, -np.inf, column - self.half_width)
        upper = np.where(column >= self.upper, np.inf, column + self.half_width)
        return Cells(lower, upper, np.zeros(1, dtype=np.bool_))

    def share(self, values: Vector, n_rows: int) -> Vector:
        return np.where((values < self.lower) | (values > self.upper), 0.5 / n_rows, 1.0)

    def decode(self, latent: Matrix) -> Vector:
        return np.clip(latent[:, 0], *self.reach)

    def terms(self, name: str) -> tuple[str, ...]:
        return (name,)

    def design(self, values: Vector) -> Matrix:
        return values[:, None]


@dataclass(frozen=True)
class Integer(Continuous):
    """A whole number y, such as a count, stands for all from y - 1/2 to y + 1/2, and beyond that at a bound.

    A fraction acts as its nearest whole number. `least` is no whole number, so it stops no answer.
    """

    word: ClassVar[str] = "integer"
    half_width: ClassVar[float] = 0.5

    @property
    def reach(self) -> tuple[float, float]:
        return self.lower, min(self.upper, self.most)

    def fitted(self, values: Vector, weights: Vector | None = None) -> Self:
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
