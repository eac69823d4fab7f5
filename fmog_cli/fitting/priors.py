"""Priors on the pool of the standardised columns."""

from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Discriminator, Field, Tag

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


Auto = Literal["auto"]
_Rows = Annotated[
    Annotated[float, Field(ge=1e-6, le=1e6), Tag("[all]")] | Annotated[Auto, Tag("[auto]")],
    Discriminator(lambda value: "[auto]" if value == "auto" else "[all]"),
]


class ShrinkagePrior(Schema):
    """Pseudo-rows that make the levels alike, `strength` for each, and `ridge` that decorrelate columns."""

    kind: Literal["shrinkage"] = "shrinkage"
    strength: _Rows = "auto"
    ridge: _Rows = "auto"

    def numbers(self) -> tuple[float, float]:
        """The strength and the ridge, once they have been chosen."""
        return float(self.strength), float(self.ridge)


Prior = ExpertsPrior | ShrinkagePrior


def penalty(prior: Prior | None, entries: Vector, is_variance: Mask) -> Penalty:
    """The experts' terms for some variances and covariances. Other priors have none."""
    if not isinstance(prior, ExpertsPrior):
        return Penalty(0.0, np.zeros(len(entries)), np.zeros(len(entries)))
    return prior.at(entries, is_variance)
