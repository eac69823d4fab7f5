"""The ordinary Gaussian mixture baseline, by EM under the same variance floor as the other models.

scikit-learn's mixture adds a ridge to every covariance, which is another estimator than the maximum over
Sigma - D positive definite.
"""

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.fitting.base import Attempt, Problem, Solution, Start
from fmog_cli.fitting.paper.em import gain_to_come
from fmog_cli.fitting.starts.clusters import labels
from fmog_cli.inference.dense.budgeted import DenseGaussians
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool

_ABOVE_FLOOR = 1 + 1e-6
_LEAST_SHARE = 1e-100  # of each row, so that an empty level stays defined


def start(problem: Problem, attempt: Attempt) -> Start:
    """From a k-means clustering."""
    k = problem.layout.levels[0]
    return Start(_m_step(problem, np.eye(k)[:, labels(problem.rows, k, attempt.rng)]))


def fit(problem: Problem, start: Start, _: Attempt) -> Solution:
    mixture, trace = start.mixture, list[float]()
    while True:
        log_joint = DenseGaussians.of(mixture, mixture.pool.layout.all_levels()).log_joint(problem.rows)
        log_density = logsumexp(log_joint, axis=0)
        trace.append(float(np.mean(log_density)))
        converged = gain_to_come(trace) < problem.tol
        if converged or len(trace) > problem.max_iter or problem.runtime.tick():
            return Solution(mixture, trace[-1], "converged" if converged else "iteration_limit", tuple(trace))
        mixture = _m_step(problem, np.exp(log_joint - log_density))


def _m_step(problem: Problem, resp: Matrix) -> Mixture:
    resp = np.maximum(resp, _LEAST_SHARE)
    means, covariances = zip(*(_maximise(problem.rows, share, problem.floor) for share in resp), strict=True)
    pool = Pool(Layout((len(problem.floor),), (len(resp),)), np.concatenate(means), block_diag(*covariances))
    return Mixture(pool, Indicators.independent([np.log(resp.sum(axis=1) / resp.sum())]))


def _maximise(rows: Matrix, share: Vector, floor: Vector) -> tuple[Vector, Matrix]:
    """The weighted mean, and the weighted covariance with its eigenvalues relative to D raised to 1."""
    share = share / share.sum()
    mean, units = share @ rows, np.sqrt(np.outer(floor, floor))
    values, vectors = np.linalg.eigh((rows - mean).T * share @ (rows - mean) / units)
    covariance = (vectors * np.maximum(values, _ABOVE_FLOOR)) @ vectors.T * units
    return mean, (covariance + covariance.T) / 2
