"""Full-information maximum likelihood for a Gaussian mixed graph whose rows have blanks anywhere.

With V = (Y, covariates, 1) in standard units, the errors are V W, where W = I - B, and are N(0, Omega). Given
its covariates a row is Gaussian, so its known cells have an exact density. By Fisher's identity the gradient
is that of complete rows, S W K in B and (K W'S W K - n K) / 2 in Omega, where K = inv(Omega) and S is the
expected sum of V'V.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.density import Density, Scaling
from fmog_cli.model.pool import Pool
from fmog_cli.model.regression import Arrows, Regression
from fmog_cli.model.rows import Rows
from fmog_cli.optimize.lbfgs import climb
from fmog_cli.optimize.linear_solvers import Preconditioner, dense_solver
from fmog_cli.optimize.status import Status
from fmog_cli.parallel import by_pattern
from fmog_cli.spec.plan import Plan


def is_exact(plan: Plan, arrows: Arrows) -> bool:
    """Whether this likelihood is the model's."""
    kinds = [arrows.types[name] for name in arrows.columns]
    are_plain = all(isinstance(kind, Continuous) and kind.is_plain for kind in kinds)
    return plan.kind == "gaussian" and are_plain and not arrows.curves


def maximise(
    start: Density, rows: Rows, tol: float, max_iter: int, runtime: Runtime
) -> tuple[Density, Status, tuple[float, ...]]:
    """From a density with one level, no margins and plain columns. The trace is in nats a row."""
    surface = GaussianLikelihood(start, rows)
    at = surface.evaluate(surface.origin())
    assert at  # the start is a fit, and so above its floor
    trace = [at.value]

    def report(value: float) -> bool:
        trace.append(value)
        return runtime.tick()

    at, status = climb(surface, at, tol * rows.size, max_iter, report)
    return surface.density(at.point), status, tuple(value / rows.size for value in trace)


@dataclass
class Height:
    point: Vector
    value: float
    gradient: Vector
    moments: Matrix  # S
    precision: Matrix  # K


class GaussianLikelihood:
    """A point has the free entries of B, whose last row is the intercepts, and then those of Omega."""

    def __init__(self, start: Density, rows: Rows) -> None:
        design, n_vars = start.arrows.design(rows.values), len(start.columns)
        self._start, self._n_vars, self._weights = start, n_vars, rows.weights
        self._units = Scaling.of_design(design)
        scale, is_blank = self._units.scale[:n_vars], np.isnan(design[:, :n_vars])
        self._ratios = start.scaling.scale / scale  # of the errors' units to the columns'
        self._rows = np.column_stack([np.nan_to_num(self._units.apply(design)), np.ones(len(design))])
        self._patterns = list(by_pattern(is_blank))
        self._log_jacobian = -float(rows.weights @ ~is_blank @ np.log(scale))
        self._arrows = np.nonzero(np.vstack([start.arrows.term_mask(), np.ones(n_vars)]))
        self._edges = np.nonzero(np.triu(start.graph.support()))

    def origin(self) -> Vector:
        start, (centre, scale), n_vars = self._start, (self._units.centre, self._units.scale), self._n_vars
        assert start.regression
        means, omega = np.zeros(n_vars), np.zeros((n_vars, n_vars))
        for names, mixture in start.components.items():
            own = start.positions(names)
            means[own], omega[np.ix_(own, own)] = mixture.pool.mean, mixture.pool.covariance
        coefficients = start.regression.coefficients
        intercepts = start.scaling.undo(means) + centre @ coefficients - centre[:n_vars]
        slopes = np.vstack([coefficients * scale[:, None], intercepts]) / scale[:n_vars]
        return np.append(slopes[self._arrows], (omega * np.outer(self._ratios, self._ratios))[self._edges])

    def density(self, point: Vector) -> Density:
        """`origin` backwards."""
        start, (centre, scale), n_vars = self._start, (self._units.centre, self._units.scale), self._n_vars
        slopes, omega = self._unpacked(point)
        coefficients = slopes[:-1] * scale[:n_vars] / scale[:, None]
        means = start.scaling.apply(slopes[-1] * scale[:n_vars] - centre @ coefficients + centre[:n_vars])
        omega, components = omega / np.outer(self._ratios, self._ratios), dict(start.components)
        for names, mixture in start.components.items():
            own = start.positions(names)
            pool = Pool(mixture.pool.layout, means[own], omega[np.ix_(own, own)])
            components[names] = replace(mixture, pool=pool)
        return replace(start, components=components, regression=Regression(start.arrows, coefficients))

    def evaluate(self, point: Vector) -> Height | None:
        slopes, omega = self._unpacked(point)
        if not np.linalg.eigvalsh(omega - np.diag(self._start.floor * self._ratios**2))[0] > 0:
            return None
        value, moments = self._expect(slopes, omega)
        weights, precision = np.eye(*slopes.shape) - slopes, np.asarray(np.linalg.inv(omega), np.float64)
        d_slopes = moments @ weights @ precision
        d_omega = precision @ weights.T @ d_slopes - self._weights.sum() * precision
        gradient = np.append(d_slopes[self._arrows], (d_omega - np.diag(np.diag(d_omega)) / 2)[self._edges])
        return Height(point, value + self._log_jacobian, gradient, moments, precision)

    def preconditioner(self, at: Height) -> Preconditioner:
        """The information that complete rows would have in B, and in Omega."""
        (tails, heads), (a, b), k = self._arrows, self._edges, at.precision
        of_slopes = at.moments[np.ix_(tails, tails)] * k[np.ix_(heads, heads)]
        halves = np.where(a == b, 0.5, 1)
        of_omega = k[np.ix_(a, a)] * k[np.ix_(b, b)] + k[np.ix_(a, b)] * k[np.ix_(b, a)]
        return dense_solver(block_diag(of_slopes, self._weights.sum() * of_omega * np.outer(halves, halves)))

    def _expect(self, slopes: Matrix, omega: Matrix) -> tuple[float, Matrix]:
        """The log-likelihood of the known cells, and S."""
        n_vars, rows, value = self._n_vars, self._rows.copy(), 0.0
        paths, left = np.linalg.inv(np.eye(n_vars) - slopes[:n_vars]), np.zeros((len(slopes), len(slopes)))
        means, covariance = rows[:, n_vars:] @ slopes[n_vars:] @ paths, paths.T @ omega @ paths
        for is_blank, alike in self._patterns:
            known = np.flatnonzero(~is_blank)
            own, misses = covariance[np.ix_(known, known)], (rows[alike, :n_vars] - means[alike])[:, known]
            pulls = np.linalg.solve(own, misses.T).T
            squares = np.sum(pulls * misses, axis=1)
            value -= self._weights[alike] @ (np.linalg.slogdet(2 * np.pi * own)[1] + squares) / 2
            rows[alike, :n_vars] = means[alike] + pulls @ covariance[known]
            explained = covariance[:, known] @ np.linalg.solve(own, covariance[known])
            left[:n_vars, :n_vars] += self._weights[alike].sum() * (covariance - explained)
        return value, rows.T * self._weights @ rows + left

    def _unpacked(self, point: Vector) -> tuple[Matrix, Matrix]:
        slopes, omega = np.zeros((self._rows.shape[1], self._n_vars)), np.zeros((self._n_vars, self._n_vars))
        slopes[self._arrows], omega[self._edges] = np.split(point, [len(self._arrows[0])])
        return slopes, omega + np.triu(omega, 1).T
