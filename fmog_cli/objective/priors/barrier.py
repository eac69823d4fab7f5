"""The barrier that keeps a gradient method where every A^c = Sigma^c - D is positive definite.

    nu mean_c(log Pi(c) - log|A^c| / 2 - tr(inv(A^c)) / 2 + constant)

It is worth nu rows. Its constant makes its greatest value zero, so lowering nu never lowers an objective.
"""

from dataclasses import replace

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.inference.base import Gradient
from fmog_cli.inference.tree import engine as tree
from fmog_cli.model.pool import Pool
from fmog_cli.objective.parameters import Parameters
from fmog_cli.objective.priors.base import BarrierWeights, Curvature, Term


class Barrier:
    keeps_definite = True

    def __init__(self, nu: float, parameters: Parameters, floor: Vector) -> None:
        self._nu, self._floor, self._even = nu, floor, parameters.logits.even

    def evaluate(self, pool: Pool) -> Term:
        fit = pseudo_likelihood(pool.minus_diagonal(self._floor), np.eye(pool.layout.n_vars))
        return Term(self._nu * fit.value, self._nu * fit.covariance, self._nu * self._even, -fit.leaves)

    def curvature(self, pool: Pool) -> Curvature:
        return Curvature(barrier=BarrierWeights(0.0, self._nu, np.ones(len(pool.mean))))


def pseudo_likelihood(pool: Pool, root: Matrix) -> Gradient:
    """mean_c (n_vars - log|A^c| - tr(root' root inv(A^c))) / 2, with each term of the mean as the `leaves`.

    But for a constant, a term is the mean log density of n_vars pseudo-rows, sqrt(n_vars) times `root`.
    """
    n_vars, n_configs = pool.layout.n_vars, pool.layout.n_configs
    centred = replace(pool, mean=np.zeros_like(pool.mean))
    log_shares = np.full(n_configs, -np.log(n_configs * n_vars))
    found = tree.expected_log_likelihood(centred, log_shares, np.sqrt(n_vars) * root)
    constant = n_vars * np.log(2 * np.pi * np.e) / 2
    return replace(found, value=found.value + constant, leaves=found.leaves / n_vars + constant)
