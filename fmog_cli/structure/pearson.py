"""The `pearson` test: Fisher's z test of no correlation."""

from collections.abc import Sequence
from functools import cache
from itertools import combinations

import numpy as np
from scipy.linalg import orth
from scipy.special import ndtr

from fmog_cli.arrays import Matrix
from fmog_cli.structure.columns import Column, Evidence, Progress
from fmog_cli.structure.embedding import RowEmbedding

_COLLINEAR = 1e-9
_MOSTLY = 0.75  # two columns that each have so many rows tied give r far from a normal curve


def pearson_tests(columns: Sequence[Column], progress: Progress) -> Evidence:
    """r, and p = 2 Phi(-sqrt(n - 3) |atanh r|).

    With a nominal column r is the correlation ratio, or between two of them Cramer's V. Then, and where
    both columns are mostly one value, p is that of the same statistic under shuffles.
    """
    bases, n_rows = [features(column) for column in columns], len(columns[0])
    embedding = cache(lambda at: RowEmbedding(bases[at]))
    is_sparse = [column.ndim == 1 and np.mean(column == np.median(column)) > _MOSTLY for column in columns]
    results = []
    for a, b in combinations(range(len(columns)), 2):
        correlations = bases[a] @ bases[b].T / n_rows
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


def features(column: Column) -> Matrix:
    """Uncorrelated features (rank, n_rows) of mean 0 and variance 1 that span it; none if it is constant."""
    cells = column.reshape(len(column), -1).astype(float)
    cells = cells[:, np.ptp(cells, axis=0) > 0]
    centred = (cells - cells.mean(axis=0)) / np.ptp(cells, axis=0)
    if centred.shape[1] <= 1:
        return np.asarray((centred / centred.std(axis=0)).T, dtype=np.float64)
    return np.asarray(orth(centred, _COLLINEAR).T * np.sqrt(len(cells)), dtype=np.float64)
