"""The distribution of one column in each of some rows, given their known cells."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.inference.univariate.chances import Gaussians, chances, quantiles
from fmog_cli.inference.univariate.moments import undone_moments
from fmog_cli.model.columns.categorical import Categorical, Ordinal
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.columns.types import ColumnType
from fmog_cli.model.margin import Margin

_MOST_SUMMED, _LEFT_OUT = 100, 1e-7  # whole numbers, and the probability beyond them at each end
_FAR, _ROUNDS = 50, 3


@dataclass(frozen=True)
class Numeric(ABC):
    """Of a column of numbers. Each row is a mixture, whose `weights` (n_rows, n_parts) sum to 1."""

    column: Continuous
    weights: Matrix

    @abstractmethod
    def moments(self) -> tuple[Vector, Vector]:
        """The mean and the standard deviation."""

    @abstractmethod
    def quantile(self, probability: float) -> Vector: ...

    @abstractmethod
    def chances(self, points: Matrix, side: float) -> Matrix:
        """Of being below each of a row's `points` before any rounding, or for `side` -1 above it."""

    def typical(self, is_median: bool) -> Vector:
        """What fills a blank. A mean of whole numbers would not be one."""
        return self.quantile(0.5) if is_median or self.column.half_width else self.moments()[0]

    def tails(self, values: Vector) -> tuple[Vector, Vector]:
        """The chances of at most, and of at least, each row's value."""
        cells = self.column.encode(values)
        return self.chances(cells.upper, 1.0)[:, 0], self.chances(cells.lower, -1.0)[:, 0]

    def p_values(self, values: Vector) -> Vector:
        return _two_sided(*self.tails(values))


@dataclass(frozen=True)
class Predictive(Numeric):
    """The column is what its type makes of centre + scale x, where z = T(x) is a mixture of Gaussians.

    `centre` is (n_rows,), as `scale` may be, and T is the `margin`, if any. Moments leave out each *sliver*:
    a Gaussian whose mean square distance from the mean is over `_FAR` times the variance, so that all weigh
    under 1 / `_FAR`. The rule is in z, so a column that is only skewed, or mostly at a bound, loses nothing.
    """

    means: Matrix
    sds: Matrix
    margin: Margin | None
    centre: Vector
    scale: Vector | float
    keeps_slivers: bool = False

    def moments(self) -> tuple[Vector, Vector]:
        weights = self.weights
        for _ in range(0 if self.keeps_slivers or weights.shape[1] == 1 else _ROUNDS):
            squares = self.sds**2 + (self.means - np.vecdot(weights, self.means)[:, None]) ** 2
            weights = weights * (squares <= _FAR * np.vecdot(weights, squares)[:, None])
            weights /= weights.sum(axis=1, keepdims=True)
        body = replace(self, weights=weights)
        return body._whole_moments() if self.column.half_width else body._unrounded_moments()

    def quantile(self, probability: float) -> Vector:
        z = quantiles(self._mixtures, probability)
        x = self.margin.undo(z) if self.margin else z
        return self.column.decode((self.centre + self.scale * x)[:, None])

    def chances(self, points: Matrix, side: float) -> Matrix:
        x = (points - self.centre[:, None]) / np.reshape(self.scale, (-1, 1))
        return chances(self._mixtures, self.margin.apply(x) if self.margin else x, side)

    @cached_property
    def _mixtures(self) -> Gaussians:
        return Gaussians(*(np.ascontiguousarray(part) for part in (self.weights, self.means, self.sds)))

    def _unrounded_moments(self) -> tuple[Vector, Vector]:
        if self.margin or not self.column.is_plain:
            bounds = (np.array(self.column.reach) - self.centre[:, None]) / np.reshape(self.scale, (-1, 1))
            mean, variance = undone_moments(self._mixtures, self.margin, bounds)
            sd = np.sqrt(variance)
        else:
            mean, sd = _pooled(self.weights, self.means, self.sds)
        return self.centre + self.scale * mean, self.scale * sd

    def _whole_moments(self) -> tuple[Vector, Vector]:
        """Sums over the whole numbers where they are few. Elsewhere rounding adds 1/12 to the variance."""
        low, high = self.quantile(_LEFT_OUT), self.quantile(1 - _LEFT_OUT)
        is_summed = high - low <= _MOST_SUMMED
        steps = np.arange(np.max(high - low, where=is_summed, initial=0))
        halves = low[:, None] + steps + 0.5
        halves[~is_summed[:, None] | (halves > high[:, None])] = np.nan
        beyond = np.nan_to_num(self.chances(halves, -1.0))
        first, second = beyond.sum(axis=1), beyond @ (2 * steps + 1)
        mean, variance = low + first, np.maximum(second - first**2, 0)
        if not is_summed.all():
            unrounded, sd = self._unrounded_moments()
            mean, variance = np.where(is_summed, (mean, variance), (unrounded, sd**2 + 1 / 12))
        return mean, np.sqrt(variance)


@dataclass(frozen=True)
class Empirical(Numeric):
    """Each part is one of the `values` (n_rows, n_parts)."""

    values: Matrix

    def moments(self) -> tuple[Vector, Vector]:
        return _pooled(self.weights, self.values, 0.0)

    def quantile(self, probability: float) -> Vector:
        return np.quantile(self.values, probability, axis=1, weights=self.weights, method="inverted_cdf")

    def chances(self, points: Matrix, side: float) -> Matrix:
        is_inside = np.heaviside(side * (points[:, :, None] - self.values[:, None]), 1)
        return np.asarray(np.minimum(np.vecdot(self.weights[:, None], is_inside), 1))


