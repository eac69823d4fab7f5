"""The parameter side of the tree: one Cholesky factorisation shared by all configurations.

A node holds the Schur complement S of the pool's covariance over its live entries. The child that
eliminates entry a has

    d = S[a,a]      g = S[rest,a] / d      S' = S[rest,rest] - d g g'

Nodes multiply as fast as their matrices shrink, so the whole tree costs O(n_configs).
"""

from typing import NamedTuple, Self

import numpy as np

from fmog_cli.arrays import Matrix, Stack, Vector
from fmog_cli.compiled import kernel
from fmog_cli.inference.tour import Tour, source


class NotPositiveDefiniteError(ArithmeticError):
    """Some configuration's covariance is not positive definite."""


class Factors(NamedTuple):
    """The pivots d (n_nodes,) and gains g (laid out by `Tour.first_gain`), or a gradient in them."""

    pivots: Vector
    gains: Vector

    @classmethod
    def zeros(cls, tour: Tour) -> Self:
        return cls(np.zeros(len(tour.pivot)), np.zeros(tour.first_gain[-1]))


def eliminate(tour: Tour, covariance: Matrix) -> Factors:
    """Factorise every Sigma^c. All of them are positive definite exactly when all pivots are positive."""
    factors = Factors.zeros(tour)
    schur = np.zeros((len(tour.width) + 1, *covariance.shape))
    schur[0] = covariance
    if not _eliminate(tour, schur, factors):
        raise NotPositiveDefiniteError
    return factors


def pull_back(tour: Tour, factors: Factors, d_factors: Factors, n_entries: int) -> Matrix:
    """Turn a gradient in the factors into the symmetric G (n_entries, n_entries) with df = tr(G dM)."""
    d_schur = np.zeros((len(tour.width) + 1, n_entries, n_entries))
    _pull_back(tour, factors, d_factors, d_schur)
    return np.array(d_schur[0])


@kernel
def _eliminate(tour: Tour, schur: Stack, factors: Factors) -> bool:
    """Fill `factors`. `schur[depth]` holds the lower triangle of the parent's S."""
    for node in range(len(tour.pivot)):
        depth, a = tour.depth[node], tour.pivot[node]
        parent, child = schur[depth], schur[depth + 1]
        gains = factors.gains[tour.first_gain[node] :]
        d = parent[a, a]
        if not 0 < d < np.inf:
            return False
        factors.pivots[node] = d
        for i in range(tour.width[depth]):
            row = source(tour, node, i)
            gains[i] = parent[row, a] / d
            for j in range(i + 1):
                child[i, j] = parent[row, source(tour, node, j)] - parent[row, a] * gains[j]
    return True


@kernel
def _pull_back(tour: Tour, factors: Factors, d_factors: Factors, d_schur: Stack) -> None:
    """Run the recurrence backwards. In reverse order, every node comes after all of its children."""
    for node in range(len(tour.pivot) - 1, -1, -1):
        depth, a = tour.depth[node], tour.pivot[node]
        d_parent, d_child = d_schur[depth], d_schur[depth + 1]
        gains, d_gains = factors.gains[tour.first_gain[node] :], d_factors.gains[tour.first_gain[node] :]
        d = factors.pivots[node]
        d_parent[a, a] += d_factors.pivots[node]
        for i in range(tour.width[depth]):
            row = source(tour, node, i)
            through_child = 0.0
            for j in range(tour.width[depth]):
                through_child += d_child[i, j] * gains[j]
                d_parent[row, source(tour, node, j)] += d_child[i, j]
                d_child[i, j] = 0.0
            d_cross = d_gains[i] / (2 * d) - through_child
            d_parent[row, a] += d_cross
            d_parent[a, row] += d_cross
            d_parent[a, a] += gains[i] * (through_child - d_gains[i] / d)
