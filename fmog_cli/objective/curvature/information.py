"""The complete-data Fisher information and the barriers' curvature, which precondition a fit.

With W = inv(Sigma^c), V = inv(Sigma^c - D), N_c rows in configuration c, and changes m in its mean and
E in its covariance, configuration c contributes

    N_c (m' W m + tr(W E W E) / 2)  +  (log_det tr(V E V E) / 2 + trace tr(V E V U V E)) / n_configs

The last terms are what tell the optimiser about configurations that have no rows but sit at the boundary.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fmog_cli._numba.jit import kernel
from fmog_cli.arrays import Indices, Matrix, Stack, Vector
from fmog_cli.model.pool import Pool
from fmog_cli.objective.parameters import Parameters
from fmog_cli.objective.priors.base import BarrierWeights

_MOST_CONFIGS = 512
_LEAST_SHARE = 1e-3


class Terms(NamedTuple):
    """The configurations in the sum. Each adds  mass (m' W m + tr(W E W E) / 2) + tr(V E wall E)."""

    picked: Indices  # (n_terms, n_vars)
    part: Indices  # (n_terms,)
    mass: Vector  # (n_terms,)
    w: Stack
    v: Stack
    wall: Stack  # (log_det V / 2 + trace V U V) / n_configs


@dataclass(frozen=True)
class Information:
    """The matrix over the pool's means and covariances, as a sum of terms in `Parameters.parts`."""

    parameters: Parameters
    terms: Terms
    own: Indices  # (n_parts, n_own), the parameters of each part
    common: Indices  # the parameters that all parts have
    least: Vector  # that the diagonal may be
    extra: Vector  # which is then added to it

    @classmethod
    def of(
        cls,
        parameters: Parameters,
        pool: Pool,
        floor: Vector,
        mass: Vector,
        closeness: Vector | float,
        barrier: BarrierWeights,
        extra: Vector,
        blur: Vector | float,
    ) -> Self:
        """`mass` has each N_c, and `closeness` grows as c nears the boundary. `blur` is the likelihood's."""
        layout, (own, common) = pool.layout, parameters.parts
        n_parts = len(own)
        configs, stands_for = _sampled(mass, closeness + np.ones(len(mass)), n_parts)
        picked = np.ascontiguousarray(layout.picked(layout.config_levels(configs)))
        covariances = pool.covariance[picked[:, :, None], picked[:, None, :]]
        blurred = covariances * (1 + blur * np.eye(layout.n_vars))
        w, v = inverses = np.array([blurred, covariances - np.diag(floor)])
        _invert(inverses.reshape(-1, *w.shape[1:]))
        wall = barrier.log_det / 2 * v + barrier.trace * (v * barrier.units[picked][:, None]) @ v
        wall *= stands_for[:, None, None] / len(mass)
        terms = Terms(picked, configs * n_parts // len(mass), mass[configs] * stands_for, w, v, wall)
        least = _least(parameters, pool, mass, barrier)
        return cls(parameters, terms, own, common, least, extra)

    def mean_precision(self) -> Matrix:
        """The mean of W over the rows."""
        precision: Matrix = np.einsum("c,cij->ij", self.terms.mass / self.terms.mass.sum(), self.terms.w)
        return precision


def _least(parameters: Parameters, pool: Pool, mass: Vector, barrier: BarrierWeights) -> Vector:
    """Even a parameter that no term touched gets a little of what independent columns would give it."""
    level_mass = parameters.logits.level_totals(mass)[parameters.level_of_entry]
    precision = (level_mass + barrier.trace) / pool.covariance.diagonal()
    of_pairs = precision[parameters.first] * precision[parameters.second] / mass.sum()
    return _LEAST_SHARE * np.concatenate([precision, of_pairs / 2])


def _sampled(mass: Vector, closeness: Vector, n_parts: int) -> tuple[Indices, Vector]:
    """The configurations that stand for each part, and how many each one stands for."""
    if (size := len(mass) // n_parts) <= _MOST_CONFIGS:
        return np.arange(len(mass)), np.ones(len(mass))
    importance = mass / mass.sum() + closeness / closeness.sum()
    chosen, stands_for = zip(*map(_representatives, importance.reshape(n_parts, size)), strict=True)
    return np.concatenate([own + part * size for part, own in enumerate(chosen)]), np.concatenate(stands_for)


def _representatives(importance: Vector) -> tuple[Indices, Vector]:
    """A systematic sample with all the important configurations, and how many each one stands for."""
    chance = np.zeros_like(importance)
    for _ in range(8):  # hand what the certain ones cannot use to the rest
        certain = chance == 1
        chance = np.minimum(importance * (_MOST_CONFIGS - certain.sum()) / importance[~certain].sum(), 1)
    chosen = np.flatnonzero(np.diff(np.floor(np.cumsum(chance) + 0.5), prepend=0))
    return chosen, 1 / chance[chosen]


@kernel
def _invert(matrices: Stack) -> None:
    """Gauss-Jordan elimination in place. A positive definite matrix needs no pivoting."""
    size = matrices.shape[1]
    for matrix in matrices:
        for k in range(size):
            reciprocal, matrix[k, k] = 1 / matrix[k, k], 1.0
            for j in range(size):
                matrix[k, j] *= reciprocal
            for i in range(size):
                if i != k:
                    factor, matrix[i, k] = matrix[i, k], 0.0
                    for j in range(size):
                        matrix[i, j] -= factor * matrix[k, j]
