"""A coordinate's mean and spread as functions of its regressors: Y = m(x) + s(x) E.

Both come from sums of tables, which are read by linear interpolation. Beyond its knots each goes on as a
straight line. `regressors` map the name of each term to its values (n_rows,).
"""

from collections.abc import Mapping
from itertools import pairwise, product
from math import prod
from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.schema import Schema

Regressors = Mapping[str, Vector]

MEAN = ""  # the regressor of a spread that is the mean's own sum

_Log = Annotated[float, Field(ge=-300, le=300)]


class Smooth(Schema):
    """A line, a curve or a product: `heights` on the grid of each term's `knots`, the last running fastest.

    `penalty` is the prior precision with which it was fitted.
    """

    knots: dict[str, tuple[float, ...]] = Field(min_length=1, max_length=2)
    heights: tuple[float, ...]
    penalty: PositiveFloat

    @model_validator(mode="after")
    def _check_grid(self) -> Self:
        is_rising = all(a < b for knots in self.knots.values() for a, b in pairwise(knots))
        if not is_rising or min(self.shape) < 2 or len(self.heights) != prod(self.shape):
            raise ValueError("a smooth needs rising knots, and a height at each point of their grid")
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.knots.values()))

    def __call__(self, regressors: Regressors, is_clipped: bool) -> Vector:
        if len(self.heights) > 2:
            return np.asarray(self.read(np.array(self.heights), regressors, is_clipped)[0])
        ((name, (low, high)),), (first, last) = self.knots.items(), self.heights  # a line, which is quicker
        values = np.minimum(np.maximum(regressors[name], low), high) if is_clipped else regressors[name]
        return first + (last - first) / (high - low) * (values - low)

    def read(self, table: Matrix, regressors: Regressors, is_clipped: bool = False) -> Matrix:
        """(n_functions, n_rows), from a `table` (n_functions, n_heights) of functions on the grid."""
        sides = []
        for name, knots in zip(self.knots, map(np.array, self.knots.values()), strict=True):
            left = np.searchsorted(knots[1:-1], regressors[name])
            share = (regressors[name] - knots[left]) / np.diff(knots)[left]
            share = share.clip(0, 1) if is_clipped else share
            sides.append([(left, 1 - share), (left + 1, share)])
        grid = table.reshape(-1, *self.shape)
        corners = (zip(*corner, strict=True) for corner in product(*sides))
        return np.asarray(sum(grid[:, *places] * prod(shares) for places, shares in corners))


class Sum(Schema):
    """As a logarithm it keeps within `limits`, a little outside what the training rows had."""

    constant: float
    limits: tuple[_Log, _Log] = (0, 0)
    smooths: tuple[Smooth, ...] = ()

    @property
    def terms(self) -> set[str]:
        return {name for smooth in self.smooths for name in smooth.knots}

    def __call__(self, regressors: Regressors, is_clipped: bool = False) -> Vector:
        parts = (smooth(regressors, is_clipped) for smooth in self.smooths)
        return sum(parts, np.full(len(next(iter(regressors.values()))), self.constant))

    def exponential(self, regressors: Regressors, least: float = -np.inf) -> Vector:
        """Beyond the knots it follows its tangent, down to `least` times its last value."""
        inside = self(regressors, is_clipped=True)
        growth = np.maximum(1 + self(regressors) - inside, least)
        return np.asarray(np.exp(inside.clip(*self.limits)) * growth)


class Curves(Schema):
    """m is the `mean`, or its exponential if that `is_log`. s is the exponential of the `spread`.

    Over the training rows s has a mean square of 1, and E the standard deviation `scale`. Those rows lie
    closer to m than new ones do, so their errors count `optimism` times as large. The `intercept` and the
    slopes, of m and of log s, are averages over them.
    """

    mean: Sum
    is_log: bool = False
    spread: Sum = Sum(constant=0)
    scale: PositiveFloat = 1
    optimism: PositiveFloat = 1
    intercept: float = 0
    slopes: dict[str, float] = Field(default_factory=dict)
    spread_slopes: dict[str, float] = Field(default_factory=dict)

    @property
    def terms(self) -> set[str]:
        return (self.mean.terms | self.spread.terms) - {MEAN}

    @property
    def is_straight(self) -> bool:
        return not self.is_log and all(smooth.shape == (2,) for smooth in self.mean.smooths)

    @property
    def is_plain(self) -> bool:
        return self.is_straight and not self.spread.smooths

    def means(self, regressors: Regressors) -> Vector:
        return self.mean.exponential(regressors) if self.is_log else self.mean(regressors)

    def spreads(self, regressors: Regressors) -> Vector:
        """They never shrink beyond the training rows."""
        if MEAN in self.spread.terms:
            regressors = {**regressors, MEAN: self.mean(regressors)}
        return self.spread.exponential(regressors, least=1)
