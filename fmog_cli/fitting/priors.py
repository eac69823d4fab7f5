"""Priors on the pool of the standardised columns."""

from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from fmog_cli.arrays import Mask, Vector
from fmog_cli.schema import Schema


class Penalty(NamedTuple):
    """A log prior up to a constant, its gradient, and a positive stand-in for its curvature."""

    value: float
    gradient: Vector
    curvature: Vector


class ExpertsPrior(Schema):
    """The product of N(mean, variance) on each covariance and inverse-gamma(alpha, beta) on each variance."""

    kind: Literal["experts"] = "experts"
    mean: float = Field(0.0, ge=-1e6, le=1e6)
    variance: float = Field(1.0, ge=1e-6)
    alpha: float = Field(2.0, gt=0, le=1e6)
    beta: float = Field(2.0, gt=0, le=1e6)

    def at(self, entries: Vector, is_variance: Mask) -> Penalty:
        """-(s - mean)^2 / (2 variance) for a covariance, -(alpha + 1) log s - beta / s for a variance."""
        gradient = (self.mean - entries) / self.variance
        curvature = np.full(len(entries), 1 / self.variance)
        value = -self.variance * np.sum(gradient[~is_variance] ** 2) / 2

        s, shape = entries[is_variance], self.alpha + 1
        value -= np.sum(shape * np.log(s) + self.beta / s)
        gradient[is_variance] = (self.beta / s - shape) / s
        curvature[is_variance] = np.maximum(2 * self.beta / s - shape, shape) / s**2
        return Penalty(float(value), gradient, curvature)


def penalty(prior: ExpertsPrior | None, entries: Vector, is_variance: Mask) -> Penalty:
    """The prior's terms for some variances and covariances. Maximum likelihood has none."""
    if prior is None:
        return Penalty(0.0, np.zeros(len(entries)), np.zeros(len(entries)))
    return prior.at(entries, is_variance)
