"""Stochastic EM, for a mixture that is too large to enumerate.

Each iteration draws a configuration for every row from its particles, and a point in each of its intervals.
It then improves the parameters as if those were known.

The iterates never come to rest, so the answer is the mean of the last few. Pools that obey the graph
and are positive definite as a whole form a convex set, so that mean is one of them.
"""

import warnings
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.fitting.base import Attempt, Problem, Solution, Start
from fmog_cli.fitting.particles.fisher_step import step
from fmog_cli.inference.particles.engine import ParticleEngine
from fmog_cli.model.indicators import Coupling, Indicators
from fmog_cli.model.mixture import Mixture, Particles
from fmog_cli.model.pool import Pool
from fmog_cli.model.rows import resampled
from fmog_cli.objective.priors.whole_pool import WholePoolPrior
from fmog_cli.optimize.status import Status

_FEWER = 8  # a draw needs so many times fewer particles than a score, but at least so many
_LEAST_DRAWS = 1000  # a shorter table has several for each row
_FIRST_BARRIER, _BARRIER_FALL = 0.02, 0.7  # its weight starts at this share of the rows, and falls to one row
_WINDOW = 5  # iterations
_LEAST_GAIN = 3e-4  # nats a cell, from one window to the next
_PATIENCE = 3  # windows
_CLASS_STEPS = 5


def fit(problem: Problem, start: Start, attempt: Attempt) -> Solution:
    """From a start whose whole pool is above the floor, and whose transforms are held.

    It gives up if its pace would not soon bring it to the objective that it has to beat.
    """
    mixture, rng, budget = start.mixture, attempt.rng, attempt.candidate.particles or 1
    cells, n_rows = problem.encoder.encoded(start.transforms).cells, problem.size
    constant = problem.encoder.at(start.transforms).value
    prior = WholePoolPrior(problem.prior, problem.graph, problem.layout, problem.floor)
    copies = resampled(problem.encoder.batch.weights)
    copies = np.tile(copies, ceil(_LEAST_DRAWS / len(copies)))
    n_particles = max(budget // _FEWER, min(budget, _FEWER))
    least_gain = max(problem.tol, _LEAST_GAIN * problem.layout.n_vars)
    nu, trace = 1.0 if start.fitted else max(_FIRST_BARRIER * n_rows, 1.0), list[float]()
    recent: deque[Mixture] = deque(maxlen=2 * _WINDOW)
    status: Status = "iteration_limit"
    while True:
        shuffled, engine = cells[rng.permutation(copies)], ParticleEngine(mixture, n_particles)
        scores, levels = engine.configurations(shuffled, rng, problem.runtime.threads)
        trace.append(float(scores.mean()) + (constant + prior.evaluate(mixture.pool, nu).value) / n_rows)
        if nu == 1:
            recent.append(mixture)
        if len(recent) == recent.maxlen:
            before, after = np.reshape(trace[-2 * _WINDOW :], (2, -1)).mean(axis=1)
            if after - before < least_gain:
                status = "converged"
            elif after + _PATIENCE * (after - before) < attempt.to_beat:
                status = "stalled"
        if status != "iteration_limit" or len(trace) > problem.max_iter:
            break
        rows = engine.as_points(shuffled, levels, rng)
        nu, picked = max(nu * _BARRIER_FALL, 1.0), np.where(np.isnan(rows), -1, problem.layout.picked(levels))
        couplings = (_refitted(own, levels, n_rows / len(rows)) for own in mixture.indicators.couplings)
        mixture = Mixture(step(problem, prior, nu, mixture.pool, rows, picked), Indicators(tuple(couplings)))
        if problem.runtime.tick():
            break
    mixture = replace(_mean(list(recent)[-_WINDOW:] or [mixture]), inference=Particles(budget))
    return Solution(
        mixture, float(np.mean(trace[-_WINDOW:])), status, tuple(trace), transforms=start.transforms
    )


def _refitted(coupling: Coupling, levels: Indices, weight: float) -> Coupling:
    """EM on the drawn `levels`, each worth `weight` rows, with one more row for every probability."""

    def normalised(counts: Matrix) -> Matrix:
        shares: Matrix = (weight * counts + 1) / np.sum(weight * counts + 1, axis=-1, keepdims=True)
        return np.log(shares)

    for _ in range(_CLASS_STEPS if len(coupling.log_shares) > 1 else 1):
        classes = coupling.classes_given(levels)
        pairs = zip(coupling.blocks, coupling.log_weights, strict=True)
        counts = (classes.T @ (levels[:, [block]] == np.arange(own.shape[1])) for block, own in pairs)
        coupling = Coupling(coupling.blocks, normalised(classes.sum(axis=0)), tuple(map(normalised, counts)))
    return coupling


def _mean(mixtures: Sequence[Mixture]) -> Mixture:
    def log_mean(logs: Sequence[Matrix]) -> Matrix:
        mean: Matrix = np.log(np.mean(np.exp(logs), axis=0))
        return mean

    couplings = (
        Coupling(
            alike[0].blocks,
            log_mean([own.log_shares for own in alike]),
            tuple(map(log_mean, zip(*(own.log_weights for own in alike), strict=True))),
        )
        for alike in zip(*(mixture.indicators.couplings for mixture in mixtures), strict=True)
    )
    mean = np.mean([mixture.pool.mean for mixture in mixtures], axis=0)
    covariance = np.mean([mixture.pool.covariance for mixture in mixtures], axis=0)
    return Mixture(Pool(mixtures[0].pool.layout, mean, covariance), Indicators(tuple(couplings)))


def start(problem: Problem, attempt: Attempt) -> Start:
    """A pool above the floor as a whole. Even numbers fit each block alone, and odd stay near one level."""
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
