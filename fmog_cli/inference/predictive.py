"""The distribution of a numeric column in each of some rows, given their known cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.inference.univariate.chances import Gaussians, chances, quantiles
from fmog_cli.inference.univariate.moments import plain_moments, undone_moments
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.margin import Margin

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
        return self._whole_moments() if self.column.half_width else self._unrounded_moments()

    def tails(self, values: Vector) -> tuple[Vector, Vector]:
        """The chances of at most, and of at least, each row's value."""
        cells = self.column.encode(values)
        return self._chances(cells.upper, 1.0)[:, 0], self._chances(cells.lower, -1.0)[:, 0]

    def p_values(self, values: Vector) -> Vector:
        return two_sided(*self.tails(values))

    def quantile(self, probability: float) -> Vector:
        """(n_rows,). T keeps quantiles."""
        z = quantiles(self._mixtures, probability)
        x = self.margin.undo(z) if self.margin else z
        return self.column.decode((self.centre + self.scale * x)[:, None])

    @cached_property
    def _mixtures(self) -> Gaussians:
        return Gaussians(*(np.ascontiguousarray(part) for part in (self.weights, self.means, self.sds)))

    def _unrounded_moments(self) -> tuple[Vector, Vector]:
        if self.margin or not self.column.is_plain:
            bounds = (np.array(self.column.reach) - self.centre[:, None]) / self.scale
            mean, variance = undone_moments(self._mixtures, self.margin, bounds)
        else:
            mean, variance = plain_moments(self._mixtures)
        return self.centre + self.scale * mean, self.scale * np.sqrt(variance)

    def _whole_moments(self) -> tuple[Vector, Vector]:
        """Sums over the whole numbers where they are few. Elsewhere rounding adds 1/12 to the variance."""
        low, high = self.quantile(_LEFT_OUT), self.quantile(1 - _LEFT_OUT)
        is_summed = high - low <= _MOST_SUMMED
        steps = np.arange(np.max(high - low, where=is_summed, initial=0))
        halves = low[:, None] + steps + 0.5
        halves[~is_summed[:, None] | (halves > high[:, None])] = np.nan
        beyond = np.nan_to_num(self._chances(halves, -1.0))
        first, second = beyond.sum(axis=1), beyond @ (2 * steps + 1)
        mean, variance = low + first, np.maximum(second - first**2, 0)
        if not is_summed.all():
            unrounded, sd = self._unrounded_moments()
            mean, variance = np.where(is_summed, (mean, variance), (unrounded, sd**2 + 1 / 12))
        return mean, np.sqrt(variance)

    def _chances(self, values: Matrix, side: float) -> Matrix:
        """Of being below each of a row's `values` before any rounding, or for `side` -1 above it."""
        x = (values - self.centre[:, None]) / self.scale
        return chances(self._mixtures, self.margin.apply(x) if self.margin else x, side)


def two_sided(at_most: Vector, at_least: Vector) -> Vector:
    """Twice the lesser tail."""
    p_values: Vector = np.minimum(2 * np.minimum(at_most, at_least), 1.0)
    return p_values
