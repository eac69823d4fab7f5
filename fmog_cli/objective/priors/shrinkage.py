"""The shrinkage prior, under which levels differ only as far as the rows show that they do.

Give each column one scale and each level of an indicator another, and let R^c be A^c = Sigma^c - D in those
units: its shape. With W = mean_c inv(R^c), and nu = strength times the most levels of any indicator, the log
prior of the shapes is

    -nu (mean_c log|R^c| + log|W|) / 2  -  ridge (mean_c log|R^c| + tr(W) - n_vars) / 2

The first term is minus nu times the mean Kullback-Leibler divergence of the R^c from their harmonic mean.
Unlike a penalty on single correlations, it keeps a near-linear relation that the other levels have. The
second is the same from the identity. Both are barriers too. Log variances are pulled to their column's mean.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.errors import NotPositiveDefiniteError
from fmog_cli.model.layout import Layout
from fmog_cli.model.pool import Pool
from fmog_cli.objective.parameters import Parameters
from fmog_cli.objective.priors.base import BarrierWeights, Curvature, Term
from fmog_cli.objective.priors.inverses import Inverses
from fmog_cli.spec.priors import ShrinkagePrior

_OF_LEVEL = 1.0  # the precision of a log variance around its column's mean
_OF_COLUMN = 0.1  # of that mean around zero
_ROWS_A_WEIGHT = 1.0


class Shrinkage:
    keeps_definite = True

    def __init__(self, settings: ShrinkagePrior, parameters: Parameters, floor: Vector) -> None:
        layout, (strength, self.ridge) = parameters.layout, settings.numbers()
        self.nu = strength * max(layout.levels) * (layout.n_configs > 1)
        self._floor, self._is_variance = floor[layout.column], parameters.is_variance
        self._inverses, self._identity = Inverses(layout), np.eye(layout.n_vars)
        block = layout.block[layout.column]
        by_column, by_block = _averaging(layout.column), _averaging(block)
        by_level = _averaging(block * max(layout.levels) + layout.level)
        self._additive = by_column + by_level - by_block  # least squares on a column's and a level's effect
        self._variance_precision = variance_precision(layout)

    def evaluate(self, pool: Pool) -> Term:
        inverses, variances = self._inverses, pool.covariance.diagonal() - self._floor
        if not variances.min() > 0:
            raise NotPositiveDefiniteError
        first, second, logs = inverses.first, inverses.second, np.log(variances)
        scales = np.exp(self._additive @ logs / -2)
        to_shapes, shapes = scales[first] * scales[second], inverses.cells(pool.covariance)
        shapes[inverses.variances] = variances
        shapes *= to_shapes

        weight, scatter, value = self.nu + self.ridge, self.ridge * self._identity, 0.0
        if self.nu:
            root, failed = dpotrf(inverses.mean(shapes), lower=True)
            if failed:
                raise NotPositiveDefiniteError
            scatter += self.nu * dpotri(root, lower=True)[0]
            value = -self.nu * np.log(root.diagonal()).sum()
        fit = inverses.pseudo_likelihood(shapes, scatter / weight)

        pull, d_shapes = self._variance_precision @ logs, weight * fit.gradient
        value += weight * fit.value - float(logs @ pull) / 2
        moments, d_cells = d_shapes * shapes, d_shapes * to_shapes
        d_log_units = moments[inverses.variances] - np.bincount(first, moments) - np.bincount(second, moments)
        d_cells[inverses.variances] += (self._additive @ d_log_units - pull) / variances
        return Term(float(value), inverses.matrix(d_cells), _ROWS_A_WEIGHT, fit.leaves.max() - fit.leaves)

    def curvature(self, pool: Pool) -> Curvature:
        variances, diagonal = pool.covariance.diagonal() - self._floor, 0.0 * self._is_variance
        diagonal[self._is_variance] = self._variance_precision.diagonal() / variances**2
        units = np.exp(self._additive @ np.log(variances))
        return Curvature(diagonal, BarrierWeights(self.nu, self.ridge, units))


def variance_precision(layout: Layout) -> Matrix:
    """(n_entries, n_entries), the precision of the log variances."""
    by_column = _averaging(layout.column)
    return _OF_LEVEL * (np.eye(layout.n_entries) - by_column) + _OF_COLUMN * by_column


def _averaging(groups: Indices) -> Matrix:
    """What replaces each element of a vector by the mean of its group."""
    shares: Matrix = (groups[:, None] == groups) / np.bincount(groups)[groups]
    return shares
