"""The `hyppo` test: `hyppo.independence.Hsic`, called so that units and order do not matter."""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import combinations
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from fmog_cli._numba.jit import without_compiling
from fmog_cli.arrays import Matrix, Vector
from fmog_cli.structure.columns import Column, Evidence, Progress, tally
from fmog_cli.structure.kernel import gaussian_kernel, in_median_distances

MIN_ROWS = 21  # with fewer, hyppo draws permutations that cannot be seeded
MAX_ROWS = 4000  # a test holds about eight n x n matrices: 1 GB

_KEPT_BYTES = 200_000_000  # for kernels that later pairs use again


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
        if testable[a] and testable[b]:
            # A test object keeps state, so each pair gets its own.
            results.append(tuple(hsic(compute_kernel=None).test(distances(a), distances(b))))
        else:
            results.append((0.0, 1.0))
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
