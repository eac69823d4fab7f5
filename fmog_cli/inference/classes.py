"""The distribution of an ordinal or nominal column in each of some rows, given their known cells."""

from dataclasses import dataclass

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.inference.predictive import two_sided
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.columns.ordinal import Ordinal


@dataclass(frozen=True)
class Classes:
    """`probabilities` are (n_rows, n_categories). Moments and quantiles are NaN unless those are numbers."""

    probabilities: Matrix
    column: Categorical

    def typical(self, is_median: bool) -> Vector:
        """What fills a blank: the mode."""
        return np.asarray(self.probabilities.argmax(axis=1), dtype=np.float64)

    def moments(self) -> tuple[Vector, Vector]:
        mean = self.probabilities @ self._numbers
        return mean, np.sqrt(np.vecdot(self.probabilities, (self._numbers - mean[:, None]) ** 2))

    def quantile(self, probability: float) -> Vector:
        rising = np.argsort(self._numbers)
        reached = np.cumsum(self.probabilities[:, rising], axis=1) >= probability
        quantiles: Vector = self._numbers[rising[reached.argmax(axis=1)]]
        return quantiles

    def tails(self, values: Vector) -> tuple[Vector, Vector]:
        """The chances of at most, and of at least, each row's category, in the order of the categories."""
        codes, known = (
            np.arange(self.probabilities.shape[1]),
            np.where(self.column.is_possible(values), 1, np.nan),
        )
        sides = codes <= values[:, None], codes >= values[:, None]
        at_most, at_least = (known * np.vecdot(self.probabilities, side) for side in sides)
        return at_most, at_least

    def p_values(self, values: Vector) -> Vector:
        """Twice the lesser tail or, with no order, the chance of a category that is no likelier."""
        if isinstance(self.column, Ordinal):
            return two_sided(*self.tails(values))
        codes: Indices = values.astype(np.int64)[:, None]
        is_rarer = self.probabilities <= np.take_along_axis(self.probabilities, codes, axis=1)
        chances: Vector = np.minimum(np.vecdot(self.probabilities, is_rarer), 1.0)
        return chances

    @property
    def _numbers(self) -> Vector:
        numbers = self.column.numbers
        return np.full(len(self.column.categories), np.nan) if numbers is None else numbers