@dataclass(frozen=True)
class Blend(Numeric):
    """Each part has a distribution. `parts` has those of some cells of `weights`, numbered row after row."""

    parts: Sequence[tuple[Indices, Numeric]]

    def moments(self) -> tuple[Vector, Vector]:
        means, sds = np.empty((2, *self.weights.shape))
        for at, part in self.parts:
            means.flat[at], sds.flat[at] = part.moments()
        return _pooled(self.weights, means, sds)

    def quantile(self, probability: float) -> Vector:
        """The parts' own bracket it. Where the chance does not cross inside, it is at a bound."""
        from scipy.optimize.elementwise import find_root  # slow to import, and no other answer needs it

        each = np.empty(self.weights.shape)
        for at, part in self.parts:
            each.flat[at] = part.quantile(probability)
        side, tail = (1.0, probability) if probability <= 0.5 else (-1.0, 1 - probability)
        low = each.min(axis=1) - 2 * self.column.half_width
        high = each.max(axis=1) + 2 * self.column.half_width

        def excess(some: Vector, rows: Indices) -> Vector:
            points = low.copy()
            points[rows] = some
            return np.asarray(side * (self.chances(points[:, None], side)[rows, 0] / tail - 1))

        rows = np.arange(len(low))
        root = find_root(excess, (low, high), args=(rows,), tolerances={"fatol": 1e-10})
        latent = np.where(root.success, root.x, np.where(excess(low, rows) > 0, low, high))
        return self.column.decode(latent[:, None])

    def chances(self, points: Matrix, side: float) -> Matrix:
        each = np.empty((self.weights.size, points.shape[1]))
        for at, part in self.parts:
            each[at] = part.chances(points[at // self.weights.shape[1]], side)
        return _averaged(self.weights, each)


@dataclass(frozen=True)
class Classes:
    """`probabilities` are (n_rows, n_categories). Moments and quantiles are NaN unless those are numbers."""

    column: Categorical
    probabilities: Matrix

    def typical(self, is_median: bool) -> Vector:
        """What fills a blank: the mode."""
        return np.asarray(self.probabilities.argmax(axis=1), dtype=np.float64)

    def moments(self) -> tuple[Vector, Vector]:
        return _pooled(self.probabilities, self._numbers, 0.0)

    def quantile(self, probability: float) -> Vector:
        rising = np.argsort(self._numbers)
        reached = np.cumsum(self.probabilities[:, rising], axis=1) >= probability
        return np.asarray(self._numbers[rising[reached.argmax(axis=1)]])

    def tails(self, values: Vector) -> tuple[Vector, Vector]:
        """In the order of the categories. A number between two has chances between theirs."""
        gaps = self.column.places(values)[:, None] - np.arange(self.probabilities.shape[1])
        at_most, at_least = (np.vecdot(self.probabilities, np.clip(1 + to, 0, 1)) for to in (gaps, -gaps))
        return at_most, at_least

    def p_values(self, values: Vector) -> Vector:
        """Twice the lesser tail or, with no order, the chance of a category that is no likelier."""
        if isinstance(self.column, Ordinal):
            return _two_sided(*self.tails(values))
        chance = np.take_along_axis(self.probabilities, values.astype(np.int64)[:, None], axis=1)
        return np.asarray(np.minimum(np.vecdot(self.probabilities, self.probabilities <= chance), 1.0))

    @property
    def _numbers(self) -> Vector:
        numbers = self.column.numbers
        return np.full(len(self.column.categories), np.nan) if numbers is None else numbers


Distribution = Numeric | Classes


class Conditional(NamedTuple):
    """The `distribution` of a `column` in some `rows`, and whether it rests on draws in each."""

    rows: Indices
    column: int
    distribution: Distribution
    is_drawn: Mask | bool = False


def mixed(kind: ColumnType, weights: Matrix, parts: Sequence[tuple[Indices, Distribution]]) -> Distribution:
    """The mixture of several models' distributions, or of several completions', laid out as in `Blend`."""
    if isinstance(kind, Continuous):
        return Blend(kind, weights, cast(Sequence[tuple[Indices, Numeric]], parts))
    assert isinstance(kind, Categorical)
    each = np.empty((weights.size, len(kind.categories)))
    for at, part in parts:
        each[at] = cast(Classes, part).probabilities
    return Classes(kind, _averaged(weights, each))


def empirical(kind: ColumnType, weights: Matrix, values: Matrix) -> Distribution:
    """That of weighted `values` (n_rows, n_values)."""
    if isinstance(kind, Continuous):
        return Empirical(kind, weights, values)
    assert isinstance(kind, Categorical)
    codes = range(len(kind.categories))
    return Classes(kind, np.column_stack([np.vecdot(weights, values == code) for code in codes]))


def _averaged(weights: Matrix, each: Matrix) -> Matrix:
    return np.asarray(np.einsum("rp,rpc->rc", weights, each.reshape(*weights.shape, -1)))


def _pooled(weights: Matrix, means: Matrix, sds: Matrix | float) -> tuple[Vector, Vector]:
    mean = np.vecdot(weights, means)
    return mean, np.sqrt(np.vecdot(weights, sds**2 + (means - mean[:, None]) ** 2))


def _two_sided(at_most: Vector, at_least: Vector) -> Vector:
    return np.asarray(np.minimum(2 * np.minimum(at_most, at_least), 1.0))
