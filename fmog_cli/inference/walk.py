"""The data side of the tree: a block of rows walks every node, depth first.

For each row a node holds the residuals r of its live entries and the log density w of the columns so
far. The child that eliminates entry a, with pivot d and gains g, has

    e = r[a]      r' = r[rest] - g e      w' = w - log(2 pi d) / 2 - e^2 / (2 d)

Only the current path is in memory. The rows of the block are the innermost loop, which vectorises.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Stack, Vector
from fmog_cli.compiled import inlined, kernel
from fmog_cli.inference.elimination import Factors
from fmog_cli.inference.tour import Tour, source

_LOG2_E = 1 / math.log(2)
_EXP2_SERIES = tuple(math.log(2) ** n / math.factorial(n) for n in range(12))


class Tree(NamedTuple):
    """Everything about one pool that the rows need."""

    tour: Tour
    factors: Factors
    log_norms: Vector  # (n_nodes,) log(2 pi d) / 2
    mean: Vector  # (n_entries,)
    column: Indices  # (n_entries,)


class Path(NamedTuple):
    """One thread's working memory. Index 0 of each depth axis is the root."""

    nodes: Indices  # (n_vars,) the node at each depth
    residual: Stack  # (n_vars + 1, n_entries, block)
    log_weight: Matrix  # (n_vars + 1, block)
    d_residual: Stack  # like residual, summed over the children that are done
    mass: Matrix  # like log_weight: the weight of the leaves that are done
    peak: Vector  # (block,) the density so far is total * exp(peak)
    total: Vector  # (block,)

    @classmethod
    def empty(cls, n_vars: int, n_entries: int, block: int) -> Self:
        n_slots = 2 * (n_vars + 1)
        buffer = np.zeros((n_slots * (n_entries + 1) + 3) * block)
        start = -buffer.ctypes.data % 64 // 8  # on a cache line, so that no vector load straddles two
        lines = buffer[start : start - block].reshape(-1, block)
        log_weight, mass = lines[2 : 2 + n_slots].reshape(2, n_vars + 1, block)
        residual, d_residual = lines[2 + n_slots :].reshape(2, n_vars + 1, n_entries, block)
        return cls(
            np.zeros(n_vars, dtype=np.int64), residual, log_weight, d_residual, mass, lines[0], lines[1]
        )


class Sums(NamedTuple):
    """What a backward walk adds up over rows."""

    d_factors: Factors
    d_mean: Vector  # (n_entries,)
    leaves: Vector  # (n_configs,)


@kernel
def score(tree: Tree, log_prior: Vector, rows: Matrix, path: Path, log_density: Vector) -> None:
    """log_density[i] = log sum_c exp(log_prior[c]) N(rows[i]; mu^c, Sigma^c)."""
    n_rows, n_vars = rows.shape
    for first in range(0, n_rows, len(path.total)):
        n_filled = _load(tree, rows, first, path)
        for row in range(len(path.total)):
            path.peak[row], path.total[row] = -np.inf, 0.0
        leaf = 0
        for node in range(len(tree.tour.pivot)):
            _descend(tree, node, path)
            if tree.tour.depth[node] == n_vars - 1:
                _add_leaf(path.log_weight[n_vars], log_prior[leaf], path.peak, path.total)
                leaf += 1
        for row in range(n_filled):
            log_density[first + row] = path.peak[row] + math.log(path.total[row])


@kernel
def differentiate(
    tree: Tree, log_prior: Vector, rows: Matrix, log_density: Vector, path: Path, sums: Sums
) -> None:
    """Add the gradient of sum_i sum_c q_ic log N(rows[i]; mu^c, Sigma^c) to `sums`, with q held fixed.

    Given the rows' `log_density`, q is the posterior, the gradient is that of the log-likelihood, and
    `sums.leaves` gains sum_i q_ic. With `log_density` empty, q_ic is the prior of c, and `sums.leaves`
    gains sum_i log N(rows[i]; mu^c, Sigma^c).
    """
    n_rows, n_vars = rows.shape
    tour, log_weight, mass = tree.tour, path.log_weight[n_vars], path.mass[n_vars]
    for first in range(0, n_rows, len(path.total)):
        n_filled = _load(tree, rows, first, path)
        leaf = 0
        for node in range(len(tour.pivot)):
            _descend(tree, node, path)
            if tour.depth[node] < n_vars - 1:
                continue
            if len(log_density):
                sums.leaves[leaf] += _weigh_by_posterior(
                    log_weight, log_prior[leaf], log_density[first : first + n_filled], mass
                )
            else:
                sums.leaves[leaf] += _weigh_by_prior(log_weight[:n_filled], log_prior[leaf], mass)
            leaf += 1
            for depth in range(n_vars - 1, tour.depth[node + 1] - 1, -1):  # the nodes that this leaf ends
                _ascend(tree, path.nodes[depth], path, sums.d_factors)
        _unload(path, sums.d_mean)


