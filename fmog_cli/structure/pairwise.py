"""The two tests that take one pair at a time: `hyppo`, which is that library's `Hsic`, and `pearson`."""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import combinations
from typing import Any

import numpy as np
from scipy.linalg import orth
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from fmog_cli._numba.jit import without_compiling
from fmog_cli.arrays import Matrix, Vector
from fmog_cli.model.rows import resampled
from fmog_cli.structure.columns import Column, Evidence, Progress, centred, tally
from fmog_cli.structure.embedding import Shuffled
from fmog_cli.structure.kernel import gaussian_kernel, in_median_distances

HYPPO_MIN_ROWS = 21  # with fewer, hyppo draws permutations that cannot be seeded
HYPPO_MAX_ROWS = 4000  # a test holds about eight n x n matrices: 1 GB

_KEPT_BYTES = 200_000_000  # for kernels that later pairs use again
_COLLINEAR = 1e-9
_MOSTLY = 0.75  # two columns that each have so many rows tied give r far from a normal curve


def hyppo_tests(columns: Sequence[Column], weights: Vector, progress: Progress) -> Evidence:
    """r = <K, L> / (|K| |L|) on U-centred Gaussian kernels, and p = P(chi-square(1) > n r + 1).

    They equal those of `Hsic(gamma=0.5)` on columns measured in median distances. Left to itself hyppo
    would give both columns the first one's bandwidth, and build each kernel anew for every pair.
    The strength is the root of r. The `weights` must all be 1.
    """
    hsic, n_rows = _import_hsic(), len(weights)
    # U-centring leaves only rounding error of a column whose rows are all equal, or all but one.
    testable = [np.unique(column, axis=0, return_counts=True)[1].max() < n_rows - 1 for column in columns]

    @lru_cache(maxsize=max(2, _KEPT_BYTES // (8 * n_rows**2)))
    def distances(index: int) -> Matrix:
        column = columns[index].astype(float)
        if column.ndim > 1:
            return np.asarray(cdist(column, column, "sqeuclidean") / 2)
        values, counts, places = tally(column, weights)
        scaled = in_median_distances(values, counts)[places]
        return 1 - gaussian_kernel(scaled, scaled)

    results = []
    for a, b in combinations(range(len(columns)), 2):
        test = hsic(compute_kernel=None).test  # which keeps state, so each pair gets its own
        results.append(tuple(test(distances(a), distances(b))) if testable[a] and testable[b] else (0.0, 1.0))
        progress(1)
    statistics, p_values = np.array(results, dtype=np.float64).T
    return Evidence(statistics, p_values, np.sqrt(statistics.clip(0, 1)))


@cache
def _import_hsic() -> Any:
    """Import hyppo with numba's compiler off.

    What `Hsic` runs is whole-array NumPy, which is faster as it stands. Compiling it takes half a minute
    and needs a writable cache folder, without which the import itself fails.
    """
    with without_compiling():
        from hyppo.independence import Hsic
    return Hsic


def pearson_tests(columns: Sequence[Column], weights: Vector, progress: Progress) -> Evidence:
    """Fisher's z test: r, and p = 2 Phi(-sqrt(n - 3) |atanh r|).

    With a nominal column r is the correlation ratio, or between two of them Cramer's V. Then, and where
    both columns are mostly one value, p is that of the same statistic under shuffles.
    """
    bases, n_rows = [linear_features(column, weights) for column in columns], weights.sum()
    embedding = cache(lambda at: Shuffled(bases[at], weights))
    weighted = lru_cache(maxsize=1)(lambda at: bases[at] * weights)
    even = resampled(weights) if np.any(weights != 1) else slice(None)
    is_sparse = [x.ndim == 1 and weights @ (x == np.median(x[even])) > _MOSTLY * n_rows for x in columns]
    results = []
    for a, b in combinations(range(len(columns)), 2):
        correlations = weighted(a) @ bases[b].T / n_rows
        if not correlations.size:
            r, p_value = 0.0, 1.0
        elif columns[a].ndim == columns[b].ndim == 1:
            r = float(np.clip(correlations.item(), -1, 1))
            with np.errstate(divide="ignore"):
                p_value = 2 * ndtr(-np.sqrt(n_rows - 3) * np.arctanh(abs(r)))
            if is_sparse[a] and is_sparse[b]:
                p_value = embedding(a).p_value(embedding(b))
        else:
            r = min(np.sqrt(np.sum(correlations**2) / min(correlations.shape)), 1)
            p_value = embedding(a).p_value(embedding(b))
        results.append((r, p_value, abs(r)))
        progress(1)
    return Evidence(*np.array(results).T)


def linear_features(column: Column, weights: Vector) -> Matrix:
    """Uncorrelated features (rank, n_rows) of mean 0 and variance 1 that span it; none if it is constant."""
    cells = column.reshape(len(column), -1).astype(float)
    cells = cells[:, np.ptp(cells, axis=0) > 0]
    shares, scaled = weights / weights.sum(), centred(cells.T, weights) / np.ptp(cells, axis=0)[:, None]
    if len(scaled) <= 1:
        return np.asarray(scaled / np.sqrt(scaled**2 @ shares)[:, None])
    return np.asarray(orth((scaled * np.sqrt(shares)).T, _COLLINEAR).T / np.sqrt(shares))
