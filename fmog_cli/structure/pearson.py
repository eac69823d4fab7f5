"""The `pearson` test: Fisher's z test of no correlation."""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import combinations

import numpy as np
from scipy.linalg import orth
from scipy.special import ndtr

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.model.rows import resampled
from fmog_cli.structure.columns import Column, Evidence, Progress, centred
from fmog_cli.structure.embedding import Shuffled

_COLLINEAR = 1e-9
_MOSTLY = 0.75  # two columns that each have so many rows tied give r far from a normal curve


def pearson_tests(columns: Sequence[Column], weights: Vector, progress: Progress) -> Evidence:
    """r, and p = 2 Phi(-sqrt(n - 3) |atanh r|).

    With a nominal column r is the correlation ratio, or between two of them Cramer's V. Then, and where
    both columns are mostly one value, p is that of the same statistic under shuffles.
    """
    bases, n_rows = [features(column, weights) for column in columns], weights.sum()
    embedding = cache(lambda at: Shuffled(bases[at], weights))
    weighted, even = lru_cache(maxsize=1)(lambda at: bases[at] * weights), resampled(weights)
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


def features(column: Column, weights: Vector) -> Matrix:
    """Uncorrelated features (rank, n_rows) of mean 0 and variance 1 that span it; none if it is constant."""
    cells = column.reshape(len(column), -1).astype(float)
    cells = cells[:, np.ptp(cells, axis=0) > 0]
    shares, scaled = weights / weights.sum(), centred(cells.T, weights) / np.ptp(cells, axis=0)[:, None]
    if len(scaled) <= 1:
        return np.asarray(scaled / np.sqrt(scaled**2 @ shares)[:, None])
    return np.asarray(orth((scaled * np.sqrt(shares)).T, _COLLINEAR).T / np.sqrt(shares))