@inlined
def _load(tree: Tree, rows: Matrix, first: int, path: Path) -> int:
    """Put the block that starts at row `first` at the root, and return how many rows it has."""
    n_filled = min(len(path.total), len(rows) - first)
    for entry in range(len(tree.mean)):
        for row in range(n_filled):
            path.residual[0, entry, row] = rows[first + row, tree.column[entry]] - tree.mean[entry]
    return n_filled


@inlined
def _unload(path: Path, d_mean: Vector) -> None:
    for entry in range(len(d_mean)):
        for row in range(len(path.total)):
            d_mean[entry] -= path.d_residual[0, entry, row]
            path.d_residual[0, entry, row] = 0.0


@inlined
def _descend(tree: Tree, node: int, path: Path) -> None:
    tour = tree.tour
    depth = tour.depth[node]
    path.nodes[depth] = node
    e = path.residual[depth, tour.pivot[node]]

    before, after = path.log_weight[depth], path.log_weight[depth + 1]
    log_norm, half_precision = tree.log_norms[node], 0.5 / tree.factors.pivots[node]
    for row in range(len(e)):
        after[row] = before[row] - log_norm - half_precision * e[row] * e[row]

    for live in range(tour.width[depth]):
        before, after = path.residual[depth, source(tour, node, live)], path.residual[depth + 1, live]
        gain = tree.factors.gains[tour.first_gain[node] + live]
        for row in range(len(e)):
            after[row] = before[row] - gain * e[row]


@inlined
def _ascend(tree: Tree, node: int, path: Path, d_factors: Factors) -> None:
    """`_descend` backwards: hand the node's sums to its parent, and clear them for its next sibling."""
    tour = tree.tour
    depth = tour.depth[node]
    e, d_e = path.residual[depth, tour.pivot[node]], path.d_residual[depth, tour.pivot[node]]

    parent, child = path.mass[depth], path.mass[depth + 1]
    precision, excess = 1 / tree.factors.pivots[node], 0.0
    for row in range(len(e)):
        pull = child[row] * precision * e[row]
        excess += pull * e[row] - child[row]
        d_e[row] -= pull
        parent[row] += child[row]
        child[row] = 0.0
    d_factors.pivots[node] += 0.5 * precision * excess

    for live in range(tour.width[depth]):
        parent, child = path.d_residual[depth, source(tour, node, live)], path.d_residual[depth + 1, live]
        gain, d_gain = tree.factors.gains[tour.first_gain[node] + live], 0.0
        for row in range(len(e)):
            d_gain -= child[row] * e[row]
            d_e[row] -= child[row] * gain
            parent[row] += child[row]
            child[row] = 0.0
        d_factors.gains[tour.first_gain[node] + live] += d_gain


@inlined
def _add_leaf(log_weight: Vector, log_prior: float, peak: Vector, total: Vector) -> None:
    """One term of a running log-sum-exp, for the price of one exponential."""
    for row in range(len(total)):
        term = log_weight[row] + log_prior
        ratio = _exp(-abs(term - peak[row]))
        total[row] = total[row] * ratio + 1.0 if term > peak[row] else total[row] + ratio
        peak[row] = max(peak[row], term)


@inlined
def _weigh_by_posterior(log_weight: Vector, log_prior: float, log_density: Vector, mass: Vector) -> float:
    total = 0.0
    for row in range(len(log_density)):
        share = _exp(log_weight[row] + log_prior - log_density[row])
        mass[row] = share
        total += share
    return total


@inlined
def _weigh_by_prior(log_weight: Vector, log_prior: float, mass: Vector) -> float:
    prior, total = _exp(log_prior), 0.0
    for row in range(len(log_weight)):
        mass[row] = prior
        total += log_weight[row]
    return total


@inlined
def _exp(x: float) -> float:
    """exp(x) = 2^n 2^f with n whole and |f| <= 1/2, in arithmetic that vectorises where libm's does not.

    It is meant for x <= 0, and is good to 1e-14. It stops falling at 2^-300, so that no product of its
    results is subnormal, which is slow.
    """
    power = max(x * _LOG2_E, -300.0)
    whole = np.rint(power)
    f = power - whole
    f4 = (f * f) * (f * f)
    series = _four_terms(f, 0) + f4 * (_four_terms(f, 4) + f4 * _four_terms(f, 8))
    exponent_bits = np.int64((np.int64(np.int32(whole)) + 1023) << 52)
    return float(series * exponent_bits.view(np.float64))


@inlined
def _four_terms(f: float, first: int) -> float:
    """Part of the series of 2^f, grouped so that its products need not wait for each other."""
    c = _EXP2_SERIES
    return (c[first] + c[first + 1] * f) + (f * f) * (c[first + 2] + c[first + 3] * f)
