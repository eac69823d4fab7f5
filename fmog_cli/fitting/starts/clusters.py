"""Starts that part the rows into clusters, around the Gaussian that a fit with one level has found."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.cluster.vq import kmeans2

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.fitting.base import Attempt, Problem, Start
from fmog_cli.fitting.starts import independent
from fmog_cli.inference.tree import engine as tree
from fmog_cli.model.indicators import Coupling, Indicators
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool


def labels(points: Matrix, k: int, rng: np.random.Generator) -> Indices:
    """k-means. A cluster may be empty."""
    if len(np.unique(points, axis=0)) <= k:
        return np.unique(points, axis=0, return_inverse=True)[1].ravel()  # NumPy 2.0.0 adds an axis
    with warnings.catch_warnings(action="ignore"):  # about empty clusters
        return np.asarray(kmeans2(points, k, minit="++", rng=rng)[1], dtype=np.int64)


def start(problem: Problem, attempt: Attempt) -> Start:
    layout, (mean, covariance, transforms, rows) = problem.layout, attempt.one_level()
    pool = Pool(layout, mean[layout.column], covariance[np.ix_(layout.column, layout.column)])
    if max(layout.sizes) == 1:
        mixture = _by_column(problem, np.where(np.isnan(rows), mean, rows), pool, attempt.number, attempt.rng)
    else:
        alike = Mixture(pool, Indicators.even(layout.levels))
        blocks = [block for block, k in enumerate(layout.levels) if k > 1]
        mixture = split(alike, blocks, rows, problem.floor, attempt.number, attempt.rng)
    return Start(mixture, transforms=transforms)


def split(
    alike: Mixture, blocks: Sequence[int], rows: Matrix, floor: Vector, number: int, rng: np.random.Generator
) -> Mixture:
    """Give each of `blocks`, whose levels are all alike, a cluster for each level.

    Its indicator is independent of the other columns, so what is clustered is what they leave unexplained.
    """
    pool, layout, log_weights = alike.pool, alike.pool.layout, list(alike.indicators.log_weights)
    typical = np.array([[weights.argmax() for weights in log_weights]])
    (mean,), (excess,) = pool.minus_diagonal(floor).gaussians(typical)
    centred = np.nan_to_num(rows - mean)
    means, change = pool.mean.copy(), np.zeros_like(pool.covariance)
    for block in blocks:
        in_block, k = layout.block == block, layout.levels[block]
        gains = np.linalg.solve(excess[np.ix_(~in_block, ~in_block)], excess[np.ix_(~in_block, in_block)])
        residuals = centred[:, in_block] - centred[:, ~in_block] @ gains
        spread = excess[np.ix_(in_block, in_block)] - excess[np.ix_(in_block, ~in_block)] @ gains
        clustering = _cluster(residuals, spread, k, number, rng)
        for level in range(k):
            at, members = layout.entry[in_block, level], residuals[clustering == level]
            centre = members.sum(axis=0) / max(len(members), 1)
            scatter = (members - centre).T @ (members - centre)
            means[at] += centre
            change[np.ix_(at, at)] = (scatter + len(at) * spread / 2) / (len(members) + len(at)) - spread
        log_weights[block] = np.log((np.bincount(clustering, minlength=k) + 1) / (len(rows) + k))
    return Mixture(_feasible(replace(pool, mean=means), change, floor), Indicators.independent(log_weights))


def _cluster(residuals: Matrix, spread: Matrix, k: int, number: int, rng: np.random.Generator) -> Indices:
    """Even numbers cluster the rows as they are. Odd numbers whiten them first, and see their radius too."""
    if number % 2:
        residuals = np.linalg.solve(np.linalg.cholesky(spread), residuals.T).T
        log_radius = np.log(np.sum(residuals**2, axis=1) + 1e-3)
        residuals = np.column_stack([residuals, 1.5 * log_radius])
    return labels(np.arcsinh(residuals / 2), k, rng)  # so that an outlier gets no cluster to itself


def _feasible(pool: Pool, change: Matrix, floor: Vector) -> Pool:
    """Each block's change is safe alone. Together they may have to be smaller."""
    for share in 0.7 ** np.arange(12):
        changed = replace(pool, covariance=pool.covariance + share * change)
        if tree.is_definite(changed.minus_diagonal(floor)):
            return changed
    return pool


def _by_column(problem: Problem, rows: Matrix, alike: Pool, number: int, rng: np.random.Generator) -> Mixture:
    """Each column's own levels with the Gaussian's correlations. Classes are clusters of a group."""
    apart = independent.by_column(problem, rows, number + 1, rng)
    layout, excess = problem.layout, alike.minus_diagonal(problem.floor).covariance
    scale = np.sqrt(np.diag(apart.pool.minus_diagonal(problem.floor).covariance) / np.diag(excess))
    pool = Pool(layout, apart.pool.mean, excess * np.outer(scale, scale)).plus_diagonal(problem.floor)

    grouped = [block for blocks in problem.coupled for block in blocks]
    couplings = [coupling for coupling in apart.indicators.couplings if coupling.blocks[0] not in grouped]
    for blocks in problem.coupled:
        members = np.eye(problem.n_classes)[:, labels(rows[:, blocks], problem.n_classes, rng)]
        log_weights = []
        for column in blocks:
            nearest = np.abs(rows[:, [column]] - pool.mean[layout.entries_of(column)]).argmin(axis=1)
            counts = members @ np.eye(layout.levels[column])[nearest] + 1
            log_weights.append(np.log(counts / counts.sum(axis=1, keepdims=True)))
        shares = (members.sum(axis=1) + 1) / (len(rows) + problem.n_classes)
        couplings.append(Coupling(blocks, np.log(shares), tuple(log_weights)))
    return Mixture(pool, Indicators(tuple(couplings)))
