"""The `lowrank` test: Gretton's HSIC on normal scores, for all pairs at once and with no n x n matrix."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.structure.columns import Column, Evidence, Progress, centred, tally
from fmog_cli.structure.kernel import condense, factorise, in_median_distances
from fmog_cli.structure.permutation import KernelSums, kernel_sums, permutation_moments, upper_tail

MAX_COLUMNS = 400  # the product of all features with all features is held in memory

_BLOCK_ROWS = 2048
_NO_ROOM = 1e-9  # all that rounding leaves of a constant column's kernel


class Kernel(NamedTuple):
    """What gives the centred features (rank, n_cells) of a column's cells, and their sums over the column."""

    rank: int
    features: Callable[[Column], Matrix]
    sums: KernelSums


def lowrank_tests(columns: Sequence[Column], weights: Vector, progress: Progress) -> Evidence:
    """`hsic_tests` on the normal scores of the columns, at the median bandwidth."""

    @lru_cache(maxsize=2)  # scores depend only on the counts, so columns with no ties share their kernel
    def prepare(count_bytes: bytes) -> tuple[Vector, Kernel]:
        counts = np.frombuffer(count_bytes)
        scores = in_median_distances(normal_scores(counts), counts)
        return scores, gaussian(scores, counts)

    def scored(column: Column) -> tuple[Column, Kernel]:
        if column.ndim > 1:
            return column, _linear(column, weights)
        _, counts, places = tally(column, weights)
        scores, kernel = prepare(counts.tobytes())
        return scores[places], kernel

    cells, kernels = zip(*map(scored, columns), strict=True)
    evidence = hsic_tests(cells, kernels, weights)
    progress(len(evidence.p_values))
    return evidence


def ranked(column: Column, weights: Vector) -> Column:
    """What `lowrank_tests` takes the kernel of."""
    if column.ndim > 1:
        return column
    _, counts, places = tally(column, weights)
    return normal_scores(counts)[places]


def kernel_features(column: Column, weights: Vector) -> Matrix:
    """(rank, n_rows), whose inner products are the column's centred kernel at the median bandwidth."""
    if column.ndim > 1:
        return centred(column.T, weights)
    values, counts, places = tally(column, weights)
    scaled = in_median_distances(values, counts)
    return factorise(*condense(scaled, counts))(scaled[places])


def normal_scores(counts: Vector) -> Vector:
    """z = inv(Phi)(rank / (n + 1)) for rising values with these counts, where ties share their mean rank.

    The scores span about ten bandwidths at most, however heavy the column's tails, which bounds the
    number of features and so the cost. Plain ranks would too, but lose power in the tails.
    """
    return np.asarray(ndtri((np.cumsum(counts) - (counts - 1) / 2) / (counts.sum() + 1)))


def gaussian(values: Vector, counts: Vector) -> Kernel:
    """Of bandwidth 1, for a column that has these distinct values so often."""
    points, weights = condense(values, counts)
    features = factorise(points, weights)
    return Kernel(len(features(points[:1])), features, kernel_sums(features(points), weights))


def _linear(column: Column, weights: Vector) -> Kernel:
    mean = np.average(column, axis=0, weights=weights)
    points, counts = (np.eye(len(mean)), weights @ column) if column.dtype == bool else (column, weights)
    return Kernel(len(mean), lambda cells: (cells - mean).T, kernel_sums((points - mean).T, counts))


def hsic_tests(columns: Sequence[Column], kernels: Sequence[Kernel], weights: Vector) -> Evidence:
    """n HSIC = tr(H K H L) / n and its p-value, for each two of the columns' kernels K and L.

    With T = tr(H K H L) and E its mean under shuffles, the strength is the root of
    (T - E) / (|H K H| |H L H| - E), or 0 if that is negative.
    """
    traces, size = _kernel_products(columns, kernels, weights), weights.sum()
    null, norms = permutation_moments([kernel.sums for kernel in kernels], size), np.sqrt(np.diag(traces))
    room = np.outer(norms, norms) - null.mean
    shares = np.divide(traces - null.mean, room, out=np.zeros_like(room), where=room > _NO_ROOM)
    pairs = np.triu_indices(len(columns), k=1)
    return Evidence(traces[pairs] / size, upper_tail(traces, null)[pairs], np.sqrt(shares[pairs].clip(0, 1)))


def _kernel_products(columns: Sequence[Column], kernels: Sequence[Kernel], weights: Vector) -> Matrix:
    """tr(H K_a H K_b) = |G_a W G_b'|^2, (n_vars, n_vars): the squared blocks of one product G W G'.

    G stacks every column's features, and exists for one block of rows at a time. W has the weights.
    """
    bounds = np.cumsum([0, *(kernel.rank for kernel in kernels)])
    product = np.zeros((bounds[-1], bounds[-1]))
    for start in range(0, len(weights), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        stacked = np.vstack([kernel.features(x[rows]) for kernel, x in zip(kernels, columns, strict=True)])
        if np.any(weights[rows] != 1):
            stacked *= np.sqrt(weights[rows])
        product += stacked @ stacked.T
    product *= product
    return np.add.reduceat(np.add.reduceat(product, bounds[:-1], axis=0), bounds[:-1], axis=1)
