"""A model's free parameters as one vector, in named blocks."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool
from fmog_cli.objective.logits import Logits


class Parameters:
    """A point has four blocks, whose slices are `means`, `covariances`, `weights` and `transforms`.

    The covariances are the variances and those on edges, the weights are logits, and the transforms are each
    column's margin and coefficients.
    """

    def __init__(
        self,
        layout: Layout,
        support: Mask,
        coupled: Sequence[tuple[int, ...]] = (),
        n_classes: int = 1,
        n_transform: int = 0,
    ) -> None:
        self.layout, self.logits, n_entries = layout, Logits(layout, coupled, n_classes), layout.n_entries
        free = support[np.ix_(layout.column, layout.column)] & ~layout.between_levels
        self.first, self.second = np.nonzero(np.tril(free))  # the two entries of each covariance
        self.is_variance = self.first == self.second
        self.copies = np.where(self.is_variance, 1.0, 2.0)  # of each in the symmetric matrix
        self._cells = self.first * n_entries + self.second
        self._mirrors = self.second * n_entries + self.first
        self.pairs = np.argwhere(np.tril(support))  # the same, as columns

        sizes = 0, n_entries, len(self.first), self.logits.size, layout.n_vars * n_transform
        ends = np.cumsum(sizes).tolist()
        self.means, self.covariances, self.weights, self.transforms = map(slice, ends, ends[1:])
        self.size = ends[-1]

        self.place = np.full((n_entries, n_entries), -1)  # of each covariance in the vector
        self.place.flat[self._cells] = self.place.flat[self._mirrors] = np.arange(ends[1], ends[2])

    def point(self, mixture: Mixture, transforms: Matrix) -> Vector:
        pool, logits = mixture.pool, self.logits.of(mixture.indicators)
        return np.concatenate([pool.mean, self.free(pool.covariance), logits, transforms.ravel()])

    def mixture(self, point: Vector) -> Mixture:
        return Mixture(self.pool(point), self.logits.indicators(point[self.weights]))

    def pool(self, point: Vector) -> Pool:
        return Pool(self.layout, point[self.means], self.symmetric(point[self.covariances]))

    def transforms_of(self, point: Vector) -> Matrix:
        """A view of them, with a row for each column."""
        return point[self.transforms].reshape(self.layout.n_vars, -1)

    def free(self, covariance: Matrix) -> Vector:
        return covariance.take(self._cells)

    def symmetric(self, covariances: Vector) -> Matrix:
        """`free` backwards."""
        matrix = np.zeros(self.place.size)
        matrix[self._cells] = matrix[self._mirrors] = covariances
        return matrix.reshape(self.place.shape)

    def tied(self, d_covariance: Matrix) -> Vector:
        """The gradient in the free covariances, each of which stands twice in the symmetric matrix."""
        return self.free(d_covariance) * self.copies

    @cached_property
    def level_of_entry(self) -> Indices:
        """(n_entries,), with the levels of all the blocks numbered in turn."""
        return np.repeat(np.arange(sum(self.layout.levels)), np.repeat(self.layout.sizes, self.layout.levels))

    @cached_property
    def parts(self) -> tuple[Indices, Indices]:
        """The means and covariances: each part's own (n_parts, n_own), and those common to all.

        Two levels of one indicator never meet. So when the first block has several columns, and with them
        most of the parameters, there is a part for each of its levels. Otherwise one part is the whole.
        """
        n_parts = self.layout.levels[0] if self.layout.sizes[0] > 1 else 1
        if n_parts == 1:
            return np.arange(self.covariances.stop)[None], np.arange(0)
        of_entry = np.where(self.layout.column < self.layout.sizes[0], self.layout.level, -1)
        parts = np.append(of_entry, of_entry[self.second])
        common, by_part = np.split(np.argsort(parts, kind="stable"), [np.count_nonzero(parts < 0)])
        return by_part.reshape(n_parts, -1), common
