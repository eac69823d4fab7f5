"""One step of Fisher scoring on a whole pool, for rows whose configurations have been drawn."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.fitting.base import Problem
from fmog_cli.inference.particles import given_configs
from fmog_cli.model.pool import Pool
from fmog_cli.objective.priors.whole_pool import PoolTerm, WholePoolPrior

_SAMPLED_ROWS = 48  # whose information stands for that of all
_CG_STEPS = 30
_LENGTHS = 0.5 ** np.arange(20)


def step(
    problem: Problem, prior: WholePoolPrior, nu: float, pool: Pool, rows: Matrix, picked: Indices
) -> Pool:
    """A pool that is no worse. `rows` are copies of the problem's in random order, `picked` their entries."""
    ends = given_configs.reach(problem.graph.support())
    weight = problem.size / len(rows)

    def likelihood(pool: Pool) -> tuple[float, Vector, Matrix]:
        return given_configs.log_likelihood(pool, ends, rows, picked, problem.runtime.threads)

    term, (value, d_mean, d_covariance) = prior.evaluate(pool, nu), likelihood(pool)
    information = _Information(pool, picked, weight)
    to_mean = information.solve_mean(weight * d_mean)
    to_covariance = information.solve_covariance(weight * d_covariance + term.gradient, term, prior)
    for length in _LENGTHS:
        trial = replace(
            pool, mean=pool.mean + length * to_mean, covariance=pool.covariance + length * to_covariance
        )
        with suppress(np.linalg.LinAlgError):
            if prior.evaluate(trial, nu).value + weight * likelihood(trial)[0] > term.value + weight * value:
                return trial
    return pool


class _Information:
    """sum K for the means and X -> sum K X K / 2 for the covariances, with K a row's precision.

    The sums are over the first few rows. Where those miss their share of a cell, its diagonal is made up.
    """

    def __init__(self, pool: Pool, picked: Indices, weight: float) -> None:
        sample, self._size = picked[:_SAMPLED_ROWS], len(pool.mean)
        known = (sample >= 0)[:, :, None] & (sample >= 0)[:, None, :]
        self._cells = known * (sample[:, :, None] * self._size + sample[:, None, :])
        covariances = np.where(known, pool.covariance.take(self._cells), np.eye(picked.shape[1]))
        self._precisions = np.linalg.inv(covariances) * known
        self._weight = weight * len(picked) / len(sample)

        present = np.zeros((len(picked), self._size + 1))
        np.put_along_axis(present, picked, 1.0, axis=1)
        counts: Matrix = weight * (present.T @ present)[:-1, :-1]
        self._missed = np.maximum(counts - self._total(known.astype(np.float64)), 0)
        self._variances = np.diag(pool.covariance)

    def solve_mean(self, gradient: Vector) -> Vector:
        matrix = self._total(self._precisions) + np.diag((np.diag(self._missed) + 1) / self._variances)
        return np.linalg.solve(matrix, gradient)

    def solve_covariance(self, gradient: Matrix, term: PoolTerm, prior: WholePoolPrior) -> Matrix:
        """By a few steps of conjugate gradients, which never form the matrix."""
        precisions, wall, free = self._precisions, term.wall, prior.free
        stiffness = term.stiffness + self._missed / np.outer(self._variances, self._variances) / 2

        def spread(cells: Vector) -> Matrix:
            change = np.zeros(free.shape)
            change[free] = cells
            return (change + change.T) / 2

        def times(cells: Vector) -> Vector:
            change = spread(cells)
            of_rows = self._total(precisions @ change.take(self._cells) @ precisions) / 2
            product: Vector = (of_rows + wall @ change @ wall + stiffness * change)[free]
            return product

        diagonals, shape = np.einsum("sii->si", precisions), (int(free.sum()),) * 2
        diagonal = self._total(diagonals[:, :, None] * diagonals[:, None, :]) / 2 + stiffness
        diagonal = (diagonal + np.outer(np.diag(wall), np.diag(wall)))[free]
        curvature = LinearOperator(shape, times, dtype=np.float64)
        scaling = LinearOperator(shape, lambda cells: cells / diagonal, dtype=np.float64)
        return spread(cg(curvature, gradient[free], rtol=0.03, maxiter=_CG_STEPS, M=scaling)[0])

    def _total(self, by_row: Matrix) -> Matrix:
        """Add up a matrix (n_vars, n_vars) for each sampled row, each at the cells of its configuration."""
        total = np.bincount(self._cells.ravel(), by_row.ravel(), self._size**2)
        return np.asarray(self._weight * total, dtype=np.float64).reshape(self._size, self._size)
