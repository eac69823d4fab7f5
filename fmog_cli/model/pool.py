"""The parameter pool, from which every configuration takes its mean and covariance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Stack, Vector
from fmog_cli.model.layout import Layout


@dataclass(frozen=True)
class Pool:
    """mu^c = mean[c] and Sigma^c = covariance[c, c], where c stands for the entries it picks.

    `mean` is (n_entries,) and `covariance` (n_entries, n_entries). A covariance between two levels of
    one indicator is in no Sigma^c and changes no density.
    """

    layout: Layout
    mean: Vector
    covariance: Matrix

    def gaussians(self, levels: Indices) -> tuple[Matrix, Stack]:
        """mu^c (n_configs, n_vars) and Sigma^c (n_configs, n_vars, n_vars) for rows of levels."""
        picked = self.layout.picked(levels)
        return self.mean[picked], self.covariance[picked[:, :, None], picked[:, None, :]]

    def gathered(self, levels: Indices, d_means: Matrix, d_covariances: Stack) -> tuple[Vector, Matrix]:
        """`gaussians` backwards: the gradient in the pool, from those in its configurations."""
        picked, size = self.layout.picked(levels), len(self.mean)
        cells = picked[:, :, None] * size + picked[:, None, :]
        d_mean = np.bincount(picked.ravel(), d_means.ravel(), size)
        d_covariance = np.bincount(cells.ravel(), d_covariances.ravel(), size**2).reshape(size, size)
        return np.asarray(d_mean, dtype=np.float64), np.asarray(d_covariance, dtype=np.float64)

    def marginal(self, columns: Sequence[int]) -> Self:
        """The pool of `columns`, which are in rising order."""
        blocks, sizes = np.unique(self.layout.block[columns], return_counts=True)
        entries = np.flatnonzero(np.isin(self.layout.column, columns))
        layout = Layout(tuple(sizes.tolist()), tuple(self.layout.levels[block] for block in blocks))
        return type(self)(layout, self.mean[entries], self.covariance[np.ix_(entries, entries)])

    def plus_diagonal(self, diagonal: Vector) -> Self:
        """The pool of Sigma^c + diag(`diagonal`), which is (n_vars,)."""
        return replace(self, covariance=self.covariance + np.diag(diagonal[self.layout.column]))

    def minus_diagonal(self, diagonal: Vector) -> Self:
        return self.plus_diagonal(-diagonal)
