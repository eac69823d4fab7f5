"""The `lowrank` test: Gretton's HSIC on normal scores, for all pairs at once and with no n x n matrix."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.structure.bandwidth import in_median_distances
from fmog_cli.structure.columns import Column, Evidence, Progress
from fmog_cli.structure.factor import KernelFactor, LinearFactor, factorise
from fmog_cli.structure.permutation import KernelSums, kernel_sums, permutation_moments, upper_tail
from fmog_cli.structure.quadrature import condense

MAX_COLUMNS = 400  # the product of all features with all features is held in memory

_BLOCK_ROWS = 2048
_NO_ROOM = 1e-9  # all that rounding leaves of a constant column's kernel

_Factor = KernelFactor | LinearFactor


def lowrank_tests(columns: Sequence[Column], progress: Progress = lambda _: None) -> Evidence:
    """`hsic_tests` on the normal scores of the columns, at the median bandwidth.

    A column's sorted scores depend only on where its ties are, so columns with none share their kernel.
    """

    @lru_cache(maxsize=2)
    def prepare(rises: bytes) -> tuple[Vector, tuple[_Factor, KernelSums]]:
        scores = in_median_distances(normal_scores(np.cumsum(np.frombuffer(rises, bool), dtype=float)))
        return scores, _summarise(scores)

    def scored(column: Column) -> tuple[Column, tuple[_Factor, KernelSums]]:
        if column.ndim > 1:
            factor = LinearFactor(column.mean(axis=0))
            return column, (factor, kernel_sums(factor.features(column), np.ones(len(column))))
        scores = np.array(column, dtype=float)
        order = np.argsort(scores)
        rising = scores[order]
        scores[order], kernel = prepare(np.append(False, rising[1:] > rising[:-1]).tobytes())
        return scores, kernel

    evidence = _test(*zip(*map(scored, columns), strict=True))
    progress(len(evidence.p_values))
    return evidence


def ranked(column: Column) -> Column:
    """What `lowrank_tests` takes the kernel of."""
    return column if column.ndim > 1 else normal_scores(column)


def kernel_features(column: Column) -> Matrix:
    """(rank, n_rows), whose inner products are the column's centred kernel at the median bandwidth."""
    if column.ndim > 1:
        return LinearFactor(column.mean(axis=0)).features(column)
    scaled = in_median_distances(column)
    return factorise(*condense(*np.unique(scaled, return_counts=True))).features(scaled)


def normal_scores(column: Vector) -> Vector:
    """z_i = inv(Phi)(rank_i / (n + 1)), where tied values share their mean rank.

    The scores span about ten bandwidths at most, however heavy the column's tails, which bounds the
    number of features and so the cost. Plain ranks would too, but lose power in the tails.
    """
    _, place, counts = np.unique(column, return_inverse=True, return_counts=True)
    scores: Vector = ndtri((np.cumsum(counts) - (counts - 1) / 2) / (len(column) + 1))
    return scores[place]


def hsic_tests(columns: Sequence[Vector]) -> Evidence:
    """n HSIC = tr(H K H L) / n and its p-value, for Gaussian kernels K and L of bandwidth 1.

    With T = tr(H K H L) and E its mean under shuffles, the strength is the root of
    (T - E) / (|H K H| |H L H| - E), or 0 if that is negative.
    """
    return _test(columns, [_summarise(column) for column in columns])


def _summarise(column: Vector) -> tuple[_Factor, KernelSums]:
    points, weights = condense(*np.unique(column, return_counts=True))
    factor = factorise(points, weights)
    return factor, kernel_sums(factor.features(points), weights)


def _test(columns: Sequence[Column], kernels: Sequence[tuple[_Factor, KernelSums]]) -> Evidence:
    n_rows, (factors, sums) = len(columns[0]), zip(*kernels, strict=True)
    traces, null = _kernel_products(columns, factors), permutation_moments(sums, n_rows)
    norms = np.sqrt(np.diag(traces))
    room = np.outer(norms, norms) - null.mean
    shares = np.divide(traces - null.mean, room, out=np.zeros_like(room), where=room > _NO_ROOM)
    pairs = np.triu_indices(len(columns), k=1)
    return Evidence(
        traces[pairs] / n_rows, upper_tail(traces, null)[pairs], np.sqrt(shares[pairs].clip(0, 1))
    )


def _kernel_products(columns: Sequence[Vector], factors: Sequence[_Factor]) -> Matrix:
    """tr(H K_a H K_b) = |G_a G_b'|^2, (n_vars, n_vars): the squared blocks of one product G G'.

    G stacks every column's features, and exists for one block of rows at a time.
    """
    bounds = np.cumsum([0, *(len(factor.mean) for factor in factors)])
    product = np.zeros((bounds[-1], bounds[-1]))
    for start in range(0, len(columns[0]), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        stacked = np.vstack([factor.features(x[rows]) for factor, x in zip(factors, columns, strict=True)])
        product += stacked @ stacked.T
    product *= product
    return np.add.reduceat(np.add.reduceat(product, bounds[:-1], axis=0), bounds[:-1], axis=1)
