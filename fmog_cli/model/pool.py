"""The parameter pool, from which every configuration takes its mean and covariance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Stack, Vector
from fmog_cli.model.arrowhead import Arrowhead
from fmog_cli.model.layout import Layout

MAX_DENSE = 2000  # entries

_PIECE_ENTRIES = 256  # whose residuals for a block of rows stay in the cache


@dataclass(frozen=True)
class Pool:
    """mu^c = mean[c] and Sigma^c = covariance[c, c], where c stands for the entries it picks.

    `mean` is (n_entries,) and `covariance` (n_entries, n_entries). A covariance between two levels of
    one indicator is in no Sigma^c and changes no density. A pool of more than `MAX_DENSE` entries keeps
    an `Arrowhead` in place of the matrix, so code that may meet one picks cells by integer arrays.
    """

    layout: Layout
    mean: Vector
    covariance: Matrix

    @classmethod
    def of_blocks(cls, layout: Layout, mean: Vector, blocks: Arrowhead) -> Self:
        return cls(layout, mean, blocks.dense() if layout.n_entries <= MAX_DENSE else cast(Matrix, blocks))

    @property
    def blocks(self) -> Arrowhead:
        """The covariance, without the cells between two levels of the leading block."""
        if isinstance(stored := cast(object, self.covariance), Arrowhead):
            return stored
        own = self.layout.leading_entries
        end, blocks = own.size, self.covariance[own[:, :, None], own[:, None, :]]
        return Arrowhead(blocks, self.covariance[:end, end:], self.covariance[end:, end:])

    def pieces(self) -> list[slice]:
        """Runs of the leading block's levels, each few enough for a small dense pool."""
        step = max(_PIECE_ENTRIES // self.layout.sizes[0], 1)
        return [slice(first, first + step) for first in range(0, self.layout.levels[0], step)]

    def of_levels(self, levels: slice | Indices) -> Self:
        """The pool with only these `levels` of the leading block."""
        stored, own = self.blocks, self.layout.leading_entries[levels]
        mean = np.append(self.mean[own], self.mean[len(stored.border) :])
        blocks = Arrowhead(stored.blocks[levels], stored.border[own.ravel()], stored.corner)
        return self.of_blocks(self.layout.led_by(len(own)), mean, blocks)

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
        if layout.n_entries <= MAX_DENSE:
            return type(self)(layout, self.mean[entries], self.covariance[entries[:, None], entries])
        own, others = entries[layout.leading_entries], entries[layout.leading_entries.size :]
        cells = (own[:, :, None], own[:, None, :]), (own.reshape(-1, 1), others), (others[:, None], others)
        return self.of_blocks(layout, self.mean[entries], Arrowhead(*(self.covariance[at] for at in cells)))

    def plus_diagonal(self, diagonal: Vector) -> Self:
        """The pool of Sigma^c + diag(`diagonal`), which is (n_vars,)."""
        covariance, each = self.covariance.copy(), np.arange(len(self.mean))
        covariance[each, each] += diagonal[self.layout.column]
        return replace(self, covariance=covariance)

    def minus_diagonal(self, diagonal: Vector) -> Self:
        return self.plus_diagonal(-diagonal)
