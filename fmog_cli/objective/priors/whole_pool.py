"""The prior on a pool that is positive definite as a whole, which no configuration need be visited for.

With A = M - D, and R its correlations, a barrier keeps it so:

    nu log|R| / 2 + sum_a (log A_aa - A_aa) / 2

The shrinkage prior here pulls each edge's correlations to their mean over levels with the precision
`strength`, and to zero with the precision `ridge`. Log variances are pulled to their column's mean.
"""

from typing import NamedTuple

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.model.graph import Graph
from fmog_cli.model.layout import Layout
from fmog_cli.model.pool import Pool
from fmog_cli.objective.priors.experts import penalty
from fmog_cli.objective.priors.shrinkage import variance_precision
from fmog_cli.spec.priors import PriorSettings, ShrinkagePrior


class PoolTerm(NamedTuple):
    """The log prior and its gradient. Its curvature is about X -> `wall` X `wall` + `stiffness` * X."""

    value: float
    gradient: Matrix
    wall: Matrix
    stiffness: Matrix


class WholePoolPrior:
    """`free` marks the cells of M that the graph allows. Those between levels serve definiteness alone."""

    def __init__(self, prior: PriorSettings | None, graph: Graph, layout: Layout, floor: Vector) -> None:
        self._prior, self._floor, self._pairs = prior, floor, np.ix_(layout.column, layout.column)
        self.free = graph.support()[self._pairs]
        self._used = self.free & ~layout.between_levels
        self._is_variance = np.eye(layout.n_entries, dtype=bool)
        self._on_edge, self._members = self._used & ~self._is_variance, np.eye(layout.n_vars)[layout.column]
        self._n_alike = np.maximum(self._edge_totals(np.ones(self.free.shape)), 1)
        self._strength, self._ridge, self._of_variances = 0.0, 0.0, np.zeros(self.free.shape)
        if isinstance(prior, ShrinkagePrior):
            self._strength, self._ridge = prior.numbers()
            self._of_variances = variance_precision(layout)

    def evaluate(self, pool: Pool, nu: float) -> PoolTerm:
        """Raises `LinAlgError` unless A is positive definite."""
        excess = pool.minus_diagonal(self._floor).covariance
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

        experts = penalty(self._prior, pool.covariance[self._used], self._is_variance[self._used])
        once = np.where(self._is_variance, 1, 0.5)[self._used]  # a covariance has two cells
        gradient[self._used] += once * experts.gradient
        stiffness[self._used] += once * experts.curvature
        upper = np.triu(self._used)
        value += penalty(self._prior, pool.covariance[upper], self._is_variance[upper]).value
        return PoolTerm(float(value), gradient, np.sqrt(nu / 2) * inverse, stiffness)

    def _edge_totals(self, cells: Matrix) -> Matrix:
        """At each cell, the sum over the levels of its edge."""
        totals: Matrix = (self._members.T @ (cells * self._on_edge) @ self._members)[self._pairs]
        return totals
