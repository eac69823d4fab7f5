"""What a gradient method climbs: log-likelihood + log-prior + barrier, summed over rows."""

from dataclasses import dataclass, field

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.objective.curvature.direct import direct_solver
from fmog_cli.objective.curvature.information import Information
from fmog_cli.objective.curvature.iterative import is_cheaper, iterative_solver
from fmog_cli.objective.likelihood import Likelihood
from fmog_cli.objective.logits import Weights
from fmog_cli.objective.parameters import Parameters
from fmog_cli.objective.priors.base import Flat, Prior
from fmog_cli.optimize.linear_solvers import Preconditioner


@dataclass
class Evaluation:
    """The target at `point`, with what its curvature is built from."""

    point: Vector
    value: float
    gradient: Vector
    plain_value: float  # without the barrier
    d_covariance: Matrix  # (n_entries, n_entries), the gradient in the pool's matrix
    d_rows: Matrix  # the gradient in z
    config_mass: Vector  # (n_configs,), the rows that each configuration explains
    closeness: Vector | float  # (n_configs,), which grows as a configuration nears the boundary
    weight_curvature: Vector
    bends: Matrix | None  # of the margins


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
        pool, log_weights = parameters.pool(point), logits.normalised(point[parameters.weights])
        try:
            barrier, prior = self.barrier.evaluate(pool), self.prior.evaluate(pool)
            weights = Weights(logits, log_weights)
            explained, data, (d_transforms, bends) = self.likelihood.evaluate(
                pool, weights, parameters.transforms_of(point)
            )
        except (ArithmeticError, np.linalg.LinAlgError):
            return None
        pseudo_counts = np.zeros(logits.size) + (prior.pseudo_counts + barrier.pseudo_counts)
        counts = weights.counts(data.leaves) + pseudo_counts
        expected = logits.totals(counts) * np.exp(log_weights)

        d_covariance = data.covariance
        for term in (prior, barrier):
            d_covariance += term.d_covariance
        blocks = data.mean + prior.d_mean, parameters.tied(d_covariance), counts - expected, d_transforms
        plain = explained + prior.value
        value = plain + barrier.value + float(pseudo_counts @ (log_weights - logits.log_even))
        return Evaluation(
            point=point,
            value=value,
            gradient=np.concatenate(blocks, axis=None),
            plain_value=value if self.prior.keeps_definite else plain,
            d_covariance=d_covariance,
            d_rows=data.rows,
            config_mass=data.leaves,
            closeness=prior.closeness + barrier.closeness,
            weight_curvature=np.maximum(counts, expected),
            bends=bends,
        )

    def preconditioner(self, at: Evaluation) -> Preconditioner:
        """As if the indicators were observed."""
        information = self.information(at)
        solver = iterative_solver if is_cheaper(information) else direct_solver
        return self.completed(solver(information), at, information)

    def completed(self, of_pool: Preconditioner, at: Evaluation, information: Information) -> Preconditioner:
        """A preconditioner for the pool's parameters, extended to the weights and transforms after them."""
        origin, of_weights = self.likelihood.encoder.origin, at.weight_curvature
        end = len(at.point) - origin.size
        start = end - len(of_weights)
        of_transforms: Preconditioner = np.copy
        if origin.size:
            transforms = at.point[end:].reshape(origin.shape)
            of_transforms = self.likelihood.preconditioner(transforms, information.mean_precision(), at.bends)
        return lambda gradient: np.concatenate(
            [of_pool(gradient[:start]), gradient[start:end] / of_weights, of_transforms(gradient[end:])]
        )

    def information(self, at: Evaluation) -> Information:
        parameters, pool = self.parameters, self.parameters.pool(at.point)
        prior, barrier = self.prior.curvature(pool), self.barrier.curvature(pool)
        (weights,) = filter(None, [prior.barrier, barrier.barrier])
        extra = np.empty(parameters.weights.start)
        extra[parameters.means], extra[parameters.covariances] = prior.of_means, prior.diagonal
        return Information.of(
            parameters, pool, self.floor, at.config_mass, at.closeness, weights, extra, self.likelihood.blur
        )
