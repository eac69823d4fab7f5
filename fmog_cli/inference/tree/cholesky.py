"""The parameter side of the tree: one Cholesky factorisation shared by all configurations.

A node at depth j is a choice of levels for columns 0..j. It eliminates one of the entries that its parent
left live, and drops those of the levels that it did not choose. It holds the Schur complement S of the pool's
covariance over its live entries. The child that eliminates entry a has

    d = S[a,a]      g = S[rest,a] / d      S' = S[rest,rest] - d g g'

Nodes multiply as fast as their matrices shrink, so the whole tree costs O(n_configs).
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from fmog_cli._numba.jit import kernel
from fmog_cli.arrays import Indices, Matrix, Unsigned, Vector
from fmog_cli.errors import NotPositiveDefiniteError
from fmog_cli.model.layout import Layout


class TreeTopology(NamedTuple):
    """The nodes in depth-first order, so that the leaves come in the order of the configurations.

    Entries are numbered among those that the node's parent left live.
    """

    depth: Unsigned  # (n_nodes + 1,), with a closing 0
    pivot: Unsigned  # (n_nodes,) the entry that each node eliminates
    first: Unsigned  # (n_nodes + 1,) where each node's part of `kept`, and of the gains, starts
    kept: Unsigned  # the entries that each node leaves live
    branches: Unsigned  # (n_vars,) how many siblings there are at each depth
    rest: Unsigned  # (n_vars,) how many columns of its block follow each depth's
    base: Unsigned  # (n_vars + 2,) where each depth's live entries start, when a path's are stacked


@lru_cache(maxsize=8)
def topology_of(layout: Layout) -> TreeTopology:
    steps = list(_steps(layout))
    below = np.empty((3, 0), dtype=np.uint32)  # the depth, pivot and number of kept entries of each node
    kept_below = np.empty(0, dtype=np.uint32)
    for depth, siblings in reversed(list(enumerate(steps))):  # each sibling, followed by the subtree below
        below = np.column_stack(
            [part for pivot, kept in siblings for part in ((depth, pivot, len(kept)), below)]
        )
        kept_below = np.concatenate([part for _, kept in siblings for part in (kept, kept_below)])
    depths, pivots, widths = below
    base = np.cumsum([0, layout.n_entries, *(len(siblings[0][1]) for siblings in steps)])
    branches = list(map(len, steps))
    rest = [later for size in layout.sizes for later in reversed(range(size))]
    fields = np.append(depths, 0), pivots, np.append(0, np.cumsum(widths)), kept_below, branches, rest, base
    return TreeTopology(*(np.array(field, dtype=np.uint32) for field in fields))


def _steps(layout: Layout) -> Iterator[list[tuple[int, Indices]]]:
    """For each column, each sibling's pivot and kept entries. A block branches at its first column."""
    n_live = layout.n_entries
    for size, k in zip(layout.sizes, layout.levels, strict=True):
        for n_left in range(size, 0, -1):
            branches = k if n_left == size else 1
            later = np.arange(branches * n_left, n_live)
            pivots = range(0, branches * n_left, n_left)
            yield [(pivot, np.append(np.arange(pivot + 1, pivot + n_left), later)) for pivot in pivots]
            n_live = n_left - 1 + len(later)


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
        depth, a, span = tour.depth[node], tour.pivot[node], slice(tour.first[node], tour.first[node + 1])
        parent = below[tour.base[depth] - len(root) :] if depth else root
        child = below[tour.base[depth + 1] - len(root) :]
        rest, gains = tour.kept[span], factors.gains[span]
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
        depth, a, span = tour.depth[node], tour.pivot[node], slice(tour.first[node], tour.first[node + 1])
        d_parent = below[tour.base[depth] - len(root) :] if depth else root
        d_child = below[tour.base[depth + 1] - len(root) :]
        rest, d = tour.kept[span], factors.pivots[node]
        gains, d_gains = factors.gains[span], d_factors.gains[span]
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
