"""The log-likelihood of a batch of rows, and its gradient in the mixture and the transforms."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.inference.base import Gradient
from fmog_cli.inference.dense import engine as dense
from fmog_cli.inference.tree import engine as tree
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool
from fmog_cli.objective.encoding import Backward, Encoder
from fmog_cli.objective.logits import Weights
from fmog_cli.optimize.linear_solvers import Preconditioner, dense_solver

# The precision of a category's standardised coefficients, which separation would make infinite.
SLOPE_PRECISION = 0.05


class Explained(NamedTuple):
    """`value` has the rows' log Jacobian and the transforms' log prior, beside what `of_z` has."""

    value: float
    of_z: Gradient
    of_transforms: Backward


@dataclass(frozen=True)
class Likelihood:
    """For points and blanks, on the tree. The coefficients of the `held` columns stay where they start."""

    encoder: Encoder
    threads: int = 1
    held: tuple[int, ...] = ()

    def evaluate(self, pool: Pool, weights: Weights, transforms: Matrix) -> Explained:
        encoded = self.encoder.at(transforms)
        of_z = tree.log_likelihood(
            pool, weights.log_prior(), encoded.rows, self.threads, self.encoder.batch.weights
        )
        return Explained(of_z.value + encoded.value, of_z, encoded.backward(of_z.rows))

    @property
    def blur(self) -> Vector | float:
        """The noise through which each coordinate seems to be seen, as a share of its variance."""
        return 0.0

    def curvature(self, transforms: Matrix, precision: Matrix, bends: Matrix | None) -> Matrix:
        """In the transforms of the moving columns, if z were Gaussian with this precision."""
        return self.encoder.at(transforms).curvature(precision, bends)

    def preconditioner(self, transforms: Matrix, precision: Matrix, bends: Matrix | None) -> Preconditioner:
        """The inverse of `curvature`. Padding, which has none, stays where it is."""
        curvature = self.curvature(transforms, precision, bends)
        places = np.arange(transforms.size).reshape(transforms.shape)
        moving = places[self.encoder.moving].ravel()
        kept = ~np.isin(moving, places[self.held, self.encoder.n_theta :]) & (curvature.diagonal() > 0)
        moves = moving[kept]
        solve_moving = dense_solver(curvature if kept.all() else curvature[kept][:, kept])

        def solve(gradient: Vector) -> Vector:
            step = np.zeros(len(gradient))
            step[moves] = solve_moving(gradient[moves])
            return step

        return solve


class IntervalLikelihood(Likelihood):
    """For intervals too. Margins and regressors move both of their ends."""

    def evaluate(self, pool: Pool, weights: Weights, transforms: Matrix) -> Explained:
        ends = self.encoder.of_ends.at(transforms)
        mixture = Mixture(pool, weights.indicators)
        batch = self.encoder.batch
        of_z = dense.log_likelihood(mixture, batch.between(ends.rows), self.threads, batch.weights)
        pull = self._slope_precision * transforms
        value = of_z.value + ends.value - float(np.sum(pull * transforms)) / 2
        gradient, bends = ends.backward(of_z.rows)
        return Explained(value, of_z, Backward(gradient - pull, bends))

    @cached_property
    def blur(self) -> Vector:
        """A category tells little of its coordinate, and a rare one least, which lowers the curvature."""
        batch = self.encoder.batch
        told = np.average(np.nan_to_num(batch.rows) ** 2, axis=0, weights=batch.weights).clip(1e-3, 1)
        return np.where(batch.cells.is_category, 1 / np.sqrt(told) - 1, 0.0)

    def curvature(self, transforms: Matrix, precision: Matrix, bends: Matrix | None) -> Matrix:
        of_prior = np.diag(self._slope_precision[self.encoder.moving].ravel())
        return super().curvature(transforms, precision, bends) + of_prior

    @property
    def _slope_precision(self) -> Matrix:
        precision = self.encoder.origin
        precision[self.encoder.batch.cells.is_category, self.encoder.n_theta :] = SLOPE_PRECISION
        return precision


def likelihood_of(encoder: Encoder, threads: int, held: tuple[int, ...] = ()) -> Likelihood:
    if (merged := encoder.batch.merged()) is not encoder.batch:
        encoder = replace(encoder, batch=merged)
    return (IntervalLikelihood if encoder.batch.cells.has_intervals else Likelihood)(encoder, threads, held)
