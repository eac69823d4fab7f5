"""The kinds of exact rule. Each says what one `column` must be, given some `sources`.

`sources` (n_rows, n_sources) are numbers, or the positions of words. `cells` (n_rows,) are its values.
"""

from abc import abstractmethod
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from fmog_cli.arrays import Mask, Matrix, Vector
from fmog_cli.model.columns.recording import on_step
from fmog_cli.schema import Schema


class Rule(Schema):
    """`step` is that of the column's cells."""

    column: str
    sources: tuple[str, ...] = Field(min_length=1)
    step: PositiveFloat = 1.0

    @abstractmethod
    def derive(self, sources: Matrix) -> Vector:
        """The column's cells, with NaN where a source is blank."""

    @abstractmethod
    def misses(self, sources: Matrix, cells: Vector) -> Vector:
        """0 where the rule holds or a blank hides it, and else at least 1."""

    @abstractmethod
    def solve(self, at: int, sources: Matrix, cells: Vector) -> Vector:
        """The value of one source that makes the rule hold."""

    def width(self, sources: Matrix) -> Vector:
        """Of the range in which the column's cell lies."""
        return np.full(len(sources), self.step)

    def blanks(self, sources: Matrix) -> Mask:
        """Where the column has no cell."""
        return np.zeros(len(sources), dtype=np.bool_)


class Lookup(Rule):
    """The column is `outputs[i]` where its one source lies above i of the rising `cuts`."""

    rule: Literal["lookup"] = "lookup"
    cuts: tuple[float, ...]
    outputs: tuple[float, ...]

    def derive(self, sources: Matrix) -> Vector:
        outputs = np.take(self.outputs, np.searchsorted(self.cuts, sources[:, 0]))
        return np.where(np.isnan(sources[:, 0]), np.nan, outputs)

    def misses(self, sources: Matrix, cells: Vector) -> Vector:
        return np.where(np.abs(cells - self.derive(sources)) > self.step / 2, 1.0, 0.0)

    def solve(self, at: int, sources: Matrix, cells: Vector) -> Vector:
        run = np.abs(cells[:, None] - self.outputs).argmin(axis=1)
        lows, highs = (np.nextafter(self.cuts, towards) for towards in (np.inf, -np.inf))
        return np.clip(sources[:, 0], np.append(-np.inf, lows)[run], np.append(highs, np.inf)[run])

    @model_validator(mode="after")
    def _check_cuts(self) -> Self:
        if len(self.sources) > 1 or len(self.outputs) != len(self.cuts) + 1 or any(np.diff(self.cuts) <= 0):
            raise ValueError("a lookup needs one source, rising cuts, and an output on each side of them")
        return self


class Skip(Lookup):
    """The column is blank where the output is 1. Elsewhere it is free, so it stays in the density."""

    rule: Literal["skip"] = "skip"  # type: ignore[assignment]

    def misses(self, sources: Matrix, cells: Vector) -> Vector:
        return super().misses(sources, 0 * cells)

    def solve(self, at: int, sources: Matrix, cells: Vector) -> Vector:
        return super().solve(at, sources, 0 * cells)

    def blanks(self, sources: Matrix) -> Mask:
        return np.equal(self.derive(sources), 1)


class Equation(Rule):
    """y = constant + sum_i coefficients[i] x_i, or the same in their logarithms if it `is_product`.

    A cell may be off by half its step, and by the `slack` in that sum that the sources' rounding leaves.
    A factor of 0 makes a product 0, whatever the others are, and a divisor of 0 leaves it blank.
    """

    rule: Literal["equation"] = "equation"
    coefficients: tuple[float, ...]
    constant: float
    is_product: bool = False
    slack: NonNegativeFloat = 0.0

    @property
    def formula(self) -> str:
        pairs = list(zip(self.sources, self.coefficients, strict=True))
        if self.is_product:
            terms = [f"{np.exp(self.constant):.6g}", *(x if c == 1 else f"{x}^{c:.4g}" for x, c in pairs)]
            return f"{self.column} = " + " * ".join(terms).removeprefix("1 * ")
        terms = [f"{self.constant:.6g}"]
        terms += [
            f"{'+-'[c < 0]} {x}" if abs(c) == 1 else f"{'+-'[c < 0]} {abs(c):.4g} {x}" for x, c in pairs
        ]
        return f"{self.column} = " + " ".join(terms).removeprefix("0 ").removeprefix("+ ")

    def derive(self, sources: Matrix) -> Vector:
        cells = self._unlinked(self.constant + self._linked(sources) @ self.coefficients)
        cells[self._is_zero(sources).any(axis=1)] = 0
        return on_step(cells, 10 ** np.floor(np.log10(self.step) - 4))  # without the noise of arithmetic

    def misses(self, sources: Matrix, cells: Vector) -> Vector:
        ratios = np.abs(cells - self.derive(sources)) / (self.width(sources) / 2)
        return np.where(ratios > 1.001, ratios, 0)

    def solve(self, at: int, sources: Matrix, cells: Vector) -> Vector:
        others = np.delete(sources, at, axis=1)
        rest = self._linked(cells) - self.constant - self._linked(others) @ np.delete(self.coefficients, at)
        solved = self._unlinked(rest / self.coefficients[at])
        solved[self._is_zero(cells) & (self.coefficients[at] > 0)] = 0
        return np.where(self._is_zero(others).any(axis=1), sources[:, at], solved)

    def blanks(self, sources: Matrix) -> Mask:
        return np.asarray(self._is_zero(sources) @ np.less(self.coefficients, 0))

    def width(self, sources: Matrix) -> Vector:
        rates = self.derive(sources) if self.is_product else np.ones(len(sources))
        return self.step + 2 * self.slack * rates

    def leeways(self, sources: Matrix) -> Matrix:
        """The width of the range in which each source lies, given the rest."""
        rates = sources / self.derive(sources).clip(self.step)[:, None] if self.is_product else 1.0
        return np.asarray(self.width(sources)[:, None] * np.abs(np.divide(rates, self.coefficients)))

    def _is_zero(self, numbers: Matrix) -> Mask:
        return (numbers <= 0) & self.is_product

    def _linked(self, numbers: Matrix) -> Matrix:
        return np.log(np.maximum(numbers, 1e-100)) if self.is_product else numbers

    def _unlinked(self, sums: Vector) -> Vector:
        return np.exp(np.minimum(sums, 200)) if self.is_product else sums

    @model_validator(mode="after")
    def _check_coefficients(self) -> Self:
        if len(self.coefficients) != len(self.sources) or not all(self.coefficients):
            raise ValueError("an equation needs a coefficient for each source, and none that is 0")
        return self


AnyRule = Annotated[Lookup | Skip | Equation, Field(discriminator="rule")]
