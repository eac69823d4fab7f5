"""A mixture's free parameters as one vector."""

from collections.abc import Sequence

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.fitting.logits import Logits
from fmog_cli.model.density import Mixture
from fmog_cli.model.layout import Layout
from fmog_cli.model.pool import Pool


class Coordinates:
    """The pool's means, then its variances and covariances on edges, then the logits of the weights."""

    def __init__(
        self, layout: Layout, adjacency: Mask, coupled: Sequence[tuple[int, ...]] = (), n_classes: int = 1
    ) -> None:
        self.layout, self.weights = layout, Logits(layout, coupled, n_classes)
        n_entries, block = layout.n_entries, layout.block[layout.column]
        joined = adjacency | np.eye(layout.n_vars, dtype=bool)
        can_meet = (block[:, None] != block) | (layout.level[:, None] == layout.level)
        free = joined[np.ix_(layout.column, layout.column)] & can_meet
        self.first, self.second = np.nonzero(np.tril(free))  # the two entries of each covariance
        self.is_variance = self.first == self.second
        self.pairs = np.argwhere(np.tril(joined))  # the same, as columns

        self.means = slice(0, n_entries)
        self.covariances = slice(n_entries, n_entries + len(self.first))
        self.logits = slice(self.covariances.stop, self.covariances.stop + self.weights.size)
        self.size: int = self.logits.stop

        self.place = np.zeros((n_entries, n_entries), dtype=np.int64)  # of each covariance in the vector
        self.place[self.first, self.second] = np.arange(self.size)[self.covariances]

    def point(self, mixture: Mixture) -> Vector:
        covariances = mixture.pool.covariance[self.first, self.second]
        return np.concatenate([mixture.pool.mean, covariances, self.weights.of(mixture.indicators)])

    def mixture(self, point: Vector) -> Mixture:
        covariance = np.zeros(self.place.shape)
        covariance[self.first, self.second] = covariance[self.second, self.first] = point[self.covariances]
        return Mixture(
            Pool(self.layout, point[self.means], covariance), self.weights.indicators(point[self.logits])
        )

    def tied(self, d_covariance: Matrix) -> Vector:
        """The gradient in the free covariances, each of which stands twice in the symmetric matrix."""
        return d_covariance[self.first, self.second] * np.where(self.is_variance, 1.0, 2.0)

    def leading_levels(self) -> Indices:
        """For each mean and covariance, the level of the first block that it belongs to, or else -1."""
        of_entry = np.where(self.layout.column < self.layout.sizes[0], self.layout.level, -1)
        return np.append(of_entry, of_entry[self.second])
