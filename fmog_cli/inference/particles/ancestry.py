"""A column's mean and variance given each prefix, from Cholesky factors that the prefixes share.

Prefixes form a tree, whose node at column t has one row g of the factor. With u and v from that cell's
site, and a its entry, a later entry e has

    x[t] = Sigma[e, a] - sum g[s] x[s] over s < t
    variance = Sigma[e, e] - sum u x^2        mean = mu[e] + sum v x        its own g = u x

Before the earliest neighbour of e, x is zero. Up to where two prefixes part, they have the same x. So they
are visited in the tree's order, and each one computes only what the one before it did not.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fmog_cli._numba.jit import inlined
from fmog_cli.arrays import Indices, Mask, Matrix, Stack, Vector
from fmog_cli.model.mixture import Mixture

Levels = NDArray[np.int16]  # -1 at a blank


class Band(NamedTuple):
    """A mixture with its entries sorted by column, so that column j has `first[j]` up to `first[j + 1]`.

    The columns of a coupling are consecutive, and have a hidden class. So do those that share an indicator,
    and their class is their level.
    """

    first: Indices  # (n_vars + 1,)
    since: Indices  # (n_vars,) the earliest column that each has a covariance with
    mean: Vector
    covariance: Matrix
    opens: Mask  # (n_vars,) whether the column is the first with its class
    shares: Matrix  # (n_vars, n_classes) the probability of each class
    weights: Matrix  # (n_entries, n_classes) the probability of each level, given the class

    @classmethod
    def of(cls, mixture: Mixture) -> Self:
        pool, layout = mixture.pool, mixture.pool.layout
        order = np.argsort(layout.column, kind="stable")
        first = np.searchsorted(layout.column[order], np.arange(layout.n_vars + 1))
        covariance = np.ascontiguousarray(pool.covariance[np.ix_(order, order)])
        since = np.minimum.reduceat(layout.column[order][np.argmax(covariance != 0, axis=1)], first[:-1])

        n_classes = max(*layout.levels, *(len(one.log_shares) for one in mixture.indicators.couplings))
        opens = np.zeros(layout.n_vars, dtype=np.bool_)
        shares, weights = np.zeros((layout.n_vars, n_classes)), np.zeros((len(order), n_classes))
        for coupling in mixture.indicators.couplings:
            of_class, of_level = np.exp(coupling.log_shares), [np.exp(w).T for w in coupling.log_weights]
            columns = np.concatenate([np.flatnonzero(layout.block == block) for block in coupling.blocks])
            if len(columns) > len(coupling.blocks):
                of_class, of_level = of_level[0][:, 0], [np.eye(len(of_level[0]))] * len(columns)
            opens[columns.min()], shares[columns, : len(of_class)] = True, of_class
            for column, table in zip(columns, of_level, strict=True):
                weights[first[column] : first[column + 1], : len(of_class)] = table
        return cls(first, since, pool.mean[order], covariance, opens, shares, weights)


class Ancestry(NamedTuple):
    """The tree of prefixes. A node is a column and a particle."""

    parents: Indices  # (n_vars, n_particles)
    levels: Levels  # (n_vars, n_particles)
    sites: Stack  # (2, n_vars, n_particles) v and u
    gains: Stack  # (n_entries, n_particles, widest band) g, by a node's entry and parent
    order: Indices  # (2, n_particles) the living prefixes depth first, before an even and an odd column
    offspring: Indices  # (n_particles, most levels) for sorting them
    path: Indices  # (n_vars,) the nodes of the prefix that was last visited
    path_sites: Matrix  # (2, n_vars) their v and u
    cross: Matrix  # (most levels, n_vars) x along that path
    means: Matrix  # (most levels, n_particles) the answers
    variances: Matrix  # like means

    @classmethod
    def empty(cls, band: Band, n_particles: int) -> Self:
        n_vars, k = len(band.since), int(np.diff(band.first).max())
        return cls(
            parents=np.empty((n_vars, n_particles), dtype=np.int64),
            levels=np.empty((n_vars, n_particles), dtype=np.int16),
            sites=np.empty((2, n_vars, n_particles)),
            gains=np.empty((len(band.mean), n_particles, np.max(np.arange(n_vars) - band.since))),
            order=np.empty((2, n_particles), dtype=np.int64),
            offspring=np.empty((n_particles, k), dtype=np.int64),
            path=np.empty(n_vars, dtype=np.int64),
            path_sites=np.empty((2, n_vars)),
            cross=np.empty((k, n_vars)),
            means=np.empty((k, n_particles)),
            variances=np.empty((k, n_particles)),
        )


@inlined
def condition(band: Band, column: int, n_alive: int, tree: Ancestry) -> None:
    """Give each level of the column its `means`, `variances` and `gains`, for every living prefix."""
    since, first = band.since[column], band.first[column]
    for t in range(since, column):
        tree.path[t] = -1
    v, u = tree.path_sites[0, since:column], tree.path_sites[1, since:column]
    for prefix in tree.order[column % 2, :n_alive]:
        parting, node = column, prefix
        while parting > since and tree.path[parting - 1] != node:
            parting -= 1
            tree.path[parting], node = node, tree.parents[parting, node]
        for t in range(parting, column):
            _substitute(band, column, t, tree)
        for level in range(band.first[column + 1] - first):
            entry, x = first + level, tree.cross[level, since:column]
            gains, shift, explained = tree.gains[entry, prefix], 0.0, 0.0
            for s in range(len(x)):
                gains[s] = u[s] * x[s]
                shift += v[s] * x[s]
                explained += u[s] * x[s] * x[s]
            tree.means[level, prefix] = band.mean[entry] + shift
            tree.variances[level, prefix] = band.covariance[entry, entry] - explained


@inlined
def _substitute(band: Band, column: int, t: int, tree: Ancestry) -> None:
    """x[t], for each level of the column. A blank has u = v = 0, so any finite x will do."""
    node, first = tree.path[t], band.first[column]
    tree.path_sites[0, t], tree.path_sites[1, t] = tree.sites[0, t, node], tree.sites[1, t, node]
    known = band.first[t] + max(tree.levels[t, node], 0)
    since = max(band.since[column], band.since[t]) if tree.levels[t, node] >= 0 else t
    gains = tree.gains[known, tree.parents[t, node], since - band.since[t] :]
    for level in range(band.first[column + 1] - first):
        x, total = tree.cross[level, since:t], band.covariance[first + level, known]
        for s in range(len(x)):
            total -= gains[s] * x[s]
        tree.cross[level, t] = total


@inlined
def sort_children(column: int, n_parents: int, n_children: int, tree: Ancestry) -> None:
    """Put the column's nodes in the `order` of their parents."""
    for parent in range(n_parents):
        for level in range(tree.offspring.shape[1]):
            tree.offspring[parent, level] = -1
    for child in range(n_children):
        tree.offspring[tree.parents[column, child], max(tree.levels[column, child], 0)] = child
    n_sorted = 0
    for parent in tree.order[column % 2, :n_parents]:
        for child in tree.offspring[parent]:
            if child >= 0:
                tree.order[1 - column % 2, n_sorted] = child
                n_sorted += 1
