"""The distribution of a numeric column in each of some rows, given their known cells."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize.elementwise import find_root
from scipy.special import ndtr, ndtri

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.inference.shares import consecutive
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.margin import Margin

_PANELS = np.array([-12, -7, -4, -2, 0, 2, 4, 7, 12.0])  # in standard deviations
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)
_GAUSSIANS_AT_ONCE = 512
_STRAIGHT = Margin(np.array([-1.0, 1.0]), np.ones(2), -1.0, (1e100, 1e100))
_MOST_SUMMED, _LEFT_OUT = 100, 1e-7  # whole numbers, and the probability beyond them at each end


@dataclass(frozen=True)
class Predictive:
    """The column is what its type makes of centre + scale x, where z = T(x) is a mixture of Gaussians.

    The mixture's arrays are (n_rows, n_configs), and `centre` is (n_rows,). T is the `margin`, if any.
    """

    weights: Matrix
    means: Matrix
    sds: Matrix
    margin: Margin | None
    centre: Vector
    scale: float
    column: Continuous

    def typical(self, is_median: bool) -> Vector:
        """What fills a blank. A mean of whole numbers would not be one."""
        return self.quantile(0.5) if is_median or self.column.half_width else self.moments()[0]

    def moments(self) -> tuple[Vector, Vector]:
        """The mean and the standard deviation, each (n_rows,)."""
        means, variances = self.means, self.sds**2
        if self.margin or not self.column.is_plain:
            means, variances = np.zeros((2, *means.shape))
            bounds = (np.array([self.column.lower, self.column.upper]) - self.centre[:, None]) / self.scale
            rows, configs = np.nonzero(self.weights)
            for at in ((rows[at], configs[at]) for at in consecutive(len(rows), _GAUSSIANS_AT_ONCE)):
                gaussians = self.means[at], self.sds[at]
                means[at], variances[at] = _undone_moments(
                    self.margin or _STRAIGHT, *gaussians, bounds[at[0]]
                )
        mean, sd = _mixture_moments(self.weights, means, variances)
        found = self.centre + self.scale * mean, self.scale * sd
        return self._whole_moments(*found) if self.column.half_width else found

    def tails(self, values: Vector) -> tuple[Vector, Vector]:
        """The chances of at most, and of at least, each row's value."""
        cells, rows = self.column.encode(values), np.arange(len(values))
        return self._chance(self._z(cells.upper[:, 0], rows), rows), self._chance(
            self._z(cells.lower[:, 0], rows), rows, -1
        )

    def p_values(self, values: Vector) -> Vector:
        return two_sided(*self.tails(values))

    def quantile(self, probability: float) -> Vector:
        """(n_rows,). T keeps quantiles, and Chebyshev's inequality brackets those of z."""

        def excess(z: Vector, rows: Indices) -> Vector:
            """On the normal scale, where it is nearly linear."""
            return ndtri(np.clip(self._chance(z, rows), 1e-300, 1 - 1e-16)) - ndtri(probability)

        mean, sd = _mixture_moments(self.weights, self.means, self.sds**2)
        reach = sd / np.sqrt(min(probability, 1 - probability)) + 1e-12 * np.abs(mean)
        bracket, rows = (mean - reach, mean + reach), np.arange(len(mean))
        z: Vector = find_root(excess, bracket, args=(rows,), tolerances={"fatol": 1e-10}).x
        return self.column.decode(
            (self.centre + self.scale * (self.margin.undo(z) if self.margin else z))[:, None]
        )

    def _whole_moments(self, mean: Vector, sd: Vector) -> tuple[Vector, Vector]:
        """Sums over the whole numbers where they are few. Elsewhere rounding adds 1/12 to the variance."""
        low, high = self.quantile(_LEFT_OUT), self.quantile(1 - _LEFT_OUT)
        is_summed, (first, second) = high - low <= _MOST_SUMMED, np.zeros((2, len(low)))
        for step in range(int(np.max(high - low, where=is_summed, initial=0))):
            rows = np.flatnonzero(is_summed & (low + step < high))
            beyond = self._chance(self._z(low[rows] + step + 0.5, rows), rows, -1)
            first[rows] += beyond
            second[rows] += (2 * step + 1) * beyond
        variance = np.where(is_summed, np.maximum(second - first**2, 0), sd**2 + 1 / 12)
        return np.where(is_summed, low + first, mean), np.sqrt(variance)

    def _z(self, values: Vector, rows: Indices) -> Vector:
        x = (values - self.centre[rows]) / self.scale
        return self.margin.apply(x) if self.margin else x

    def _chance(self, z: Vector, rows: Indices, side: int = 1) -> Vector:
        """Of being below z, or for `side` -1 above it."""
        each = ndtr(side * (z[:, None] - self.means[rows]) / self.sds[rows])
        chances: Vector = np.minimum(np.vecdot(self.weights[rows], each), 1.0)
        return chances


def two_sided(at_most: Vector, at_least: Vector) -> Vector:
    """Twice the lesser tail."""
    chances: Vector = np.minimum(2 * np.minimum(at_most, at_least), 1.0)
    return chances


def _mixture_moments(weights: Matrix, means: Matrix, variances: Matrix) -> tuple[Vector, Vector]:
    """The mean and standard deviation of each row's mixture."""
    mean = np.vecdot(weights, means)
    return mean, np.sqrt(np.vecdot(weights, variances + (means - mean[:, None]) ** 2))


def _undone_moments(margin: Margin, means: Vector, sds: Vector, bounds: Matrix) -> tuple[Vector, Vector]:
    """The mean and variance of inv(T)(z) within its `bounds` (n, 2), for each of n Gaussians z.

    They are by Gauss-Legendre, on panels that are split wherever inv(T) bends.
    """
    fixed = np.append(margin.heights, margin.apply(np.array(margin.bounds)))
    bends = np.column_stack([np.tile(fixed, (len(means), 1)), margin.apply(bounds)])
    knots = np.clip((bends - means[:, None]) / sds[:, None], _PANELS[0], _PANELS[-1])
    edges = np.sort(np.column_stack([knots, np.tile(_PANELS, (len(means), 1))]))
    gaussian, panel = np.nonzero(np.diff(edges))
    left, right = edges[gaussian, panel, None], edges[gaussian, panel + 1, None]
    t = (left + right) / 2 + (right - left) / 2 * _NODES
    masses, medians = (right - left) * _WEIGHTS * np.exp(-t * t / 2), np.clip(margin.undo(means), *bounds.T)
    x = margin.undo(means[gaussian, None] + sds[gaussian, None] * t)
    x = np.clip(x, bounds[gaussian, :1], bounds[gaussian, 1:]) - medians[gaussian, None]
    total, first, second = (np.bincount(gaussian, np.vecdot(masses, f)) for f in (np.ones_like(x), x, x * x))
    return medians + first / total, np.maximum(second / total - (first / total) ** 2, 0)
