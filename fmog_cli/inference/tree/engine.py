"""Exact scores and gradients over all configurations, in O(n_rows n_configs) time.

A NaN in a row is a blank, and is integrated out. Rows are cut into shares that depend only on how many
blanks each has, and the shares' sums are added in order, so every result is the same to the bit on any
number of threads.
"""

from collections.abc import Callable, Iterator
from math import ceil
from types import ModuleType
from typing import TypeVar

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.errors import NotPositiveDefiniteError
from fmog_cli.inference.base import Engine, Gradient
from fmog_cli.inference.tree import complete_rows, missing_rows
from fmog_cli.inference.tree.cholesky import Factors, eliminate, pull_back, topology_of
from fmog_cli.inference.tree.complete_rows import Sums, Tree
from fmog_cli.model.cells import Cells
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import MAX_DENSE, Pool
from fmog_cli.parallel import alike, in_order

MAX_CONFIGS = 2**20
MAX_ENTRIES = 2**20  # of which all but `pool.MAX_DENSE` are in the leading block

_KEPT_LEAVES = 2**14  # 8 MB of exponentials: beyond the cache, reading them back is no faster
_SHARE_ROWS = 256  # the fewest that repay a share's own sums
_SHARE_WORK = 2**21  # rows times configurations that repay handing them to a thread

Result = TypeVar("Result")


class TreeEngine:
    """The tree only sums points over configurations, so a `helper` does the rest."""

    def __init__(self, mixture: Mixture, helper: Engine) -> None:
        self._mixture, self._helper = mixture, helper
        self.conditionals, self.sample = helper.conditionals, helper.sample

    def log_density(self, cells: Cells, threads: int = 1) -> Vector:
        pool, log_prior = self._mixture.pool, self._mixture.indicators.log_prior()
        if not cells.has_intervals:
            return log_density(pool, log_prior, cells.lower, threads)
        scores, has_interval = np.empty(len(cells)), np.asarray(cells.is_interval.any(axis=1))
        scores[has_interval] = self._helper.log_density(cells[has_interval], threads)
        scores[~has_interval] = log_density(pool, log_prior, cells.lower[~has_interval], threads)
        return scores


def is_definite(pool: Pool) -> bool:
    """Whether every Sigma^c is positive definite."""
    try:
        for part in [pool] if pool.layout.n_entries <= MAX_DENSE else map(pool.of_levels, pool.pieces()):
            eliminate(topology_of(part.layout), part.covariance)
    except NotPositiveDefiniteError:
        return False
    return True


def log_density(pool: Pool, log_prior: Vector, rows: Matrix, threads: int = 1) -> Vector:
    """log sum_c Pi(c) N(y; mu^c, Sigma^c) for each y in `rows` (n_rows, n_vars), given log Pi."""
    if pool.layout.n_entries <= MAX_DENSE:
        scores = _log_sum(pool, log_prior, rows, threads)
    else:
        by_level, scores = log_prior.reshape(pool.layout.levels[0], -1), np.full(len(rows), -np.inf)

        def of_piece(levels: slice) -> Vector:
            return _log_sum(pool.of_levels(levels), by_level[levels].ravel(), rows, 1)

        for part in in_order(of_piece, pool.pieces(), threads):
            np.logaddexp(scores, part, out=scores)
    return np.where(np.isnan(rows).all(axis=1), 0.0, scores)


def _log_sum(pool: Pool, log_prior: Vector, rows: Matrix, threads: int) -> Vector:
    """`log_density` for a dense pool, whose `log_prior` need not sum to 1."""
    tree = _grow(pool)
    scores = np.empty(len(rows))

    def score(share: Indices) -> None:
        block, block_scores = np.ascontiguousarray(rows[share]), np.empty(len(share))
        kernels, path = _walker(tree, block, 0)
        kernels.score(tree, log_prior, block, path, block_scores)
        scores[share] = block_scores

    list(_over_shares(score, rows, len(log_prior), threads))
    return scores


def log_likelihood(
    pool: Pool, log_prior: Vector, rows: Matrix, threads: int = 1, weights: Vector | None = None
) -> Gradient:
    """The weighted sum of `log_density`. Its gradient in log Pi(c) is the posterior mass of c."""
    tree, d_rows = _grow(pool), np.zeros(rows.shape)

    def differentiate(share: Indices) -> tuple[float, Sums]:
        block = np.ascontiguousarray(rows[share])
        block_weights = np.ones(len(share)) if weights is None else weights[share]
        kernels, path = _walker(tree, block, min(len(log_prior), _KEPT_LEAVES))
        sums = Sums(Factors.zeros(tree.tour), np.zeros(len(tree.mean)), np.zeros(len(log_prior)))
        scores, d_block = np.empty(len(share)), np.empty(block.shape)
        kernels.differentiate(tree, log_prior, block, block_weights, scores, path, sums, d_block)
        if isinstance(path, missing_rows.Workspace) and len(path.units):
            missing_rows.pull_back_units(tree, path.pulls, sums.d_factors)
        d_rows[share] = d_block
        return float((scores * block_weights).sum()), sums

    shares = _over_shares(differentiate, rows, len(log_prior), threads)
    value, sums = next(shares)
    for more_value, more in shares:
        value += more_value
        for total, part in zip((*sums.d_factors, *sums[1:]), (*more.d_factors, *more[1:]), strict=True):
            total += part
    d_covariance = pull_back(tree.tour, tree.factors, sums.d_factors, len(tree.mean))
    return Gradient(value, sums.d_mean, d_covariance, sums.leaves, d_rows)


def _grow(pool: Pool) -> Tree:
    tour = topology_of(pool.layout)
    factors = eliminate(tour, pool.covariance)
    log_norms = np.log(2 * np.pi * factors.pivots) / 2
    mean = np.ascontiguousarray(pool.mean)
    return Tree(tour, factors, log_norms, 0.5 / factors.pivots, mean, pool.layout.column)


def _walker(
    tree: Tree, rows: Matrix, n_kept: int
) -> tuple[ModuleType, complete_rows.Workspace | missing_rows.Workspace]:
    """The kernels and the working memory for rows that have the same number of blanks."""
    if n_blanks := np.count_nonzero(np.isnan(rows[0])):
        return missing_rows, missing_rows.Workspace.empty(tree, int(n_blanks))
    return complete_rows, complete_rows.Workspace.empty(tree.tour, n_kept)


def _over_shares(
    task: Callable[[Indices], Result], rows: Matrix, n_configs: int, threads: int
) -> Iterator[Result]:
    """The result of `task` on each share of the rows. Shares depend on the rows alone."""
    size = _SHARE_ROWS * min(ceil(_SHARE_WORK / (_SHARE_ROWS * n_configs)), 128)
    return in_order(task, alike(rows, lambda _: size), threads if len(rows) > size else 1)
