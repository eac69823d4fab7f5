"""The barrier that keeps a gradient method where every A^c = Sigma^c - D is positive definite.

    nu mean_c(log Pi(c) - log|A^c| / 2 - tr(inv(A^c)) / 2 + constant)

It is worth nu rows. Its constant makes its greatest value zero, so lowering nu never lowers an objective.
"""

import numpy as np

from fmog_cli.arrays import Vector
from fmog_cli.model.pool import Pool
from fmog_cli.objective.parameters import Parameters
from fmog_cli.objective.priors.base import BarrierWeights, Curvature, Term
from fmog_cli.objective.priors.inverses import Inverses


class Barrier:
    keeps_definite = True

    def __init__(self, nu: float, parameters: Parameters, floor: Vector) -> None:
        self._nu, self._floor, self._even = nu, floor[parameters.layout.column], parameters.logits.even
        self._inverses, self._identity = Inverses(parameters.layout), np.eye(len(floor))

    def evaluate(self, pool: Pool) -> Term:
        nu, inverses = self._nu, self._inverses
        excess = inverses.cells(pool.covariance)
        excess[inverses.variances] -= self._floor
        fit = inverses.pseudo_likelihood(excess, self._identity)
        return Term(nu * fit.value, inverses.matrix(nu * fit.gradient), nu * self._even, -fit.leaves)

    def curvature(self, pool: Pool) -> Curvature:
        return Curvature(barrier=BarrierWeights(0.0, self._nu, np.ones(len(pool.mean))))
