"""A mixture's free parameters as one vector."""

from itertools import pairwise

import numpy as np

from fmog_cli.arrays import Mask, Matrix, Vector
from fmog_cli.model.density import Mixture
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.layout import Layout
from fmog_cli.model.pool import Pool


class Coordinates:
    """The pool's means, then its variances and covariances on edges, then the logits of the weights.

    It is for layouts with one indicator a column, so entries and levels are the same thing.
    """

    def __init__(self, layout: Layout, adjacency: Mask) -> None:
        self.layout = layout
        n_entries = layout.n_entries
        free = adjacency[np.ix_(layout.column, layout.column)] | np.eye(n_entries, dtype=bool)
        self.first, self.second = np.nonzero(np.tril(free))  # the two entries of each covariance
        self.is_variance = self.first == self.second
        self.pairs = np.argwhere(
            np.tril(adjacency | np.eye(layout.n_vars, dtype=bool))
        )  # the same, as columns

        self.size = 2 * n_entries + len(self.first)
        self.means = slice(0, n_entries)
        self.covariances = slice(n_entries, -n_entries)
        self.logits = slice(-n_entries, None)

        self.place = np.zeros((n_entries, n_entries), dtype=np.int64)  # of each covariance in the vector
        self.place[self.first, self.second] = np.arange(self.size)[self.covariances]
        self._bounds = np.cumsum((0, *layout.levels))

    def point(self, mixture: Mixture) -> Vector:
        covariances = mixture.pool.covariance[self.first, self.second]
        return np.concatenate([mixture.pool.mean, covariances, *mixture.indicators.log_weights])

    def mixture(self, point: Vector) -> Mixture:
        covariance = np.zeros(self.place.shape)
        covariance[self.first, self.second] = covariance[self.second, self.first] = point[self.covariances]
        log_weights = self.log_weights(point)
        indicators = Indicators.independent(log_weights[a:b] for a, b in pairwise(self._bounds))
        return Mixture(Pool(self.layout, point[self.means], covariance), indicators)

    def log_weights(self, point: Vector) -> Vector:
        """(n_entries,), normalised within each column."""
        logits = point[self.logits]
        log_totals: Vector = np.logaddexp.reduceat(logits, self._bounds[:-1])
        return logits - log_totals[self.layout.column]

    def tied(self, d_covariance: Matrix) -> Vector:
        """The gradient in the free covariances, each of which stands twice in the symmetric matrix."""
        return d_covariance[self.first, self.second] * np.where(self.is_variance, 1.0, 2.0)
