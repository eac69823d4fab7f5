"""The expected log-likelihood of one column given the rest, which conditional fitting maximises.

Hold the other columns' parameters fixed, and let Omega^c be the inverse of their covariance. With s^c the
column's covariances with its neighbours, and Z^c the neighbours' entries of Omega^c (Y_rest - mu^c_rest),

    Y_i | c, rest  ~  N(mu_i + s^c . Z^c, gamma^c)      gamma^c = s_ii - s^c' Omega^c s^c

The regression coefficients are b^c = Omega^c s^c. Working in the pool's own entries s meets the constraints
that tie them across configurations. Each level of the column is a separate problem.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Stack, Vector
from fmog_cli.fitting.base import Problem
from fmog_cli.model.pool import Pool
from fmog_cli.objective.priors.experts import Penalty, penalty
from fmog_cli.spec.priors import PriorSettings

_LEAST_MASS = 1e-8  # a level with fewer rows than this is left as it is
_RIDGE = 1e-9

# A step may end on its constraint, yet the next needs the others' covariance strictly inside. So steps see
# the floor raised by FLOOR_SLACK, and a configuration that rests on it gives up a little of that each time.
FLOOR_SLACK = 5e-3
SLACK_DECAY = 1e-6


@dataclass(frozen=True)
class Conditional:
    """One level's problem. A point is beta = (mu_i, s), followed by s_ii.

    The stacks run over the configurations with this level, and are zero at entries that one does not pick.
    """

    entry: int
    neighbours: Indices  # (n_beta - 1,), the entries that s is with
    start: Vector  # (n_beta + 1,)
    floor: float
    raised_floor: Vector  # (n_configs,)
    prior: PriorSettings | None
    mass: Vector  # (n_configs,)
    square: Vector  # (n_configs,), the moment of Y_i^2
    cross: Matrix  # (n_configs, n_beta), of Y_i (1, Z)
    gram: Stack  # (n_configs, n_beta, n_beta), of (1, Z)(1, Z)'
    omega: Stack  # (n_configs, n_beta, n_beta)
    whitened: Stack  # (n_configs, n_rest, n_beta), inv(L) s for L L' the others' covariance less its floor

    def explained(self, beta: Vector) -> Vector:
        """s' Omega^c s for each c, which is b' Sigma_R b."""
        return _times(self.omega, beta) @ beta

    def squared_errors(self, beta: Vector) -> Vector:
        return self.square + (_times(self.gram, beta) - 2 * self.cross) @ beta

    def slack(self, point: Vector) -> Vector:
        """For each c, the Schur complement of Sigma^c less the raised floor. If positive, gamma^c > D_ii."""
        room: Vector = point[-1] - self.raised_floor - np.sum(_times(self.whitened, point[:-1]) ** 2, axis=1)
        return room

    def slack_gradient(self, point: Vector) -> Matrix:
        return _with_unit_slope(np.einsum("cr,crb->cb", _times(self.whitened, point[:-1]), self.whitened))

    def is_feasible(self, point: Vector) -> bool:
        return bool(np.all(self.slack(point) >= -SLACK_DECAY * self.floor / 10))

    def improves(self, point: Vector) -> bool:
        """Whether the point is feasible, and its target no lower than the start's."""
        return self.is_feasible(point) and bool(self.target(point)[0] >= self.target(self.start)[0])

    def target(self, point: Vector) -> tuple[float, Vector]:
        """log prior - sum_c (N_c log gamma^c + squared errors / gamma^c) / 2, and its gradient.

        Outside the feasible set, where an optimiser may look, gamma^c is kept from reaching zero.
        """
        beta, least = point[:-1], self.floor / 2
        gamma = np.maximum(point[-1] - self.explained(beta), least)
        errors, prior = self.squared_errors(beta), self._penalty(point, least)
        gradient = (
            (gamma > least)
            * (errors / gamma - self.mass)
            / (2 * gamma)
            @ _with_unit_slope(_times(self.omega, beta))
        )
        gradient[:-1] += (1 / gamma) @ (self.cross - _times(self.gram, beta))
        gradient[1:] += prior.gradient
        return prior.value - float(np.sum(self.mass * np.log(gamma) + errors / gamma)) / 2, gradient

    def regression(self) -> Vector:
        """The beta that is best with every gamma^c held where it is: weighted least squares."""
        beta = self.start[:-1]
        weights = 1 / (self.start[-1] - self.explained(beta))
        normal = np.tensordot(weights, self.gram, 1) + self._ridge()[:-1, :-1]
        return beta + np.linalg.solve(normal, weights @ (self.cross - _times(self.gram, beta)))

    def information(self) -> Matrix:
        """The Fisher information at the start, plus the prior's curvature."""
        beta = self.start[:-1]
        gamma, slopes = self.start[-1] - self.explained(beta), _with_unit_slope(_times(self.omega, beta))
        matrix: Matrix = slopes.T * (self.mass / (2 * gamma**2)) @ slopes + self._ridge()
        matrix[:-1, :-1] += np.tensordot(1 / gamma, self.gram, 1)
        matrix[1:, 1:] += np.diag(self._penalty(self.start, 0).curvature)
        return matrix

    def written(self, pool: Pool, point: Vector) -> Pool:
        """The pool with this level's parameters set to `point`."""
        mean, covariance = pool.mean.copy(), pool.covariance.copy()
        mean[self.entry], covariance[self.entry, self.entry] = point[0], point[-1]
        covariance[self.entry, self.neighbours] = covariance[self.neighbours, self.entry] = point[1:-1]
        return replace(pool, mean=mean, covariance=covariance)

    def _penalty(self, point: Vector, least_variance: float) -> Penalty:
        entries = np.append(point[1:-1], max(point[-1], least_variance))
        return penalty(self.prior, entries, np.arange(len(entries)) == len(entries) - 1)

    def _ridge(self) -> Matrix:
        """It holds a covariance that no row bears on where it is, and moves no fixed point."""
        ridge: Matrix = _RIDGE * self.mass.sum() / self.start[-1] * np.eye(len(self.start))
        return ridge


