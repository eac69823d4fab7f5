"""The objective, and the barrier that keeps a gradient method inside its constraints.

    log-likelihood + log-prior + nu mean_c(log Pi(c) - log|A^c| / 2 - tr(inv(A^c)) / 2 + constant)

with A^c = Sigma^c - D. The barrier is worth nu rows. Its constant makes its greatest value zero, so
lowering nu never lowers the objective. The shrinkage prior is a barrier itself, and needs no other.
"""

from dataclasses import dataclass

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.fitting.coordinates import Coordinates
from fmog_cli.fitting.curvature import Solve, arrow_solver, dense_solver
from fmog_cli.fitting.information import Information, Walls
from fmog_cli.fitting.priors import Penalty, ShrinkagePrior, penalty
from fmog_cli.fitting.problem import Problem, Start
from fmog_cli.fitting.shrinkage import Pull, Shrinkage, closeness, mean_precision
from fmog_cli.fitting.warp import Warped
from fmog_cli.inference import exact
from fmog_cli.model.pool import Pool

_ROWS_A_WEIGHT = 1.0  # the shrinkage prior's pseudo-count


@dataclass(frozen=True)
class Probe:
    """The objective at `point`, summed over rows, with what its curvature can be built from."""

    point: Vector
    nu: float
    value: float
    gradient: Vector
    plain_value: float  # without the barrier
    d_covariance: Matrix  # (n_entries, n_entries), the gradient in the pool's matrix, without the experts
    config_mass: Vector  # (n_configs,), the rows that each configuration explains
    config_strain: Vector  # (n_configs,), which grows as a configuration nears the boundary
    logit_curvature: Vector
    warped: Warped


class Objective:
    """A problem's objective. A point has the mixture's `Coordinates`, and then the warp's shape."""

    def __init__(self, problem: Problem) -> None:
        self.problem, prior = problem, problem.prior
        self.coordinates = Coordinates(
            problem.layout, problem.graph.adjacency(), problem.coupled, problem.n_classes
        )
        self._shrinkage = (
            Shrinkage(problem.layout, *prior.numbers()) if isinstance(prior, ShrinkagePrior) else None
        )

    def point(self, start: Start) -> Vector:
        shape = self.problem.warp.origin if start.shape is None else start.shape
        return np.append(self.coordinates.point(start.mixture), shape)

    def shape(self, point: Vector) -> Matrix:
        return point[self.coordinates.size :].reshape(self.problem.warp.origin.shape)

    def probe(self, point: Vector, nu: float) -> Probe | None:
        """The value and gradient, or None outside the feasible set."""
        problem, coordinates, weights = self.problem, self.coordinates, self.coordinates.weights
        mixture = coordinates.mixture(point)
        try:
            walls = self._walls(mixture.pool.above(problem.floor), nu)
            warped, log_prior = problem.warp.at(self.shape(point)), mixture.indicators.log_prior()
            data = exact.log_likelihood(mixture.pool, log_prior, warped.rows, problem.runtime.threads)
        except (ArithmeticError, np.linalg.LinAlgError):
            return None
        experts, log_weights = self._penalty(point), weights.normalised(point[coordinates.logits])
        pseudo_counts = np.full(weights.size, _ROWS_A_WEIGHT) if self._shrinkage else nu * weights.even
        counts = weights.counts(mixture.indicators, data.leaves) + pseudo_counts
        expected_counts = weights.totals(counts) * np.exp(log_weights)

        d_covariance = data.covariance + walls.d_covariance
        d_pool = data.mean, coordinates.tied(d_covariance) + experts.gradient
        gradient = np.concatenate([*d_pool, counts - expected_counts, warped.gradient(data.rows).ravel()])

        plain = data.value + warped.value + experts.value
        value = plain + walls.value + float(pseudo_counts @ (log_weights - np.log(weights.even)))
        return Probe(
            point=point,
            nu=nu,
            value=value,
            gradient=gradient,
            plain_value=value if self._shrinkage else plain,
            d_covariance=d_covariance,
            config_mass=data.leaves,
            config_strain=walls.strain,
            logit_curvature=np.maximum(counts, expected_counts),
            warped=warped,
        )

    def solver(self, probe: Probe) -> Solve:
        """The inverse of a positive stand-in for minus the Hessian, as if the indicators were observed."""
        information = self.information(probe)
        parts, common = information.parts(), information.common
        if self.problem.leading_only:
            parts, common = ((own, matrix[: len(own), : len(own)]) for own, matrix in parts), common[:0]
        return self.completed(arrow_solver(parts, common), probe, information.pool)

    def completed(self, of_pool: Solve, probe: Probe, pool: Pool) -> Solve:
        """A solver for the pool's coordinates, extended to the logits and the shape that follow them."""
        logit_curvature, n_shape = probe.logit_curvature.copy(), self.problem.warp.origin.size
        if self.problem.leading_only:
            logit_curvature[pool.layout.levels[0] :] = np.inf
        of_shape: Solve = np.copy
        if n_shape:
            precision = mean_precision(pool, probe.config_mass / probe.config_mass.sum())
            of_shape = dense_solver(probe.warped.curvature(precision))

        def solve(gradient: Vector) -> Vector:
            end = len(gradient) - n_shape
            d_pool, d_logits, d_shape = np.split(gradient, [end - len(logit_curvature), end])
            return np.concatenate([of_pool(d_pool), d_logits / logit_curvature, of_shape(d_shape)])

        return solve

    def information(self, probe: Probe) -> Information:
        coordinates, floor = self.coordinates, self.problem.floor
        pool, extra = coordinates.mixture(probe.point).pool, self._penalty(probe.point).curvature
        walls = Walls(0.0, probe.nu, np.ones(len(pool.mean)))
        if self._shrinkage:
            variances = np.diag(pool.above(floor).covariance)
            walls = Walls(self._shrinkage.nu, self._shrinkage.ridge, self._shrinkage.units(variances))
            extra[coordinates.is_variance] += np.diag(self._shrinkage.variance_precision) / variances**2
        return Information(coordinates, pool, floor, probe.config_mass, probe.config_strain, walls, extra)

    def _walls(self, excess: Pool, nu: float) -> Pull:
        if self._shrinkage:
            return self._shrinkage.at(excess)
        barrier = closeness(excess, np.eye(excess.layout.n_vars))
        return Pull(nu * barrier.value, nu * barrier.covariance, -barrier.leaves)

    def _penalty(self, point: Vector) -> Penalty:
        return penalty(self.problem.prior, point[self.coordinates.covariances], self.coordinates.is_variance)
