"""Starts whose pool is above the floor as a whole, as particles need."""

import warnings
from math import ceil

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.fitting.base import Attempt, Problem, Start
from fmog_cli.model.indicators import Coupling, Indicators
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool


def start(problem: Problem, attempt: Attempt) -> Start:
    """Even numbers fit each block alone. Odd numbers stay near the fit with one level."""
    layout, rng, (mean, covariance, transforms, rows) = problem.layout, attempt.rng, attempt.one_level()
    if attempt.number % 2:
        excess = covariance - np.diag(problem.floor)
        unexplained = 1 / np.diag(np.linalg.inv(excess))[layout.column]
        means = mean[layout.column] + rng.normal(0, np.sqrt(unexplained / 4))
        excess = excess[np.ix_(layout.column, layout.column)] + np.diag(unexplained / 4)
        weights = [np.full(k, 1 / k) for k in layout.levels]
    else:
        blocks = [_alone(rows[:, layout.block == block], k, rng) for block, k in enumerate(layout.levels)]
        weights = [block[0] for block in blocks]
        means, variances = (np.concatenate([block[part] for block in blocks]) for part in (1, 2))
        excess = np.diag(variances)

    grouped = {block for blocks in problem.coupled for block in blocks}
    couplings = [
        own for own in Indicators.independent(map(np.log, weights)).couplings if own.blocks[0] not in grouped
    ]
    for group in problem.coupled:
        by_class = tuple(np.log(rng.dirichlet(1 + 10 * weights[b], problem.n_classes)) for b in group)
        couplings.append(Coupling(group, np.full(problem.n_classes, -np.log(problem.n_classes)), by_class))
    pool = Pool(layout, means, excess).plus_diagonal(problem.floor)
    return Start(Mixture(pool, Indicators(tuple(couplings))), transforms=transforms)


def _alone(rows: Matrix, k: int, rng: np.random.Generator) -> tuple[Vector, Vector, Vector]:
    """The weights, means and variances of a mixture of one block's columns, with no covariances."""
    from sklearn.mixture import GaussianMixture  # slow to import, and no other fit needs it

    rows = np.nan_to_num(rows[~np.isnan(rows).all(axis=1)])
    seed = int(rng.integers(2**31))
    found = GaussianMixture(k, covariance_type="diag", tol=1e-4, reg_covar=1e-3, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # about ties and convergence
        found.fit(np.tile(rows, (ceil(k / len(rows)), 1)))
    return found.weights_, found.means_.ravel(), found.covariances_.ravel()
