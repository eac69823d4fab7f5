"""The talk's prior: a Gaussian on each covariance, and an inverse gamma on each variance."""

from typing import NamedTuple

import numpy as np

from fmog_cli.arrays import Mask, Vector
from fmog_cli.model.pool import Pool
from fmog_cli.objective.parameters import Parameters
from fmog_cli.objective.priors.base import Curvature, Term
from fmog_cli.spec.priors import ExpertsPrior, PriorSettings


class Penalty(NamedTuple):
    """A log prior up to a constant, its gradient, and a positive stand-in for its curvature."""

    value: float
    gradient: Vector
    curvature: Vector


class Experts:
    keeps_definite = False

    def __init__(self, settings: ExpertsPrior, parameters: Parameters, floor: Vector) -> None:
        self._settings, self._parameters = settings, parameters

    def evaluate(self, pool: Pool) -> Term:
        value, gradient, _ = self._penalty(pool)
        return Term(value, self._parameters.symmetric(gradient / (2 - self._parameters.is_variance)))

    def curvature(self, pool: Pool) -> Curvature:
        return Curvature(self._penalty(pool).curvature)

    def _penalty(self, pool: Pool) -> Penalty:
        return penalty(self._settings, self._parameters.free(pool.covariance), self._parameters.is_variance)


def penalty(prior: PriorSettings | None, entries: Vector, is_variance: Mask) -> Penalty:
    """-(s - mean)^2 / (2 variance) for a covariance, and -(alpha + 1) log s - beta / s for a variance.

    Any other prior has no such terms.
    """
    if not isinstance(prior, ExpertsPrior):
        return Penalty(0.0, np.zeros(len(entries)), np.zeros(len(entries)))
    gradient = (prior.mean - entries) / prior.variance
    curvature = np.full(len(entries), 1 / prior.variance)
    value = -prior.variance * np.sum(gradient[~is_variance] ** 2) / 2

    s, shape = entries[is_variance], prior.alpha + 1
    value -= np.sum(shape * np.log(s) + prior.beta / s)
    gradient[is_variance] = (prior.beta / s - shape) / s
    curvature[is_variance] = np.maximum(2 * prior.beta / s - shape, shape) / s**2
    return Penalty(float(value), gradient, curvature)
