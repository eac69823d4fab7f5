"""The parameter side of the tree: one Cholesky factorisation shared by all configurations.

A node holds the Schur complement S of the pool's covariance over its live entries. The child that
eliminates entry a has

    d = S[a,a]      g = S[rest,a] / d      S' = S[rest,rest] - d g g'

Nodes multiply as fast as their matrices shrink, so the whole tree costs O(n_configs).
"""

from typing import NamedTuple, Self

import numpy as np

from fmog_cli._numba.jit import kernel
from fmog_cli.arrays import Matrix, Vector
from fmog_cli.errors import NotPositiveDefiniteError
from fmog_cli.inference.tree.topology import TreeTopology


class Factors(NamedTuple):
    """The pivots d (n_nodes,) and gains g (laid out by `TreeTopology.first`), or a gradient in them."""

    pivots: Vector
    gains: Vector

    @classmethod
    def zeros(cls, tour: TreeTopology) -> Self:
        return cls(np.zeros(len(tour.pivot)), np.zeros(len(tour.kept)))


def eliminate(tour: TreeTopology, covariance: Matrix) -> Factors:
    """Factorise every Sigma^c. All of them are positive definite exactly when all pivots are positive."""
    factors = Factors.zeros(tour)
    if not _eliminate(tour, np.ascontiguousarray(covariance), _below_root(tour), factors):
        raise NotPositiveDefiniteError
    return factors


def pull_back(tour: TreeTopology, factors: Factors, d_factors: Factors, n_entries: int) -> Matrix:
    """Turn a gradient in the factors into the symmetric G (n_entries, n_entries) with df = tr(G dM)."""
    d_covariance = np.zeros((n_entries, n_entries))
    _pull_back(tour, factors, d_factors, d_covariance, _below_root(tour))
    return d_covariance


def _below_root(tour: TreeTopology) -> Matrix:
    """Room for the matrices of one path, stacked. The root's can be far wider, and is kept apart."""
    return np.zeros((tour.base[-1] - tour.base[1], tour.base[2] - tour.base[1]))


@kernel
def _eliminate(tour: TreeTopology, root: Matrix, below: Matrix, factors: Factors) -> bool:
    """Fill `factors`. Only the lower triangle of each S is used."""
    for node in range(len(tour.pivot)):
        depth, a, own = (tour.depth[node], tour.pivot[node], slice(tour.first[node], tour.first[node + 1]))
        parent = below[tour.base[depth] - len(root) :] if depth else root
        child = below[tour.base[depth + 1] - len(root) :]
        rest, gains = tour.kept[own], factors.gains[own]
        d = parent[a, a]
        if not 0 < d < np.inf:
            return False
        factors.pivots[node] = d
        for i in range(len(rest)):
            gains[i] = parent[rest[i], a] / d
            for j in range(i + 1):
                child[i, j] = parent[rest[i], rest[j]] - parent[rest[i], a] * gains[j]
    return True


@kernel
def _pull_back(tour: TreeTopology, factors: Factors, d_factors: Factors, root: Matrix, below: Matrix) -> None:
    """Run the recurrence backwards. In reverse order, every node comes after all of its children."""
    for node in range(len(tour.pivot) - 1, -1, -1):
        depth, a, own = (tour.depth[node], tour.pivot[node], slice(tour.first[node], tour.first[node + 1]))
        d_parent = below[tour.base[depth] - len(root) :] if depth else root
        d_child = below[tour.base[depth + 1] - len(root) :]
        rest, d = tour.kept[own], factors.pivots[node]
        gains, d_gains = factors.gains[own], d_factors.gains[own]
        d_parent[a, a] += d_factors.pivots[node]
        for i in range(len(rest)):
            through_child = 0.0
            for j in range(len(rest)):
                through_child += d_child[i, j] * gains[j]
                d_parent[rest[i], rest[j]] += d_child[i, j]
                d_child[i, j] = 0.0
            d_cross = d_gains[i] / (2 * d) - through_child
            d_parent[rest[i], a] += d_cross
            d_parent[a, rest[i]] += d_cross
            d_parent[a, a] += gains[i] * (through_child - d_gains[i] / d)