def conditionals(
    problem: Problem, pool: Pool, levels: Indices, moments: Stack, column: int, neighbours: Sequence[int]
) -> Iterator[Conditional]:
    """The problem of each level of `column`, from the `moments` of the configurations in `levels` alone."""
    layout = pool.layout
    rest = np.delete(np.arange(layout.n_vars), column)
    entries = np.flatnonzero(np.isin(layout.column, neighbours))
    excess = floor_slack(pool, problem.floor, levels)
    for level in range(layout.levels[column]):
        has_level = levels[:, column] == level
        own = moments[has_level]
        if own[:, -1, -1].sum() < _LEAST_MASS:
            continue
        picked = layout.picked(levels[has_level])[:, rest]
        covariance = pool.covariance[picked[:, :, None], picked[:, None, :]]
        select = np.pad(picked[:, :, None] == entries, ((0, 0), (0, 0), (1, 0))).astype(np.float64)
        to_z = np.linalg.solve(covariance, select)  # (n_configs, n_rest, n_beta)

        regressors = np.zeros((len(own), layout.n_vars + 1, len(entries) + 1))  # (Y, 1) to (1, Z)
        regressors[:, rest] = to_z
        regressors[:, -1] = -np.einsum("cr,crb->cb", pool.mean[picked], to_z)
        regressors[:, -1, 0] = 1
        with_y = own @ regressors
        raised = (1 + excess[has_level, None]) * problem.floor
        root = np.linalg.cholesky(covariance - raised[:, rest, None] * np.eye(len(rest)))
        entry = int(layout.entry[column, level])
        yield Conditional(
            entry=entry,
            neighbours=entries,
            start=np.r_[pool.mean[entry], pool.covariance[entry, entries], pool.covariance[entry, entry]],
            floor=float(problem.floor[column]),
            raised_floor=raised[:, column],
            prior=problem.prior,
            mass=own[:, -1, -1],
            square=own[:, column, column],
            cross=with_y[:, column].copy(),
            gram=regressors.mT @ with_y,
            omega=select.mT @ to_z,
            whitened=np.linalg.solve(root, select),
        )


def floor_slack(pool: Pool, floor: Vector, levels: Indices) -> Vector:
    """By what share each configuration's floor is raised: FLOOR_SLACK, or a little under what it clears."""
    clearance = clearances(pool, floor, levels)[:, 0]
    shares: Vector = np.minimum(FLOOR_SLACK, np.maximum(clearance - SLACK_DECAY, clearance / 2))
    return shares


def clearances(pool: Pool, floor: Vector, levels: Indices) -> Matrix:
    """(n_configs, n_vars), by what share each Sigma^c is above the floor along its axes, least first."""
    shares: Matrix = np.linalg.eigvalsh(pool.gaussians(levels)[1] / np.sqrt(np.outer(floor, floor))) - 1
    return shares


def _times(stack: Stack, vector: Vector) -> Matrix:
    """stack @ vector, as one matrix product."""
    return (stack.reshape(-1, len(vector)) @ vector).reshape(stack.shape[:2])


def _with_unit_slope(halves: Matrix) -> Matrix:
    """The gradient in (beta, s_ii) of s_ii - beta' Q^c beta for each c, given each Q^c beta."""
    return np.column_stack([-2 * halves, np.ones(len(halves))])
