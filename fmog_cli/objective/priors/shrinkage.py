"""The shrinkage prior, under which levels differ only as far as the rows show that they do.

Give each column one scale and each level of an indicator another, and let R^c be A^c = Sigma^c - D in those
units: its shape. With W = mean_c inv(R^c), and nu = strength times the most levels of any indicator, the log
prior of the shapes is

    -nu (mean_c log|R^c| + log|W|) / 2  -  ridge (mean_c log|R^c| + tr(W) - n_vars) / 2

The first term is minus nu times the mean Kullback-Leibler divergence of the R^c from their harmonic mean.
Unlike a penalty on single correlations, it keeps a near-linear relation that the other levels have. The
second is the same from the identity. Both are barriers too. Log variances are pulled to their column's mean.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import cholesky

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.errors import NotPositiveDefiniteError
from fmog_cli.inference.tree import engine as tree
from fmog_cli.model.layout import Layout
from fmog_cli.model.pool import Pool
from fmog_cli.objective.parameters import Parameters
from fmog_cli.objective.priors.barrier import pseudo_likelihood
from fmog_cli.objective.priors.base import BarrierWeights, Curvature, Term
from fmog_cli.spec.priors import ShrinkagePrior

_OF_LEVEL = 1.0  # the precision of a log variance around its column's mean
_OF_COLUMN = 0.1  # of that mean around zero
_ROWS_A_WEIGHT = 1.0


class Shrinkage:
    keeps_definite = True

    def __init__(self, settings: ShrinkagePrior, parameters: Parameters, floor: Vector) -> None:
        layout, (strength, self.ridge) = parameters.layout, settings.numbers()
        self.nu = strength * max(layout.levels) * (layout.n_configs > 1)
        self._floor, self._is_variance = floor, parameters.is_variance
        block = layout.block[layout.column]
        by_column, by_block = _averaging(layout.column), _averaging(block)
        by_level = _averaging(block * max(layout.levels) + layout.level)
        self._additive = by_column + by_level - by_block  # least squares on a column's and a level's effect
        self._variance_precision = variance_precision(layout)

    def units(self, variances: Vector) -> Vector:
        """(n_entries,), the square of each entry's two scales."""
        return np.exp(self._additive @ np.log(variances))

    def evaluate(self, pool: Pool) -> Term:
        excess = pool.minus_diagonal(self._floor)
        layout, variances = excess.layout, np.diag(excess.covariance)
        if not np.all(variances > 0):
            raise NotPositiveDefiniteError
        roots = np.sqrt(self.units(variances))
        shapes = replace(excess, covariance=excess.covariance / np.outer(roots, roots))
        weight, scatter, value = self.nu + self.ridge, self.ridge * np.eye(layout.n_vars), 0.0
        if self.nu:
            precision = mean_precision(shapes, np.full(layout.n_configs, 1 / layout.n_configs))
            scatter += self.nu * np.linalg.inv(precision)
            value = -self.nu * np.linalg.slogdet(precision)[1] / 2
        fit = pseudo_likelihood(shapes, cholesky(scatter / weight, check_finite=False))

        pull = self._variance_precision @ np.log(variances)
        value += weight * fit.value - float(np.log(variances) @ pull) / 2
        d_shapes = weight * fit.covariance
        d_log_variances = -pull - self._additive @ np.sum(d_shapes * shapes.covariance, axis=1)
        d_covariance = d_shapes / np.outer(roots, roots) + np.diag(d_log_variances / variances)
        return Term(float(value), d_covariance, _ROWS_A_WEIGHT, fit.leaves.max() - fit.leaves)

    def curvature(self, pool: Pool) -> Curvature:
        variances, diagonal = np.diag(pool.minus_diagonal(self._floor).covariance), 0.0 * self._is_variance
        diagonal[self._is_variance] = np.diag(self._variance_precision) / variances**2
        return Curvature(diagonal, BarrierWeights(self.nu, self.ridge, self.units(variances)))


def variance_precision(layout: Layout) -> Matrix:
    """(n_entries, n_entries), the precision of the log variances."""
    by_column = _averaging(layout.column)
    return _OF_LEVEL * (np.eye(layout.n_entries) - by_column) + _OF_COLUMN * by_column


def mean_precision(pool: Pool, shares: Vector) -> Matrix:
    """sum_c shares[c] inv(Sigma^c), which is minus the gradient of the mean log density at the unit rows."""
    centred, log_shares = replace(pool, mean=np.zeros_like(pool.mean)), np.log(shares + 1e-100)
    return -tree.expected_log_likelihood(centred, log_shares, np.eye(pool.layout.n_vars)).rows


def _averaging(groups: Indices) -> Matrix:
    """What replaces each element of a vector by the mean of its group."""
    shares: Matrix = (groups[:, None] == groups) / np.bincount(groups)[groups]
    return shares
