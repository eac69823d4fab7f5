"""The latent variable baseline: one standard normal latent for each maximal clique.

Its pool is M = L L' + diag(v), with a loading for each (column, level) on each clique that holds the
column. Writing v = D + u^2 makes each u one more loading, on a latent of its own.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.fitting.ascent import WEAK_STAGES, ascend
from fmog_cli.fitting.curvature import Solve, dense_solver
from fmog_cli.fitting.objective import Objective, Probe
from fmog_cli.fitting.problem import Problem, Solution, Start
from fmog_cli.model.density import Mixture

_ABOVE_FLOOR = 1 + 1e-6  # v stays strictly above D, even at u = 0
_DAMPING = 1e-4  # overlapping cliques leave some combinations of loadings unidentified


def fit(problem: Problem, start: Mixture, rng: np.random.Generator) -> Solution:
    """Maximise from the means, variances and weights of `start`, with first loadings drawn by `rng`."""
    surface = LatentObjective(problem)
    ascent = ascend(surface, surface.first_point(start, rng), WEAK_STAGES)
    point = surface.pool_point(ascent.point)
    mixture, shape = surface.coordinates.mixture(point), surface.objective.shape(point)
    return Solution(mixture, ascent.objective, ascent.status, ascent.trace, shape=shape)


class LatentObjective:
    """The objective as a function of the means, then the free loadings, then the logits and the shape."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.objective = Objective(problem)
        self.coordinates = self.objective.coordinates
        layout = problem.layout
        self._cliques = [problem.graph.positions(clique) for clique in problem.graph.cliques()]
        members = [np.isin(layout.column, clique) for clique in self._cliques]
        self._free = np.column_stack([*members, np.eye(layout.n_entries, dtype=bool)])
        self._middle = slice(layout.n_entries, -layout.n_entries - problem.warp.origin.size)

    def first_point(self, start: Mixture, rng: np.random.Generator) -> Vector:
        """Each clique's latent starts near the first principal component of its columns."""
        column, rows = self.problem.layout.column, np.nan_to_num(self.problem.rows)
        shared = np.zeros((rows.shape[1], len(self._cliques)))
        for latent, clique in enumerate(self._cliques):
            values, vectors = np.linalg.eigh(rows[:, clique].T @ rows[:, clique] / len(rows))
            shared[clique, latent] = vectors[:, -1] * np.sqrt(max(values[-1] - 1, 0))
        n_cliques = np.maximum(self._free.sum(axis=1, keepdims=True) - 1, 1)
        shared = (shared[column] + rng.normal(0, 0.1, shared[column].shape)) / np.sqrt(n_cliques)

        spread = np.sqrt(np.diag(start.pool.above(self.problem.floor).covariance))
        loadings = spread[:, None] * np.column_stack([shared, 0.8 * np.eye(len(column))])
        return self._with_middle(self.objective.point(Start(start)), loadings[self._free])

    def pool_point(self, point: Vector) -> Vector:
        """The same model in the pool's `Coordinates`."""
        loadings = self._loadings(point)
        matrix = loadings @ loadings.T + np.diag(
            _ABOVE_FLOOR * self.problem.floor[self.problem.layout.column]
        )
        return self._with_middle(point, matrix[self.coordinates.first, self.coordinates.second])

    def probe(self, point: Vector, nu: float) -> Probe | None:
        """df/dL = 2 G L, where G is the gradient in M."""
        probe = self.objective.probe(self.pool_point(point), nu)
        if probe is None:
            return None
        d_loadings = 2 * (probe.d_covariance @ self._loadings(point))[self._free]
        return replace(probe, point=point, gradient=self._with_middle(probe.gradient, d_loadings))

    def solver(self, probe: Probe) -> Solve:
        information = self.objective.information(replace(probe, point=self.pool_point(probe.point)))
        ((_, of_pool),) = information.parts()
        means, covariances = self.coordinates.means, self.coordinates.covariances
        curvature = block_diag(
            of_pool[means, means], self._curvature(probe, of_pool[covariances, covariances])
        )
        return self.objective.completed(dense_solver(curvature), probe, information.pool)

    def _curvature(self, probe: Probe, of_covariances: Matrix) -> Matrix:
        """J' F J for the pool's curvature F and J = dM/dL, plus the size of the bend of L L' itself."""
        first, second = self.coordinates.first, self.coordinates.second
        entry, latent = np.nonzero(self._free)
        loadings = self._loadings(probe.point)[:, latent]
        jacobian = (first[:, None] == entry) * loadings[second] + (second[:, None] == entry) * loadings[first]
        middle: Matrix = jacobian.T @ of_covariances @ jacobian
        for own in (np.flatnonzero(latent == clique) for clique in range(len(self._cliques))):
            values, vectors = np.linalg.eigh(2 * probe.d_covariance[np.ix_(entry[own], entry[own])])
            middle[np.ix_(own, own)] += (vectors * np.abs(values)) @ vectors.T
        of_noise = np.where(latent >= len(self._cliques), 2 * np.abs(np.diag(probe.d_covariance))[entry], 0)
        return middle + np.diag(of_noise + _DAMPING)

    def _loadings(self, point: Vector) -> Matrix:
        """[L, diag(u)], (n_entries, n_cliques + n_entries)."""
        loadings = np.zeros(self._free.shape)
        loadings[self._free] = point[self._middle]
        return loadings

    def _with_middle(self, vector: Vector, middle: Vector) -> Vector:
        return np.concatenate([vector[: self._middle.start], middle, vector[self._middle.stop :]])
