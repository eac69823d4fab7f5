"""The latent variable baseline: one standard normal latent for each maximal clique.

Its pool is M = L L' + diag(v), with a loading for each (column, level) on each clique that holds the
column. Writing v = D + u^2 makes each u one more loading, on a latent of its own.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.fitting import gradient
from fmog_cli.fitting.base import Attempt, Problem, Solution, Start
from fmog_cli.fitting.starts import independent
from fmog_cli.objective.curvature.direct import whole_matrix
from fmog_cli.objective.target import Evaluation, Target
from fmog_cli.optimize.linear_solvers import Preconditioner, dense_solver

_ABOVE_FLOOR = 1 + 1e-6  # v stays strictly above D, even at u = 0
_DAMPING = 1e-4  # overlapping cliques leave some combinations of loadings unidentified


def fit(problem: Problem, start: Start, attempt: Attempt) -> Solution:
    """Maximise from the means, variances, weights and transforms of `start`, with random first loadings."""
    target = gradient.target_of(problem)
    stages = [LatentTarget(problem, gradient.behind_barrier(target, nu)) for nu in gradient.WEAK_STAGES]
    at, status, trace = gradient.ascend(problem, stages, stages[0].first_point(start, attempt.rng))
    return gradient.solution_at(target, replace(at, point=stages[0].pool_point(at.point)), status, trace)


def as_start(problem: Problem, attempt: Attempt, max_iter: int | None) -> Start:
    """The very fit that `kind: lvm` makes, for another model to continue."""
    plain = replace(problem, prior=None, max_iter=max_iter or problem.max_iter)
    latent = fit(plain, independent.start(problem, attempt), attempt)
    return Start(latent.mixture, fitted=True, transforms=latent.transforms)


class LatentTarget:
    """A target as a function of the means, then the free loadings, then the weights and transforms."""

    def __init__(self, problem: Problem, target: Target) -> None:
        self.problem, self.target, self.parameters = problem, target, target.parameters
        layout = problem.layout
        self._cliques = [problem.graph.positions(clique) for clique in problem.graph.cliques()]
        members = [np.isin(layout.column, clique) for clique in self._cliques]
        self._free = np.column_stack([*members, np.eye(layout.n_entries, dtype=bool)])
        self._middle = slice(layout.n_entries, -layout.n_entries - problem.encoder.origin.size)

    def first_point(self, start: Start, rng: np.random.Generator) -> Vector:
        """Each clique's latent starts near the first principal component of its columns."""
        column, rows = self.problem.layout.column, np.nan_to_num(self.problem.rows)
        shared = np.zeros((rows.shape[1], len(self._cliques)))
        for latent, clique in enumerate(self._cliques):
            values, vectors = np.linalg.eigh(rows[:, clique].T @ rows[:, clique] / len(rows))
            shared[clique, latent] = vectors[:, -1] * np.sqrt(max(values[-1] - 1, 0))
        n_cliques = np.maximum(self._free.sum(axis=1, keepdims=True) - 1, 1)
        shared = (shared[column] + rng.normal(0, 0.1, shared[column].shape)) / np.sqrt(n_cliques)

        spread = np.sqrt(np.diag(start.mixture.pool.minus_diagonal(self.problem.floor).covariance))
        loadings = spread[:, None] * np.column_stack([shared, 0.8 * np.eye(len(column))])
        transforms = self.problem.encoder.origin if start.transforms is None else start.transforms
        return self._with_middle(self.parameters.point(start.mixture, transforms), loadings[self._free])

    def pool_point(self, point: Vector) -> Vector:
        """The same model in the pool's `Parameters`."""
        loadings = self._loadings(point)
        matrix = loadings @ loadings.T + np.diag(
            _ABOVE_FLOOR * self.problem.floor[self.problem.layout.column]
        )
        return self._with_middle(point, self.parameters.free(matrix))

    def evaluate(self, point: Vector) -> Evaluation | None:
        """df/dL = 2 G L, where G is the gradient in M."""
        at = self.target.evaluate(self.pool_point(point))
        if at is None:
            return None
        d_loadings = 2 * (at.d_covariance @ self._loadings(point))[self._free]
        return replace(at, point=point, gradient=self._with_middle(at.gradient, d_loadings))

    def preconditioner(self, at: Evaluation) -> Preconditioner:
        information = self.target.information(replace(at, point=self.pool_point(at.point)))
        of_pool = whole_matrix(information)
        means, covariances = self.parameters.means, self.parameters.covariances
        curvature = block_diag(of_pool[means, means], self._curvature(at, of_pool[covariances, covariances]))
        return self.target.completed(dense_solver(curvature), at, information)

    def _curvature(self, at: Evaluation, of_covariances: Matrix) -> Matrix:
        """J' F J for the pool's curvature F and J = dM/dL, plus the size of the bend of L L' itself."""
        first, second = self.parameters.first, self.parameters.second
        entry, latent = np.nonzero(self._free)
        loadings = self._loadings(at.point)[:, latent]
        jacobian = (first[:, None] == entry) * loadings[second] + (second[:, None] == entry) * loadings[first]
        middle: Matrix = jacobian.T @ of_covariances @ jacobian
        for members in (np.flatnonzero(latent == clique) for clique in range(len(self._cliques))):
            values, vectors = np.linalg.eigh(2 * at.d_covariance[np.ix_(entry[members], entry[members])])
            middle[np.ix_(members, members)] += (vectors * np.abs(values)) @ vectors.T
        of_noise = np.where(latent >= len(self._cliques), 2 * np.abs(np.diag(at.d_covariance))[entry], 0)
        return middle + np.diag(of_noise + _DAMPING)

    def _loadings(self, point: Vector) -> Matrix:
        """[L, diag(u)], (n_entries, n_cliques + n_entries)."""
        loadings = np.zeros(self._free.shape)
        loadings[self._free] = point[self._middle]
        return loadings

    def _with_middle(self, vector: Vector, middle: Vector) -> Vector:
        return np.concatenate([vector[: self._middle.start], middle, vector[self._middle.stop :]])
