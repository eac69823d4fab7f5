"""The `lowrank` test: Gretton's HSIC on normal scores, for all pairs at once and with no n x n matrix."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.structure.bandwidth import in_median_distances
from fmog_cli.structure.factor import KernelFactor, factorise
from fmog_cli.structure.permutation import KernelSums, kernel_sums, permutation_moments, upper_tail
from fmog_cli.structure.quadrature import condense

MAX_COLUMNS = 400  # the product of all features with all features is held in memory

_BLOCK_ROWS = 2048


def lowrank_tests(values: Matrix) -> tuple[Vector, Vector]:
    """`hsic_tests` on the normal scores of `values` (n_rows, n_vars), at the median bandwidth.

    A column's sorted scores depend only on where its ties are, so columns with none share their kernel.
    """

    @lru_cache(maxsize=2)
    def prepare(rises: bytes) -> tuple[Vector, tuple[KernelFactor, KernelSums]]:
        scores = in_median_distances(normal_scores(np.cumsum(np.frombuffer(rises, bool), dtype=float)))
        return scores, _summarise(scores)

    columns, kernels = [], []
    for column in map(np.array, values.T):  # a copy, which the scores overwrite
        order = np.argsort(column)
        rising = column[order]
        column[order], kernel = prepare(np.append(False, rising[1:] > rising[:-1]).tobytes())
        columns.append(column)
        kernels.append(kernel)
    return _test(columns, kernels)


def normal_scores(column: Vector) -> Vector:
    """z_i = inv(Phi)(rank_i / (n + 1)), where tied values share their mean rank.

    The scores span about ten bandwidths at most, however heavy the column's tails, which bounds the
    number of features and so the cost. Plain ranks would too, but lose power in the tails.
    """
    _, place, counts = np.unique(column, return_inverse=True, return_counts=True)
    scores: Vector = ndtri((np.cumsum(counts) - (counts - 1) / 2) / (len(column) + 1))
    return scores[place]


def hsic_tests(columns: Sequence[Vector]) -> tuple[Vector, Vector]:
    """n HSIC = tr(H K H L) / n and its p-value, for Gaussian kernels K and L of bandwidth 1.

    Both results are (n_pairs,), in the order of `itertools.combinations(columns, 2)`.
    """
    return _test(columns, [_summarise(column) for column in columns])


def _summarise(column: Vector) -> tuple[KernelFactor, KernelSums]:
    points, weights = condense(*np.unique(column, return_counts=True))
    factor = factorise(points, weights)
    return factor, kernel_sums(factor.features(points), weights)


def _test(
    columns: Sequence[Vector], kernels: Sequence[tuple[KernelFactor, KernelSums]]
) -> tuple[Vector, Vector]:
    n_rows, (factors, sums) = len(columns[0]), zip(*kernels, strict=True)
    traces = _kernel_products(columns, factors)
    p_values = upper_tail(traces, permutation_moments(sums, n_rows))
    pairs = np.triu_indices(len(columns), k=1)
    return traces[pairs] / n_rows, p_values[pairs]


def _kernel_products(columns: Sequence[Vector], factors: Sequence[KernelFactor]) -> Matrix:
    """tr(H K_a H K_b) = |G_a G_b'|^2, (n_vars, n_vars): the squared blocks of one product G G'.

    G stacks every column's features, and exists for one block of rows at a time.
    """
    bounds = np.cumsum([0, *(len(factor.mean) for factor in factors)])
    product = np.zeros((bounds[-1], bounds[-1]))
    for start in range(0, len(columns[0]), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        features = np.vstack([factor.features(x[rows]) for factor, x in zip(factors, columns, strict=True)])
        product += features @ features.T
    product *= product
    return np.add.reduceat(np.add.reduceat(product, bounds[:-1], axis=0), bounds[:-1], axis=1)
