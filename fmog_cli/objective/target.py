"""What a gradient method climbs: log-likelihood + log-prior + barrier, summed over rows."""

from dataclasses import dataclass, field

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.model.pool import Pool
from fmog_cli.objective.likelihood import Likelihood
from fmog_cli.objective.parameters import Parameters
from fmog_cli.objective.preconditioner import Information
from fmog_cli.objective.priors.base import Flat, Prior
from fmog_cli.objective.priors.shrinkage import mean_precision
from fmog_cli.optimize.linear_solvers import Preconditioner, arrow_solver, dense_solver


@dataclass
class Evaluation:
    """The target at `point`, with what its curvature is built from."""

    point: Vector
    value: float
    gradient: Vector
    plain_value: float  # without the barrier
    d_covariance: Matrix  # (n_entries, n_entries), the gradient in the pool's matrix
    config_mass: Vector  # (n_configs,), the rows that each configuration explains
    closeness: Vector  # (n_configs,), which grows as a configuration nears the boundary
    weight_curvature: Vector


@dataclass(frozen=True)
class Target:
    """A `Surface`. Either the prior or the barrier keeps every Sigma^c above the `floor`."""

    parameters: Parameters
    floor: Vector
    likelihood: Likelihood
    prior: Prior
    barrier: Prior = field(default_factory=Flat)

    def evaluate(self, point: Vector) -> Evaluation | None:
        parameters, logits = self.parameters, self.parameters.logits
        mixture = parameters.mixture(point)
        try:
            barrier, prior = self.barrier.evaluate(mixture.pool), self.prior.evaluate(mixture.pool)
            explained, data, d_transforms = self.likelihood.evaluate(mixture, parameters.transforms_of(point))
        except (ArithmeticError, np.linalg.LinAlgError):
            return None
        log_weights = logits.normalised(point[parameters.weights])
        pseudo_counts = np.zeros(logits.size) + prior.pseudo_counts + barrier.pseudo_counts
        counts = logits.counts(mixture.indicators, data.leaves) + pseudo_counts
        expected = logits.totals(counts) * np.exp(log_weights)

        d_covariance = data.covariance + barrier.d_covariance + prior.d_covariance
        blocks = data.mean + prior.d_mean, parameters.tied(d_covariance), counts - expected, d_transforms
        plain = explained + prior.value
        value = plain + barrier.value + float(pseudo_counts @ (log_weights - np.log(logits.even)))
        return Evaluation(
            point=point,
            value=value,
            gradient=np.concatenate(blocks, axis=None),
            plain_value=value if self.prior.keeps_definite else plain,
            d_covariance=d_covariance,
            config_mass=data.leaves,
            closeness=np.zeros_like(data.leaves) + prior.closeness + barrier.closeness,
            weight_curvature=np.maximum(counts, expected),
        )

    def preconditioner(self, at: Evaluation) -> Preconditioner:
        """As if the indicators were observed."""
        information = self.information(at)
        of_pool = arrow_solver(information.parts(), information.common, self.parameters.trainable)
        return self.completed(of_pool, at, information.pool)

    def completed(self, of_pool: Preconditioner, at: Evaluation, pool: Pool) -> Preconditioner:
        """A preconditioner for the pool's parameters, extended to the weights and transforms after them."""
        parameters, n_transforms = self.parameters, self.likelihood.encoder.origin.size
        of_weights = np.where(parameters.trainable[parameters.weights], at.weight_curvature, np.inf)
        of_transforms: Preconditioner = np.copy
        moves = parameters.trainable[parameters.transforms]
        if n_transforms:
            transforms = at.point[len(at.point) - n_transforms :].reshape(pool.layout.n_vars, -1)
            precision = mean_precision(pool, at.config_mass / at.config_mass.sum())
            of_transforms = dense_solver(
                self.likelihood.curvature(transforms, precision) * (np.outer(moves, moves) | np.diag(~moves))
            )

        def solve(gradient: Vector) -> Vector:
            end = len(gradient) - n_transforms
            d_pool, d_weights, d_transforms = np.split(gradient, [end - len(of_weights), end])
            return np.concatenate(
                [of_pool(d_pool), d_weights / of_weights, of_transforms(d_transforms * moves)]
            )

        return solve

    def information(self, at: Evaluation) -> Information:
        pool = self.parameters.mixture(at.point).pool
        prior, barrier = self.prior.curvature(pool), self.barrier.curvature(pool)
        (weights,) = filter(None, [prior.barrier, barrier.barrier])
        extra = np.append(
            np.zeros(len(pool.mean)) + prior.of_means, np.zeros(len(self.parameters.first)) + prior.diagonal
        )
        return Information(self.parameters, pool, self.floor, at.config_mass, at.closeness, weights, extra)
