"""Gaussian iterative conditional fitting (Drton and Richardson, 2003), for one level a column.

On nearly collinear columns its sweeps crawl, as a Gibbs sampler's do. So it starts near the sample
covariance, and after each sweep tries Anderson's extrapolation of the last few, which stands if it is better.
"""

from collections import deque
from dataclasses import replace

import numpy as np

from fmog_cli.arrays import Matrix
from fmog_cli.fitting.base import Attempt, Problem, Solution, Start
from fmog_cli.fitting.paper import em, icf
from fmog_cli.fitting.paper.conditional import FLOOR_SLACK, Conditional
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool
from fmog_cli.optimize.status import Status

_MEMORY = 20


def fit(problem: Problem, start: Start, _: Attempt) -> Solution:
    """The start lends only its layout and indicators: the sample's moments make a better one."""
    mean, layout = problem.rows.mean(axis=0), problem.layout
    sample = np.atleast_2d(np.cov(problem.rows.T, bias=True))
    with_one = np.append(mean, 1)
    moments = len(problem.rows) * (np.pad(sample, (0, 1)) + np.outer(with_one, with_one))

    def as_mixture(covariance: Matrix) -> Mixture:
        return replace(start.mixture, pool=Pool(layout, mean, covariance))

    covariance = _first_covariance(problem, sample)
    trace = [_log_likelihood(covariance, sample)]
    sweeps: deque[tuple[Matrix, Matrix]] = deque(maxlen=_MEMORY)
    status: Status = "iteration_limit"
    while len(trace) <= problem.max_iter and status != "converged":
        swept = em.maximise(problem, as_mixture(covariance), layout.all_levels(), moments[None], step)[0]
        sweeps.append((covariance, swept.pool.covariance))
        covariance, leap = swept.pool.covariance, _extrapolate(sweeps)
        feasible = np.linalg.eigvalsh(leap - np.diag((1 + FLOOR_SLACK) * problem.floor))[0] > 0
        if feasible and _log_likelihood(leap, sample) > _log_likelihood(covariance, sample):
            covariance = leap
        trace.append(_log_likelihood(covariance, sample))
        if em.has_settled(problem, as_mixture(covariance).pool, layout.all_levels(), trace):
            status = "converged"
        elif problem.runtime.tick():
            break
    return Solution(as_mixture(covariance), trace[-1], status, tuple(trace))


def step(conditionals: list[Conditional]) -> em.Move:
    """Least squares of the column on Z gives s, and s_ii = mean squared error + s' Omega s.

    That is the exact maximum. Only where it is under the variance floor is the constrained step needed.
    """
    (conditional,) = conditionals
    beta = conditional.regression()
    point = np.append(beta, conditional.squared_errors(beta) / conditional.mass + conditional.explained(beta))
    return em.Move([point if conditional.is_feasible(point) else icf.maximise(conditional)])


def _first_covariance(problem: Problem, sample: Matrix) -> Matrix:
    """The sample covariance with zeros off the edges, and its diagonal raised as far as the floor needs."""
    covariance = sample * problem.graph.support()
    shortfall = -np.linalg.eigvalsh(covariance - np.diag((1 + FLOOR_SLACK) * problem.floor))[0]
    return covariance + max(1.001 * shortfall, 0) * np.eye(len(sample))


def _extrapolate(sweeps: deque[tuple[Matrix, Matrix]]) -> Matrix:
    """The affine combination of the sweeps' results whose combined change is least, in the Fisher metric."""
    before, after = map(np.array, zip(*sweeps, strict=True))
    whiten = np.linalg.inv(np.linalg.cholesky(after[-1]))
    changes = (whiten @ (after - before) @ whiten.T).reshape(len(sweeps), -1)
    shares = np.linalg.lstsq((changes[-1] - changes[:-1]).T, changes[-1])[0]
    leap: Matrix = after[-1] + np.tensordot(shares, after[:-1] - after[-1], 1)
    return (leap + leap.T) / 2


def _log_likelihood(covariance: Matrix, sample: Matrix) -> float:
    """-(log|2 pi Sigma| + tr(inv(Sigma) S)) / 2, for a row."""
    log_determinant = np.linalg.slogdet(2 * np.pi * covariance)[1]
    return -float(log_determinant + np.trace(np.linalg.solve(covariance, sample))) / 2
