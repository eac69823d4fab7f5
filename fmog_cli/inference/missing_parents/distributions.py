"""A numeric column's distribution in some rows, put together from weighted completions of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.inference.predictive import Predictive, two_sided
from fmog_cli.model.columns.continuous import Continuous


@dataclass(frozen=True)
class Weighted(ABC):
    """It answers as a `Predictive` does. `weights` (n_rows, n_completions) sum to 1 in each row."""

    column: Continuous
    weights: Matrix

    @abstractmethod
    def moments(self) -> tuple[Vector, Vector]: ...

    @abstractmethod
    def quantile(self, probability: float) -> Vector: ...

    @abstractmethod
    def tails(self, values: Vector) -> tuple[Vector, Vector]: ...

    def typical(self, is_median: bool) -> Vector:
        return self.quantile(0.5) if is_median or self.column.half_width else self.moments()[0]

    def p_values(self, values: Vector) -> Vector:
        return two_sided(*self.tails(values))

    def _pooled(self, means: Matrix, sds: Matrix | float) -> tuple[Vector, Vector]:
        mean = np.vecdot(self.weights, means)
        return mean, np.sqrt(np.vecdot(self.weights, sds**2 + (means - mean[:, None]) ** 2))


@dataclass(frozen=True)
class Draws(Weighted):
    """Each completion has one of the `values` (n_rows, n_completions)."""

    values: Matrix

    def moments(self) -> tuple[Vector, Vector]:
        return self._pooled(self.values, 0.0)

    def quantile(self, probability: float) -> Vector:
        return np.quantile(self.values, probability, axis=1, weights=self.weights, method="inverted_cdf")

    def tails(self, values: Vector) -> tuple[Vector, Vector]:
        gaps = values[:, None] - self.values
        at_most, at_least = (np.vecdot(self.weights, np.heaviside(side, 1)) for side in (gaps, -gaps))
        return np.minimum(at_most, 1), np.minimum(at_least, 1)


@dataclass(frozen=True)
class Blend(Weighted):
    """Each completion has a distribution. `parts` has those of some completions, numbered row after row."""

    parts: Sequence[tuple[Indices, Predictive]]

    def moments(self) -> tuple[Vector, Vector]:
        return self._pooled(*self._each(lambda _, part: part.moments()))

    def tails(self, values: Vector) -> tuple[Vector, Vector]:
        at_most, at_least = self._each(lambda rows, part: part.tails(values[rows]))
        return np.vecdot(self.weights, at_most), np.vecdot(self.weights, at_least)

    def quantile(self, probability: float) -> Vector:
        """Chebyshev's inequality brackets it. Where the chance does not cross inside, it is at a bound."""
        from scipy.optimize.elementwise import find_root  # slow to import, and no other answer needs it

        mean, sd = self.moments()
        reach = sd / np.sqrt(min(probability, 1 - probability)) + 2 * self.column.half_width

        def excess(some: Vector, rows: Indices) -> Vector:
            values = mean.copy()
            values[rows] = some
            return self.tails(values - self.column.half_width)[0][rows] - probability

        low, high, rows = mean - reach, mean + reach, np.arange(len(mean))
        found = find_root(excess, (low, high), args=(rows,), tolerances={"fatol": 1e-10})
        latent = np.where(found.success, found.x, np.where(excess(low, rows) > 0, low, high))
        return self.column.decode(latent[:, None])

    def _each(self, ask: Callable[[Indices, Predictive], tuple[Vector, Vector]]) -> tuple[Matrix, Matrix]:
        first, second = np.empty((2, *self.weights.shape))
        for at, part in self.parts:
            first.flat[at], second.flat[at] = ask(at // self.weights.shape[1], part)
        return first, second
