"""Exact scores and gradients over all configurations, in O(n_rows n_configs) time.

A NaN in a row is a blank, and is integrated out. Rows are cut into shares that depend only on how many
blanks each has, and the shares' sums are added in order, so every result is the same to the bit on any
number of threads.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from math import ceil
from types import ModuleType
from typing import Self, TypeVar

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.inference import blanks, walk
from fmog_cli.inference.elimination import Factors, eliminate, pull_back
from fmog_cli.inference.tour import tour_of
from fmog_cli.model.pool import Pool

MAX_CONFIGS = 2**20
MAX_ENTRIES = 2000

_BLOCK_ROWS = 128  # keeps the last few depths of the path in the first-level cache
_BLOCK_CELLS = 2**15  # bounds the Gram matrices of a block of rows with many blanks
_VECTOR_ROWS = 16  # what one turn of a vectorised loop takes
_SHARE_WORK = 2**19  # rows times configurations that repay handing them to a thread

Result = TypeVar("Result")


@dataclass(frozen=True)
class Gradient:
    """A function f of a pool, and its gradient: df = mean . d mu + tr(covariance dM).

    `leaves` (n_configs,) is its gradient in what weighs the configurations, and `rows` (n_rows, n_vars) its
    gradient in the rows, with 0 at blanks.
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

    def score(share: Indices) -> None:
        scores[share] = _Walker.of(tree, log_prior, rows[share]).scores()

    list(_over_shares(score, rows, len(log_prior), threads))
    return np.where(np.isnan(rows).all(axis=1), 0.0, scores)


def log_likelihood(pool: Pool, log_prior: Vector, rows: Matrix, threads: int = 1) -> Gradient:
    """The sum of `log_density` over rows. Its gradient in log Pi(c) is the posterior mass of c."""
    tree, d_rows = _grow(pool), np.zeros(rows.shape)

    def differentiate(share: Indices) -> tuple[float, walk.Sums]:
        walker = _Walker.of(tree, log_prior, rows[share])
        scores = walker.scores()
        sums, d_rows[share] = walker.gradient(scores)
        return float(scores.sum()), sums

    shares = _over_shares(differentiate, rows, len(log_prior), threads)
    value, sums = next(shares)
    for more_value, more in shares:
        value += more_value
        for total, part in zip((*sums.d_factors, *sums[1:]), (*more.d_factors, *more[1:]), strict=True):
            total += part
    return _gradient(tree, value, sums, d_rows)


def expected_log_likelihood(pool: Pool, log_prior: Vector, rows: Matrix) -> Gradient:
    """sum_c Pi(c) sum_y log N(y; mu^c, Sigma^c), for a few complete rows.

    Its gradient in Pi(c) is the inner sum.
    """
    tree = _grow(pool)
    sums, d_rows = _Walker.of(tree, log_prior, rows).gradient(np.empty(0))
    return _gradient(tree, float(np.exp(log_prior) @ sums.leaves), sums, d_rows)


def _grow(pool: Pool) -> walk.Tree:
    tour = tour_of(pool.layout)
    factors = eliminate(tour, pool.covariance)
    log_norms = np.log(2 * np.pi * factors.pivots) / 2
    return walk.Tree(
        tour, factors, log_norms, 0.5 / factors.pivots, np.ascontiguousarray(pool.mean), pool.layout.column
    )


@dataclass(frozen=True)
class _Walker:
    """Rows that have the same number of blanks, with the kernels and working memory for that number."""

    tree: walk.Tree
    log_prior: Vector
    rows: Matrix
    kernels: ModuleType
    path: walk.Path | blanks.Path

    @classmethod
    def of(cls, tree: walk.Tree, log_prior: Vector, rows: Matrix) -> Self:
        """Blocks split the rows evenly, in whole vectors."""
        rows, n_blanks = np.ascontiguousarray(rows), int(np.isnan(rows[0]).sum())
        most = min(_BLOCK_ROWS, max(_BLOCK_CELLS // (n_blanks + 1) ** 2, _VECTOR_ROWS))
        block = _whole_vectors(len(rows) / ceil(len(rows) / most))
        if not n_blanks:
            return cls(tree, log_prior, rows, walk, walk.Path.empty(tree.tour, block))
        path = blanks.Path.empty(tree, n_blanks, block, _whole_vectors(rows.shape[1]))
        return cls(tree, log_prior, rows, blanks, path)

    def scores(self) -> Vector:
        scores = np.empty(len(self.rows))
        self.kernels.score(self.tree, self.log_prior, self.rows, self.path, scores)
        return scores

    def gradient(self, scores: Vector) -> tuple[walk.Sums, Matrix]:
        tree, d_rows = self.tree, np.zeros(self.rows.shape)
        sums = walk.Sums(Factors.zeros(tree.tour), np.zeros(len(tree.mean)), np.zeros(len(self.log_prior)))
        self.kernels.differentiate(tree, self.log_prior, self.rows, scores, self.path, sums, d_rows)
        return sums, d_rows


def _whole_vectors(n_rows: float) -> int:
    return _VECTOR_ROWS * ceil(n_rows / _VECTOR_ROWS)


def _gradient(tree: walk.Tree, value: float, sums: walk.Sums, d_rows: Matrix) -> Gradient:
    d_covariance = pull_back(tree.tour, tree.factors, sums.d_factors, len(tree.mean))
    return Gradient(value, sums.d_mean, d_covariance, sums.leaves, d_rows)


def _over_shares(
    task: Callable[[Indices], Result], rows: Matrix, n_configs: int, threads: int
) -> Iterator[Result]:
    """Run `task` on each share of the rows, in order, holding only a few results at a time."""
    size = _BLOCK_ROWS * min(ceil(_SHARE_WORK / (_BLOCK_ROWS * n_configs)), 256)
    shares = list(blanks.alike(rows, lambda _: size))
    if min(threads, len(shares)) <= 1 or len(rows) <= size:
        yield from map(task, shares)
        return
    with ThreadPoolExecutor(threads) as executor:
        for first in range(0, len(shares), 2 * threads):
            yield from executor.map(task, shares[first : first + 2 * threads])
