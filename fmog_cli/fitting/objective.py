"""The objective, and the barrier that keeps a gradient method inside its constraints.

    log-likelihood + log-prior + nu mean_c(log Pi(c) - log|A^c| / 2 - tr(inv(A^c)) / 2 + constant)

with A^c = Sigma^c - D. The barrier is worth nu rows. Its constant makes its greatest value zero, so
lowering nu never lowers the objective.
"""

from dataclasses import dataclass, replace

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.fitting.coordinates import Coordinates
from fmog_cli.fitting.information import information
from fmog_cli.fitting.priors import Penalty, penalty
from fmog_cli.fitting.problem import Problem
from fmog_cli.inference import exact
from fmog_cli.inference.elimination import NotPositiveDefiniteError
from fmog_cli.model.pool import Pool


@dataclass(frozen=True)
class Probe:
    """The objective at `point`, summed over rows, with what its curvature can be built from."""

    point: Vector
    nu: float
    value: float
    gradient: Vector
    plain_value: float  # without the barrier
    d_covariance: Matrix  # (n_entries, n_entries), the gradient in the pool's matrix, without the prior
    config_mass: Vector  # (n_configs,), the rows that each configuration explains
    config_strain: Vector  # (n_configs,), (log|A^c| + tr(inv(A^c)) - n_vars) / 2


class Objective:
    """A problem's objective in its `Coordinates`."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.coordinates = Coordinates(problem.layout, problem.graph.adjacency())
        self._even_weights = 1 / np.array(problem.layout.levels)[problem.layout.column]

    def probe(self, point: Vector, nu: float) -> Probe | None:
        """The value and gradient, or None outside the feasible set."""
        problem, coordinates = self.problem, self.coordinates
        mixture = coordinates.mixture(point)
        try:
            barrier = _covariance_barrier(mixture.pool.above(problem.floor))
            log_prior = mixture.indicators.log_prior()
            data = exact.log_likelihood(mixture.pool, log_prior, problem.rows, problem.runtime.threads)
        except NotPositiveDefiniteError:
            return None
        prior = self._prior(point)
        log_weights, even = coordinates.log_weights(point), self._even_weights

        d_covariance = data.covariance + nu * barrier.covariance
        level_mass = problem.layout.level_totals(data.leaves) + nu * even
        d_logits = level_mass - (len(problem.rows) + nu) * np.exp(log_weights)
        gradient = np.concatenate([data.mean, coordinates.tied(d_covariance) + prior.gradient, d_logits])

        plain_value = data.value + prior.value
        value = plain_value + nu * (barrier.value + float(even @ (log_weights - np.log(even))))
        return Probe(point, nu, value, gradient, plain_value, d_covariance, data.leaves, -barrier.leaves)

    def curvature(self, probe: Probe) -> Matrix:
        """A positive stand-in for minus the Hessian: what it would be if the indicators were observed."""
        problem, coordinates = self.problem, self.coordinates
        pool = coordinates.mixture(probe.point).pool
        matrix = information(
            coordinates, pool, problem.floor, probe.config_mass, probe.config_strain, probe.nu
        )

        expected_mass = (len(problem.rows) + probe.nu) * np.exp(coordinates.log_weights(probe.point))
        diagonal = np.einsum("ii->i", matrix)
        diagonal[coordinates.covariances] += self._prior(probe.point).curvature
        diagonal[coordinates.logits] = expected_mass + np.maximum(probe.gradient[coordinates.logits], 0)
        return matrix

    def _prior(self, point: Vector) -> Penalty:
        return penalty(self.problem.prior, point[self.coordinates.covariances], self.coordinates.is_variance)


def _covariance_barrier(excess: Pool) -> exact.Gradient:
    """mean_c of (n_vars - log|A^c| - tr(inv(A^c))) / 2, with each configuration's term as the `leaves`.

    But for a constant, the term is the mean log density of n_vars pseudo-rows, sqrt(n_vars) along each axis.
    """
    n_vars, n_configs = excess.layout.n_vars, excess.layout.n_configs
    centred = replace(excess, mean=np.zeros_like(excess.mean))
    log_shares = np.full(n_configs, -np.log(n_configs * n_vars))
    found = exact.expected_log_likelihood(centred, log_shares, np.sqrt(n_vars) * np.eye(n_vars))
    constant = n_vars * np.log(2 * np.pi * np.e) / 2
    return replace(found, value=found.value + constant, leaves=found.leaves / n_vars + constant)
