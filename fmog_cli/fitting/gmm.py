"""The ordinary Gaussian mixture baseline, by EM under the same variance floor as the other models.

scikit-learn's mixture adds a ridge to every covariance, which is another estimator than the maximum over
Sigma - D positive definite.
"""

import numpy as np
from scipy.linalg import block_diag, solve_triangular
from scipy.special import logsumexp

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.fitting.clusters import labels
from fmog_cli.fitting.convergence import gain_to_come
from fmog_cli.fitting.problem import Problem, Solution, Status
from fmog_cli.model.density import Mixture
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.layout import Layout
from fmog_cli.model.pool import Pool

_ABOVE_FLOOR = 1 + 1e-6
_LEAST_SHARE = 1e-100  # of each row, so that an empty level stays defined


def fit(problem: Problem, rng: np.random.Generator) -> Solution:
    """Start from a k-means clustering seeded by `rng`."""
    rows, k = problem.rows, problem.layout.levels[0]
    resp = np.eye(k)[:, labels(rows, k, rng)]

    status: Status = "iteration_limit"
    trace: list[float] = []
    while len(trace) <= problem.max_iter:
        resp = np.maximum(resp, _LEAST_SHARE)
        log_weights = np.log(resp.sum(axis=1) / resp.sum())
        gaussians = [_maximise(rows, share, problem.floor) for share in resp]
        log_joint = log_weights[:, None] + [_log_normal(rows, *gaussian) for gaussian in gaussians]
        log_density = logsumexp(log_joint, axis=0)
        resp = np.exp(log_joint - log_density)
        trace.append(float(np.mean(log_density)))
        problem.runtime.tick()
        if gain_to_come(trace) < problem.tol:
            status = "converged"
            break

    means, covariances = zip(*gaussians, strict=True)
    pool = Pool(Layout((rows.shape[1],), (k,)), np.concatenate(means), block_diag(*covariances))
    return Solution(Mixture(pool, Indicators.independent((log_weights,))), trace[-1], status, tuple(trace))


def _maximise(rows: Matrix, share: Vector, floor: Vector) -> tuple[Vector, Matrix]:
    """The weighted mean, and the weighted covariance with its eigenvalues relative to D raised to 1."""
    share = share / share.sum()
    mean, units = share @ rows, np.sqrt(np.outer(floor, floor))
    values, vectors = np.linalg.eigh((rows - mean).T * share @ (rows - mean) / units)
    covariance = (vectors * np.maximum(values, _ABOVE_FLOOR)) @ vectors.T * units
    return mean, (covariance + covariance.T) / 2


def _log_normal(rows: Matrix, mean: Vector, covariance: Matrix) -> Vector:
    root = np.linalg.cholesky(covariance)
    squares: Vector = np.sum(solve_triangular(root, (rows - mean).T, lower=True) ** 2, axis=0)
    return -squares / 2 - float(np.log(np.sqrt(2 * np.pi) * np.diag(root)).sum())
