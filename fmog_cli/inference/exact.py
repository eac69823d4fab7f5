"""Exact scores and gradients over all configurations, in O(n_rows n_configs) time.

Rows are cut into shares that depend on their number alone, and the shares' sums are added in order,
so every result is the same to the bit on any number of threads.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from math import ceil
from typing import TypeVar

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.inference import walk
from fmog_cli.inference.elimination import Factors, eliminate, pull_back
from fmog_cli.inference.tour import tour_of
from fmog_cli.model.pool import Pool

MAX_CONFIGS = 2**20
MAX_ENTRIES = 600

_BLOCK_ROWS = 128  # keeps the last few depths of the path in the first-level cache
_VECTOR_ROWS = 16  # what one turn of a vectorised loop takes
_SHARE_WORK = 2**19  # rows times configurations that repay handing them to a thread

Result = TypeVar("Result")


@dataclass(frozen=True)
class Gradient:
    """A function f of a pool, and its gradient: df = mean . d mu + tr(covariance dM).

    `leaves` (n_configs,) is its gradient in what weighs the configurations, and `rows` (n_rows, n_vars) its
    gradient in the rows.
    """

    value: float
    mean: Vector
    covariance: Matrix
    leaves: Vector
    rows: Matrix


def check_definite(pool: Pool) -> None:
    """Raise `NotPositiveDefiniteError` unless every Sigma^c is positive definite."""
    eliminate(tour_of(pool.layout), pool.covariance)


def log_density(pool: Pool, log_prior: Vector, rows: Matrix, threads: int = 1) -> Vector:
    """log sum_c Pi(c) N(y; mu^c, Sigma^c) for each y in `rows` (n_rows, n_vars), given log Pi."""
    tree = _grow(pool)
    scores = np.empty(len(rows))

    def score(share: slice) -> Vector:
        return _score(tree, log_prior, np.ascontiguousarray(rows[share]), _path(tree, rows[share]))

    for share, found in _over_shares(score, len(rows), len(log_prior), threads):
        scores[share] = found
    return scores


def log_likelihood(pool: Pool, log_prior: Vector, rows: Matrix, threads: int = 1) -> Gradient:
    """The sum of `log_density` over rows. Its gradient in log Pi(c) is the posterior mass of c."""
    tree, d_rows = _grow(pool), np.zeros(rows.shape)

    def differentiate(share: slice) -> tuple[float, walk.Sums]:
        own, path = np.ascontiguousarray(rows[share]), _path(tree, rows[share])
        scores = _score(tree, log_prior, own, path)
        return float(scores.sum()), _differentiate(tree, log_prior, own, scores, path, d_rows[share])

    shares = (found for _, found in _over_shares(differentiate, len(rows), len(log_prior), threads))
    value, sums = next(shares)
    for more_value, more in shares:
        value += more_value
        for total, part in zip((*sums.d_factors, *sums[1:]), (*more.d_factors, *more[1:]), strict=True):
            total += part
    return _gradient(tree, value, sums, d_rows)


def expected_log_likelihood(pool: Pool, log_prior: Vector, rows: Matrix) -> Gradient:
    """sum_c Pi(c) sum_y log N(y; mu^c, Sigma^c), for a few rows. Its gradient in Pi(c) is the inner sum."""
    tree, d_rows = _grow(pool), np.zeros(rows.shape)
    sums = _differentiate(tree, log_prior, np.ascontiguousarray(rows), np.empty(0), _path(tree, rows), d_rows)
    return _gradient(tree, float(np.exp(log_prior) @ sums.leaves), sums, d_rows)


def _grow(pool: Pool) -> walk.Tree:
    tour = tour_of(pool.layout)
    factors = eliminate(tour, pool.covariance)
    log_norms = np.log(2 * np.pi * factors.pivots) / 2
    return walk.Tree(
        tour, factors, log_norms, 0.5 / factors.pivots, np.ascontiguousarray(pool.mean), pool.layout.column
    )


def _score(tree: walk.Tree, log_prior: Vector, rows: Matrix, path: walk.Path) -> Vector:
    scores = np.empty(len(rows))
    walk.score(tree, log_prior, rows, path, scores)
    return scores


def _differentiate(
    tree: walk.Tree, log_prior: Vector, rows: Matrix, scores: Vector, path: walk.Path, d_rows: Matrix
) -> walk.Sums:
    sums = walk.Sums(Factors.zeros(tree.tour), np.zeros(len(tree.mean)), np.zeros(len(log_prior)))
    walk.differentiate(tree, log_prior, rows, scores, path, sums, d_rows)
    return sums


def _gradient(tree: walk.Tree, value: float, sums: walk.Sums, d_rows: Matrix) -> Gradient:
    d_covariance = pull_back(tree.tour, tree.factors, sums.d_factors, len(tree.mean))
    return Gradient(value, sums.d_mean, d_covariance, sums.leaves, d_rows)


def _path(tree: walk.Tree, rows: Matrix) -> walk.Path:
    """Working memory for blocks that split the rows evenly, in whole vectors."""
    n_rows, n_vars = rows.shape
    block = n_rows / ceil(n_rows / _BLOCK_ROWS)
    return walk.Path.empty(n_vars, len(tree.mean), _VECTOR_ROWS * ceil(block / _VECTOR_ROWS))


def _over_shares(
    task: Callable[[slice], Result], n_rows: int, n_configs: int, threads: int
) -> Iterator[tuple[slice, Result]]:
    """Run `task` on each share of the rows, in order, holding only a few results at a time."""
    size = _BLOCK_ROWS * min(ceil(_SHARE_WORK / (_BLOCK_ROWS * n_configs)), 256)
    shares = [slice(first, first + size) for first in range(0, n_rows, size)]
    if min(threads, len(shares)) <= 1:
        yield from zip(shares, map(task, shares), strict=True)
        return
    with ThreadPoolExecutor(threads) as executor:
        for first in range(0, len(shares), 2 * threads):
            wave = shares[first : first + 2 * threads]
            yield from zip(wave, executor.map(task, wave), strict=True)
