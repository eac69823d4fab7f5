"""The prior on a pool that is positive definite as a whole, which no configuration need be visited for.

With A = M - D, and R its correlations, a barrier keeps it so:

    nu log|R| / 2 + sum_a (log A_aa - A_aa) / 2

The shrinkage prior here pulls each edge's correlations to their mean over levels with the precision
`strength`, and to zero with the precision `ridge`. Log variances are pulled to their column's mean.
"""

from typing import NamedTuple

import numpy as np

from fmog_cli.arrays import Matrix
from fmog_cli.fitting.priors import ShrinkagePrior, penalty
from fmog_cli.fitting.problem import Problem
from fmog_cli.fitting.shrinkage import Shrinkage
from fmog_cli.model.pool import Pool


class Belief(NamedTuple):
    """The log prior and its gradient. Its curvature is about X -> `wall` X `wall` + `stiffness` * X."""

    value: float
    gradient: Matrix
    wall: Matrix
    stiffness: Matrix


class PoolPrior:
    """`free` marks the cells of M that the graph allows. Those between levels serve definiteness alone."""

    def __init__(self, problem: Problem) -> None:
        layout, prior = problem.layout, problem.prior
        self._problem, self._pairs = problem, np.ix_(layout.column, layout.column)
        self.free = (problem.graph.adjacency() | np.eye(layout.n_vars, dtype=bool))[self._pairs]
        self._used = self.free & ~layout.between_levels
        self._is_variance = np.eye(layout.n_entries, dtype=bool)
        self._on_edge, self._members = self._used & ~self._is_variance, np.eye(layout.n_vars)[layout.column]
        self._n_alike = np.maximum(self._edge_totals(np.ones(self.free.shape)), 1)
        self._strength, self._ridge, self._of_variances = 0.0, 0.0, np.zeros(self.free.shape)
        if isinstance(prior, ShrinkagePrior):
            self._strength, self._ridge = prior.numbers()
            self._of_variances = Shrinkage(layout, *prior.numbers()).variance_precision

    def at(self, pool: Pool, nu: float) -> Belief:
        """Raises `LinAlgError` unless A is positive definite."""
        excess = pool.above(self._problem.floor).covariance
        log_determinant = 2 * np.log(np.diag(np.linalg.cholesky(excess))).sum()
        variances, inverse = np.diag(excess), np.linalg.inv(excess)
        logs, units = np.log(variances), np.sqrt(np.outer(variances, variances))
        value = (nu * (log_determinant - logs.sum()) + np.sum(logs - variances)) / 2
        d_logs = (1 - nu - variances) / 2

        r, ridge = excess / units, self._ridge / self._n_alike
        pull = self._on_edge * (self._strength * (r - self._edge_totals(r) / self._n_alike) + ridge * r) / 2
        value -= (np.sum(pull * r) + logs @ self._of_variances @ logs) / 2
        d_logs += np.sum(pull * r, axis=1) - self._of_variances @ logs
        gradient = nu * inverse / 2 - pull / units + np.diag(d_logs / variances)
        stiffness = self._on_edge * (self._strength + ridge) / 2 + np.diag(0.5 + np.diag(self._of_variances))
        stiffness /= units**2

        experts = penalty(self._problem.prior, pool.covariance[self._used], self._is_variance[self._used])
        once = np.where(self._is_variance, 1, 0.5)[self._used]  # a covariance has two cells
        gradient[self._used] += once * experts.gradient
        stiffness[self._used] += once * experts.curvature
        upper = np.triu(self._used)
        value += penalty(self._problem.prior, pool.covariance[upper], self._is_variance[upper]).value
        return Belief(float(value), gradient, np.sqrt(nu / 2) * inverse, stiffness)

    def _edge_totals(self, cells: Matrix) -> Matrix:
        """At each cell, the sum over the levels of its edge."""
        totals: Matrix = (self._members.T @ (cells * self._on_edge) @ self._members)[self._pairs]
        return totals
