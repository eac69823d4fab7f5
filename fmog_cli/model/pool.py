"""The parameter pool, from which every configuration takes its mean and covariance."""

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

    def above(self, floor: Vector) -> Self:
        """The pool of Sigma^c - D, with D = diag(floor) and `floor` (n_vars,)."""
        return replace(self, covariance=self.covariance - np.diag(floor[self.layout.column]))
