"""The coordinates of columns with many categories, taken as independent within a level.

Their covariances would be many, and stochastic EM learns those slowly, since nearly every cell lies on the
same side of its threshold. Without them a level needs only its rows' count of each category.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.model.cells import Cells

_PRIOR_ROWS = 0.1  # that each level gets, with the shares of the whole table


class Tallies(NamedTuple):
    """`flags` (n_rows, n_flags) have, for each column, one for each tallied category and one for the rest.

    `columns` numbers each flag's column, `shares` are the whole table's, and `thresholds` the coordinates'.
    """

    flags: Matrix
    columns: Indices
    shares: Vector
    thresholds: Vector

    @classmethod
    def of(cls, cells: Cells, owners: Indices, weights: Vector) -> Self:
        """For coordinates that belong to the columns `owners`, each column's together and in their order."""
        is_above, ends = cells.upper == np.inf, np.flatnonzero(np.diff(owners, append=-1))
        flags = np.insert(is_above, ends + 1, cells.lower[:, ends] == -np.inf, axis=1).astype(np.float64)
        thresholds = np.fmax.reduce(np.where(is_above, cells.lower, cells.upper), initial=np.nan)
        columns, counts = np.insert(owners, ends + 1, owners[ends]), weights @ flags + 0.5
        return cls(
            flags, columns, counts / (counts @ (columns[:, None] == columns)), np.nan_to_num(thresholds)
        )

    def chances(self, counts: Matrix) -> Matrix:
        """Of each flag in levels with these `counts`. Small counts are discounted, and large ones stand.

        A count of one gives up about the share of the counts that are one, as Good and Turing would have it.
        """
        discount = np.minimum(1.3 * np.sum(np.abs(counts - 1) < 0.5) / (np.sum(counts > 0.5) + 1), 0.95)
        kept = np.maximum(counts - discount * np.exp(-np.square(np.maximum(counts - 1.5, 0))), 0)
        is_fellow = self.columns[:, None] == self.columns
        smoothed = kept + ((counts - kept) @ is_fellow + _PRIOR_ROWS) * self.shares
        chances: Matrix = smoothed / (smoothed @ is_fellow)
        return chances

    def means(self, counts: Matrix) -> Matrix:
        """Those of the coordinates that give the same chances, with variances of 1."""
        chances, is_later = self.chances(counts), np.tril(self.columns[:, None] == self.columns)
        is_coordinate = np.diff(self.columns, append=-1) == 0
        means: Matrix = self.thresholds + ndtri((chances / (chances @ is_later))[:, is_coordinate])
        return means
